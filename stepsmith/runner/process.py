"""One child process: starting it, hearing from it, and ending its whole tree."""

import importlib.util
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from stepsmith.credentials import redacted
from stepsmith.errors import InputError
from stepsmith.runner.options import RunOptions
from stepsmith.runner.workspace import Workspace

Event = dict[str, Any]

_SECONDS_BETWEEN_CHECKS = 0.1
# A check of the memory reads every process of the machine, so many processes make it rarer.
_SHARE_FOR_CHECKS = 0.02
_OUTPUT_TAIL_BYTES = 3000
_SCRIPT = Path(__file__).with_name("child") / "start.py"


class Child:
    """Speaks JSON lines with `child/main.py`."""

    def __init__(self, workspace: Workspace, options: RunOptions, setup: Mapping[str, Any]) -> None:
        self._memory_limit = options.memory_mb * 2**20
        self._cancelled = workspace.cancelled
        name = uuid.uuid4().hex[:8]
        self._log = workspace.scratch / f"{name}.log"
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._descendants: set[psutil.Process] = set()
        self._next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        python = options.interpreter()
        environment = options.environment()
        environment["PYTHONPATH"] = _import_path(workspace, options, environment)
        environment["PWD"] = str(workspace.root)
        try:
            with self._log.open("ab") as log:
                self._process = subprocess.Popen(
                    [python, str(_SCRIPT)],
                    cwd=workspace.root,
                    env=environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    # Linux shares the cores between sessions, so a new one would escape `nice`.
                    process_group=0 if sys.platform == "linux" else None,
                    start_new_session=sys.platform != "linux",
                )
        except OSError as error:
            raise InputError(f"cannot start {python}: {error.strerror}.") from error
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        coverage = importlib.util.find_spec("coverage")
        self.send(
            {
                **setup,
                "root": str(workspace.root),
                "origin": str(workspace.origin),
                "guards_project": options.guards_project,
                "basetemp": str(workspace.scratch / name),
                "spare_coverage": coverage and coverage.origin,
            }
        )

    def send(self, message: Mapping[str, Any]) -> None:
        assert self._process.stdin
        with suppress(OSError):  # `receive` reports a child that has gone.
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self, deadline: float) -> Event:
        """The next event; `timeout`, `memory` and `gone` are made up here."""
        while True:
            if self._cancelled.is_set():
                raise CancelledError
            if time.monotonic() >= self._next_check:
                started = time.thread_time()
                over = self._resident_bytes() > self._memory_limit
                pause = (time.thread_time() - started) / _SHARE_FOR_CHECKS
                self._next_check = time.monotonic() + max(_SECONDS_BETWEEN_CHECKS, pause)
                if over and self._events.empty():
                    return {"event": "memory"}
            with suppress(queue.Empty):
                return self._events.get(timeout=_SECONDS_BETWEEN_CHECKS)
            if self._process.poll() is not None:
                # A process that it forked may hold the pipe open, so the end may never be read.
                self._reader.join(1)
                if self._events.empty():
                    return {"event": "gone"}
            elif time.monotonic() > deadline:
                return {"event": "timeout"}

    def exit_status(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(1)
        return None

    def output(self) -> str:
        """The end of what it printed."""
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - _OUTPUT_TAIL_BYTES))
            return redacted(log.read().decode(errors="replace").strip())

    def forget_output(self) -> None:
        os.truncate(self._log, 0)

    def close(self) -> None:
        if self._process.returncode is None:
            end_tree(self._process.pid)
        else:
            _end_group(self._process.pid)
        for process in self._descendants:
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                # A line cut short by a kill, or printed while Python started, is no event.
                if line.startswith(b'{"event"'):
                    with suppress(ValueError):
                        self._events.put(json.loads(line))
        self._events.put({"event": "gone"})

    def _resident_bytes(self) -> int:
        tree = _tree(self._process.pid)
        self._descendants = {p for p in self._descendants if p.is_running()} | set(tree[1:])
        total = 0
        for process in tree:
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total


def _tree(pid: int) -> list[psutil.Process]:
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def end_tree(pid: int) -> None:
    """End a process that we started, and all that it started."""
    for process in _tree(pid):
        with suppress(psutil.Error):
            process.kill()
    _end_group(pid)


def _end_group(pid: int) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def _import_path(workspace: Workspace, options: RunOptions, environment: Mapping[str, str]) -> str:
    """The copy comes first, also in the processes that tests start."""
    roots = [workspace.root / folder for folder in options.import_roots]
    src = workspace.root / "src"
    if src.is_dir() and not (src / "__init__.py").exists():
        roots.append(src)
    for entry in filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)):
        path = Path(entry).resolve()
        if path.is_relative_to(workspace.origin):
            twin = workspace.root / path.relative_to(workspace.origin)
            path = twin if twin.exists() else path
        roots.append(path)
    return os.pathsep.join(dict.fromkeys(map(str, [*roots, workspace.root])))
