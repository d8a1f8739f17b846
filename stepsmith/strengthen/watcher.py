"""Copied into a probe, to report what a test's expressions give. Keeps to Python 3.9.

Its names are odd so that they hide none of the test's.
"""

from types import TracebackType as _Traceback
from typing import Any as _Any


class Observed(Exception):
    pass


class _Watcher:
    def __init__(self) -> None:
        self.step = 0
        self._seen: dict[int, tuple[str, str]] = {}

    def __enter__(self) -> "_Watcher":
        return self

    def see(self, value: _Any) -> None:
        from itertools import islice

        kind = "unknown"
        if hasattr(value, "__next__"):
            value = list(islice(value, 50))
            kind = "items" if len(value) < 50 and self._is_literal(value) else kind
        elif value is None or isinstance(value, bool):
            kind = "singleton"
        elif self._is_literal(value):
            kind = "float" if isinstance(value, float) else "literal"
        elif hasattr(value, "__bool__") and not hasattr(value, "__add__") and not value:
            kind, value = "false", False
        elif "{" not in repr(value) or isinstance(value, dict):  # A set's order varies.
            kind = "repr"
        self._seen[self.step] = kind, repr(value)[:400]

    @staticmethod
    def _is_literal(value: _Any) -> bool:
        from ast import literal_eval

        try:
            return bool(literal_eval(repr(value)) == value)
        except Exception:
            return False

    def __exit__(self, kind: _Any, _: object, trace: "_Traceback | None") -> None:
        from json import dumps

        error = None
        while trace:
            error = {
                "step": self.step,
                "module": kind.__module__,
                "name": kind.__qualname__,
                "file": trace.tb_frame.f_code.co_filename.replace("\\", "/"),
                "line": trace.tb_lineno,
            }
            trace = trace.tb_next
        raise Observed(dumps({"seen": self._seen, "error": error}))
