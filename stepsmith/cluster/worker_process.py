"""The process of a task: `python -m stepsmith.cluster.worker_process FOLDER`."""

import gc
import logging
import os
import pickle
import shutil
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from stepsmith.cluster.site import Site, UnfitError, edition
from stepsmith.credentials import redacted
from stepsmith.errors import StepsmithError


class _Forwarder(logging.Handler):
    def __init__(self, site: Site) -> None:
        super().__init__()
        self._site = site

    def emit(self, record: logging.LogRecord) -> None:
        self._site.tell("log", record.levelno, redacted(record.getMessage()))


def _serve(site: Site) -> None:
    try:
        with pickle.loads(site.ask("work", edition())).open(site) as do:
            while True:
                site.tell("result", do(site.ask("item")))
    except UnfitError as error:
        site.tell("unfit", redacted(str(error)))
    except StepsmithError as error:
        site.tell("error", error.exit_code, redacted(str(error)))
    except Exception:
        site.tell("bug", redacted(traceback.format_exc()))


def _listen(site: Site, from_client: IO[bytes]) -> None:
    """The relay ends this process and clears up. If its worker dies first, that falls to us."""
    try:
        site.listen(from_client)
    except Exception:
        traceback.print_exc()
        os._exit(1)
    for _ in range(3):  # The other threads are still at work.
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        shutil.rmtree(site.shared, ignore_errors=True)
    os._exit(1)


def main(folder: Path) -> None:
    gc.set_threshold(100_000, 20, 100)  # As the command line has it.
    from_client, to_client = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What a library prints must not pass for a message.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    tempfile.tempdir = str(folder)
    site = Site(folder, to_client)
    logger = logging.getLogger("stepsmith")
    logger.addHandler(_Forwarder(site))
    logger.setLevel(logging.INFO)
    threading.Thread(target=_listen, args=(site, from_client)).start()
    _serve(site)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
