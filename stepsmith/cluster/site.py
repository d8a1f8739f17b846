"""What work has at hand on a worker: the client's files, and a line to the client."""

import hashlib
import itertools
import pickle
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

from stepsmith.cluster.archives import unpack
from stepsmith.cluster.relay import read_frames, write_frame
from stepsmith.errors import InputError

Item = TypeVar("Item", contravariant=True)
Result = TypeVar("Result", covariant=True)


class Work(Protocol[Item, Result]):
    """Plain data that is sent to each task."""

    def open(self, site: "Site") -> AbstractContextManager[Callable[[Item], Result]]:
        """Set up, and give the function that does one item."""


class UnfitError(InputError):
    """This worker cannot do the work as the client would, though another may."""


@cache
def edition() -> str:
    """Two checkouts can share a version and differ in their results, so the code counts too."""
    code = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix):
        code.update(path.read_bytes().replace(b"\r\n", b"\n"))
    python = ".".join(map(str, sys.version_info[:2]))
    return f"Stepsmith {version('stepsmith')} (code {code.hexdigest()[:8]}) on Python {python}"


class Site:
    """Safe to share between threads."""

    def __init__(self, folder: Path, to_client: IO[bytes]) -> None:
        self.folder = folder
        """This task's own. It is removed with the task."""
        self.shared = folder.parents[1]
        """Of all the run's tasks on this worker."""
        self._to_client = to_client
        self._sending = threading.Lock()
        self._numbers = itertools.count(1)
        self._asked: dict[int, Future[Any]] = {}

    def tell(self, topic: str, *details: object) -> None:
        self._send(0, topic, details)

    def ask(self, topic: str, *details: object) -> Any:
        number = next(self._numbers)
        answer = self._asked[number] = Future[Any]()
        self._send(number, topic, details)
        return answer.result()

    def fetch(self, archive: str) -> Path:
        """The folder with an archive's files, which cross the network once for each worker."""
        from filelock import FileLock

        folder = self.shared / archive
        try:
            with FileLock(self.shared / f"{archive}.lock"):
                if not folder.exists():
                    unpacked = tempfile.mkdtemp(dir=self.folder)
                    with tempfile.TemporaryFile(dir=self.folder) as received:
                        while chunk := self.ask("chunk", archive, received.tell()):
                            received.write(chunk)
                        received.seek(0)
                        unpack(received, Path(unpacked))
                    shutil.move(unpacked, folder)
        except OSError as error:
            raise UnfitError(f"it cannot store the files: {error}.") from error
        return folder

    def listen(self, from_client: IO[bytes]) -> None:
        """Returns when the worker has died. Nothing is sent from then on."""
        for frame in read_frames(from_client):
            number, answer = pickle.loads(frame)
            self._asked.pop(number).set_result(answer)
        self._sending.acquire()

    def _send(self, number: int, topic: str, details: tuple[object, ...]) -> None:
        frame = pickle.dumps((number, topic, details))
        with self._sending:
            try:
                write_frame(self._to_client, frame)
                return
            except OSError:
                pass
        threading.Event().wait()  # The worker has died, and the listener is clearing up.
