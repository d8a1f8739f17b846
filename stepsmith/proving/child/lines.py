"""Which lines of the program each statement of a test runs."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any


class LineTracer:
    def __init__(self, program: list[str], statement: Callable[[], str]) -> None:
        """`statement` names the test's present statement, and is empty during the set-up."""
        self._root = Path.cwd()
        self._program = [self._root / path for path in program]
        self._statement = statement
        self._names: dict[str, str] = {}
        self._seen: set[tuple[str, int, str]] = set()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        file = frame.f_code.co_filename
        if file not in self._names:
            path = Path(file)
            is_program = any(path.is_relative_to(folder) for folder in self._program)
            self._names[file] = path.relative_to(self._root).as_posix() if is_program else ""
        if not self._names[file]:
            return None
        if self._statement():
            return self._on_line
        # A set-up may be long, so only its functions are noted, by their first lines.
        self._seen.add((file, frame.f_code.co_firstlineno, ""))
        return None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        if event == "line" and (statement := self._statement()):
            self._seen.add((frame.f_code.co_filename, frame.f_lineno, statement))
        return self._on_line

    def stop(self) -> dict[str, dict[str, list[int]]]:
        """The lines of each file, for each statement."""
        sys.settrace(None)
        threading.settrace(None)  # type: ignore[arg-type,unused-ignore]
        lines: dict[str, dict[str, list[int]]] = {}
        for file, line, statement in sorted(self._seen.copy()):
            lines.setdefault(statement, {}).setdefault(self._names[file], []).append(line)
        return lines
