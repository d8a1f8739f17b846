"""The Dask task: starts its process, and passes messages between it and the client.

It travels as text and imports nothing of Stepsmith's. So the scheduler needs no Stepsmith, and a
worker that lacks it can say so.
"""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

_SECONDS_BETWEEN_CHECKS = 0.1


def write_frame(stream: IO[bytes], data: bytes) -> None:
    stream.write(len(data).to_bytes(8, "big") + data)
    stream.flush()


def read_frames(stream: IO[bytes]) -> Iterator[bytes]:
    """Until the stream ends. A frame that a kill cut short is none."""
    while len(head := stream.read(8)) == 8:
        size = int.from_bytes(head, "big")
        if len(data := stream.read(size)) < size:
            return
        yield data


def relay(run: str, task: str) -> None:
    """Each name is that of a queue: to the client, and from it. There, None means stop."""
    import distributed

    dask: Any = distributed
    worker, client = dask.get_worker(), dask.get_client()
    with closing(dask.Queue(run, client)) as up, closing(dask.Queue(task, client)) as down:
        up.put([task, "started", None])
        stop, go = threading.Event(), threading.Event()
        processes: list[subprocess.Popen[bytes]] = []

        def pass_down() -> None:
            with suppress(Exception):  # The scheduler or the process has gone.
                while (frame := down.get()) is not None:
                    if not frame:
                        go.set()
                    elif stdin := processes[0].stdin:
                        write_frame(stdin, frame)
            stop.set()

        def pass_up(stdout: IO[bytes]) -> None:
            with suppress(Exception), stdout:
                for frame in read_frames(stdout):
                    up.put([task, "frame", frame])
            stop.set()

        def is_wanted() -> bool:
            # Dask cannot stop a thread. It marks the task, as it does when the client is killed.
            known = worker.state.tasks.get(task)
            return not stop.is_set() and known is not None and known.state != "cancelled"

        threading.Thread(target=pass_down, daemon=True).start()
        while is_wanted() and not go.wait(_SECONDS_BETWEEN_CHECKS):
            pass
        ending = [0, ""]
        try:
            if is_wanted():
                with _own_folder(worker, run, task) as folder:
                    with _process(folder) as process:
                        processes.append(process)
                        reader = threading.Thread(
                            target=pass_up, args=(process.stdout,), daemon=True
                        )
                        reader.start()
                        while is_wanted():
                            stop.wait(_SECONDS_BETWEEN_CHECKS)
                    reader.join(5)
                    said = (folder / "log").read_text("utf-8", "replace").strip()
                    ending = [process.returncode, said.rpartition("\n")[2][:300]]
        except OSError as error:
            ending = [1, str(error)]
        down.put(None)
        up.put([task, "ended", ending])


@contextmanager
def _own_folder(worker: Any, run: str, task: str) -> Iterator[Path]:
    """Inside a folder that the run's tasks on this worker share, and the last one removes."""
    shared = Path(worker.local_directory, run).resolve()
    own = shared / "tasks" / task[-8:]
    lock = vars(worker).setdefault("stepsmith_lock", threading.Lock())
    with lock:
        own.mkdir(parents=True)
    try:
        yield own
    finally:
        with lock:
            shutil.rmtree(own, ignore_errors=True)
            if not any(own.parent.glob("*")):
                shutil.rmtree(shared, ignore_errors=True)


@contextmanager
def _process(folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    import psutil

    # Names of files then mean the same on every worker.
    utf8 = {} if sys.getfilesystemencoding() == "utf-8" else {"PYTHONUTF8": "1"}
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "stepsmith.cluster.worker_process", str(folder)],
            env=os.environ | utf8,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            # It outlives a signal to the worker's group, to clear up.
            process_group=None if sys.platform == "win32" else 0,
        )
    try:
        yield process
    finally:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_BETWEEN_CHECKS)  # One that is ending keeps its own status.
        children = []
        with suppress(psutil.Error):
            children = psutil.Process(process.pid).children(recursive=True)
        process.kill()  # First, or it would take the end of its tests for a result.
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        process.wait()
        with suppress(OSError):
            assert process.stdin
            process.stdin.close()
