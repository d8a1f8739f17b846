"""A real Dask scheduler and real workers on loopback, which cannot open the client's files."""

import itertools
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parents[2]
ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")

# Every Python process on a worker runs this first.
GUARD = """
import os, sys

def guard(event, details):
    if event in ("open", "os.listdir", "os.scandir", "os.chdir", "os.mkdir", "sqlite3.connect"):
        if isinstance(details[0], (str, bytes, os.PathLike)):
            path = os.fsdecode(details[0])
            if path.startswith({forbidden!r}):
                with open({log!r}, "a") as log:
                    print(event, ascii(path), file=log)
                raise PermissionError(13, "on another machine", path)

sys.addaudithook(guard)
"""


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


@dataclass
class Worker:
    process: subprocess.Popen
    folder: Path

    def children(self):
        with suppress(psutil.Error):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def tasks(self):
        found = []
        for child in self.children():
            with suppress(psutil.Error):
                found += [child] if "stepsmith.cluster.worker_process" in child.cmdline() else []
        return found

    def leftovers(self):
        return list(self.folder.glob("tmp/*/*/stepsmith-*"))

    def kill(self):
        self.process.kill()
        self.process.wait()


class Machines:
    def __init__(self, folder, forbidden):
        self.folder, self.workers = folder, []
        self._numbers = itertools.count()
        self.trespasses = folder / "trespasses"
        self.trespasses.touch()
        guard = GUARD.format(forbidden=str(forbidden), log=str(self.trespasses))
        (folder / "sitecustomize.py").write_text(guard, encoding="utf-8")
        file = folder / "scheduler.json"
        (bare := folder / "bare").mkdir()
        (bare / "stepsmith.py").write_text("raise ImportError('the scheduler has only Dask')")
        command = ("scheduler", "--port", "0", "--scheduler-file", file)
        self.scheduler = self._start(*command, first_on_path=[bare]).process

        def address():
            with suppress(OSError, ValueError):
                return json.loads(file.read_text())["address"]

        self.address = until(address)

    def _start(self, *arguments, first_on_path=(), **variables):
        home = self.folder / f"machine-{next(self._numbers)}"
        (home / "tmp").mkdir(parents=True)
        own = ("STEPSMITH_", "AWS_", "OPENAI_", "COV_", "COVERAGE_")
        environment = {name: text for name, text in os.environ.items() if not name.startswith(own)}
        environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(home / "tmp"))
        path = os.pathsep.join(map(str, (*first_on_path, self.folder, REPOSITORY)))
        environment |= {"PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
        with (home / "log").open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *map(str, arguments), *ON_LOOPBACK],
                cwd=home,
                env=environment,
                stdout=log,
                stderr=log,
            )
        return Worker(process, home)

    def add(self, count=1, *, threads=1, **more):
        command = ("worker", self.address, "--no-nanny", "--nthreads", threads)
        added = [self._start(*command, **more) for _ in range(count)]
        self.workers += added
        until(lambda: all(b"Registered to" in (w.folder / "log").read_bytes() for w in added))
        return added

    def kill_workers(self):
        while self.workers:
            self.workers.pop().kill()

    def close(self):
        self.kill_workers()
        self.scheduler.kill()
        self.scheduler.wait()
