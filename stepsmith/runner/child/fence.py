"""Stops a model's test, or a mutant, before it replaces or deletes a file outside the copy.

While tests are proved, it also keeps any of them from writing in the user's own project.
"""

from __future__ import annotations

import os
import sys
import time
import traceback
from collections.abc import Generator
from itertools import chain
from pathlib import Path
from typing import Any

import pytest

from .channel import Channel

VARIABLE = "STEPSMITH_FENCED_TESTS"
"""It holds the beginning of the names of the files whose tests are watched."""

# For each event, the places of a path that it harms and of the folder that the path starts from.
_HARMS = {
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    "os.truncate": ((0, None),),
    "os.chmod": ((0, 2),),
    "shutil.rmtree": ((0, 1),),
}
# A file's times come from a clock that may lag this many seconds behind Python's.
_CLOCK_LAG = 0.02


class OutsideTheCopy(BaseException):
    """Not an Exception, so that the code under test does not catch it."""


class Fence:
    """`setup` says whether a mutant runs, and which paths the unchanged code also changes."""

    def __init__(self, prefix: str, setup: dict[str, Any], channel: Channel) -> None:
        self._prefix, self._setup, self._channel = prefix, setup, channel
        self._start()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start)
        allowed = setup["root"], setup["basetemp"]
        self._allowed = {Path(os.path.realpath(path)) for path in allowed}
        self._stopped: OutsideTheCopy | None = None
        sys.addaudithook(self._audit)

    def _start(self) -> None:
        self._started = time.time() - _CLOCK_LAG

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        """A test that swallows the error must fail too: in the user's runs nothing stops it."""
        self._stopped = None
        outcome = yield
        if self._stopped and outcome.excinfo is None:
            raise self._stopped

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            # tempfile opens a folder in order to make a file in it.
            is_harmless = arguments[2] & (os.O_APPEND | os.O_EXCL) or os.path.isdir(arguments[0])  # noqa: PTH112
            self._check(arguments[0], harms=not is_harmless)
        elif event == "os.mkdir":
            self._check(arguments[0], harms=False)
        for place, start in _HARMS.get(event, ()):
            # Python itself goes by a folder's number only inside an rmtree that was let through.
            if start is None or start >= len(arguments) or arguments[start] in (None, -1):
                self._check(arguments[place])

    def _check(self, name: Any, *, harms: bool = True) -> None:
        if isinstance(name, int):
            return
        path = Path(os.path.realpath(os.fsdecode(name)))
        if "__pycache__" in path.parts or not self._allowed.isdisjoint((path, *path.parents)):
            return
        if self._setup["guards_project"] and self._is_in_the_project(path, harms=harms):
            self._stopped = OutsideTheCopy(
                f"it would write {path} in the project itself, and not in the copy. "
                "Use tmp_path, or a path from __file__."
            )
            raise self._stopped
        if not path.exists():
            self._allowed.add(path)  # A test may clear away what it has made.
        elif (
            harms
            and (path.is_file() or path.is_dir())
            and ((self._prefix and self._is_watched()) or self._stops_a_mutant(path))
        ):
            self._stopped = OutsideTheCopy(
                f"it would change {os.fsdecode(name)}, outside the project. Use tmp_path."
            )
            raise self._stopped

    def _is_in_the_project(self, path: Path, *, harms: bool) -> bool:
        """Folders that are not copied, such as a virtual environment, do not count."""
        origin = Path(self._setup["origin"])
        if not path.is_relative_to(origin) or (path.is_dir() and not harms):
            return False
        holds_temporary_files = Path(self._setup["basetemp"]).is_relative_to(path.parent)
        twin = Path(self._setup["root"]) / path.relative_to(origin)
        return twin.parent.is_dir() and not holds_temporary_files

    def _stops_a_mutant(self, path: Path) -> bool:
        """Reports the path too, so that Stepsmith learns what the unchanged code changes."""
        if os.getpid() != self._channel.owner:
            return False
        is_usual = str(path) in self._setup.get("usual_paths", ())
        stops = bool(self._setup.get("changed")) and not is_usual and not self._is_new(path)
        self._channel.send("outside", path=str(path), stopped=stops)
        return stops

    def _is_new(self, path: Path) -> bool:
        """Another program may have made it for this run, as `mktemp` does."""
        try:
            return all(p.lstat().st_ctime >= self._started for p in chain([path], path.rglob("*")))
        except OSError:
            return False

    def _is_watched(self) -> bool:
        files = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(None))
        return any(file.name.startswith(self._prefix) for file in files)


def fences(setup: dict[str, Any], channel: Channel) -> list[Fence]:
    """The plugin, if there is anything for it to stop."""
    prefix = os.environ.get(VARIABLE, "")
    is_needed = prefix or "usual_paths" in setup or setup["guards_project"]
    return [Fence(prefix, setup, channel)] if is_needed else []
