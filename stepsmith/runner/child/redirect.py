"""Turns imports of the user's own files, as editable installs arrange them, to the copy."""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any


class _Redirector:
    def __init__(self, origin: Path, copy: Path) -> None:
        self._origin, self._copy = origin, copy

    def twin(self, path: str) -> str | None:
        """The copy has no virtual environment, so what is installed in one has no twin."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._origin):
            return None
        twin = self._copy / real.relative_to(self._origin)
        return str(twin) if twin.exists() else None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if path is not None:  # A submodule is found through its package.
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, None) if hasattr(finder, "find_spec") else None
            if spec is not None:
                twin = self.twin(spec.origin) if spec.has_location and spec.origin else None
                return importlib.util.spec_from_file_location(name, twin) if twin else spec
        return None


def redirect_imports(origin: Path, copy: Path) -> None:
    redirector = _Redirector(origin, copy)
    twins = {entry: redirector.twin(entry) for entry in sys.path}
    sys.path[:] = [twins[entry] or entry for entry in sys.path]
    inherited = [os.environ.get("PYTHONPATH"), *twins.values()]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, inherited))
    sys.meta_path.insert(0, redirector)
