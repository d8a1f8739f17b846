"""What each test touched: lines and branches, files, and other processes."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import platform
import re
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

_OPAQUE_SPAWNS = frozenset({"os.system", "os.fork", "os.forkpty", "os.spawn"})
# Their first two arguments are the program and its command line.
_COMMAND_SPAWNS = frozenset({"subprocess.Popen", "os.posix_spawn", "os.exec"})
_LAUNCHER = re.compile(r"\w*sh|cmd|powershell|py|env|uvx?|g?make|sudo|timeout|nohup|nice|xargs")
_PYTHON = re.compile(r"python|pypy|\.py\b", re.IGNORECASE)


class Measurement:
    def __init__(self, root: Path, cover: list[str], spare_coverage: str | None) -> None:
        self._root = root
        self._opened: set[str] = set()
        self._spawned = False
        self._processes = 0
        coverage = _import_coverage(spare_coverage)
        # The newest tracer cannot tell one test from the next.
        os.environ["COVERAGE_CORE"] = "ctrace" if "coverage.tracer" in sys.modules else "pytrace"
        include = [str(root / p / "*" if (root / p).is_dir() else root / p) for p in cover]
        self._coverage = coverage.Coverage(
            data_file=None, config_file=False, branch=True, include=include
        )
        self._coverage.set_option("run:disable_warnings", ["no-data-collected"])
        self._coverage.start()
        del os.environ["COVERAGE_CORE"]
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if isinstance(arguments[0], (str, os.PathLike)) and not arguments[2] & os.O_WRONLY:
                self._opened.add(str(arguments[0]))
        elif event in _OPAQUE_SPAWNS or (
            event in _COMMAND_SPAWNS and _may_run_python(arguments[0], arguments[1])
        ):
            self._spawned = True

    def enter(self, test: str) -> None:
        self._coverage.switch_context(test)
        self._spawned = False
        self._processes = _processes_made()

    def leave(self) -> bool:
        """Whether the test started a process that may run Python."""
        self._coverage.switch_context("")
        return self._spawned or _processes_made() > self._processes + 1

    def finish(self) -> dict[str, Any]:
        self._coverage.stop()
        files = {
            name: vars(module).get("__file__")
            for name, module in list(sys.modules.items())
            if isinstance(module, type(sys))
        }
        modules = {name: file for name, file in files.items() if isinstance(file, str)}
        read = {self._relative(file) for file in (*self._opened, *modules.values())}
        packages = {f"{d.metadata['Name']} {d.version}" for d in importlib.metadata.distributions()}
        return {
            "coverage": self._arcs(),
            "files_read": sorted(f for f in read if f and (self._root / f).is_file()),
            "outside_modules": {n: file for n, file in modules.items() if not self._relative(file)},
            "environment": [f"Python {platform.python_version()}", *sorted(packages)],
        }

    def _relative(self, file: str) -> str:
        path = Path(os.path.realpath(self._root / file))
        return path.relative_to(self._root).as_posix() if path.is_relative_to(self._root) else ""

    def _arcs(self) -> dict[str, dict[str, list[tuple[int, int]]]]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            data = self._coverage.get_data()
        contexts = {
            file: {name for names in data.contexts_by_lineno(file).values() for name in names}
            for file in data.measured_files()
        }
        arcs: dict[str, dict[str, list[tuple[int, int]]]] = {}
        for file, names in contexts.items():
            for context in names:
                data.set_query_context(context)
                arcs.setdefault(context, {})[self._relative(file)] = data.arcs(file)
        return arcs


def _may_run_python(program: Any, command: Any) -> bool:
    """False only for a compiled program, such as git, that is not known to start others."""
    try:
        path = Path(shutil.which(os.fsdecode(program)) or "")
        with path.open("rb") as stream:
            compiled = stream.read(2) not in (b"#!", b"MZ")  # On Windows, scripts are .exe too.
    except (OSError, TypeError, ValueError):
        return True
    named = _PYTHON.search(f"{path.name} {command}")
    return not compiled or bool(named or _LAUNCHER.fullmatch(path.stem))


def _processes_made() -> int:
    """multiprocessing can start one without an audit event, but it numbers them all."""
    module = sys.modules.get("multiprocessing.process")
    return next(module._process_counter) if module else 0


def _import_coverage(spare: str | None) -> Any:
    """The project's own, or else Stepsmith's, which has a tracer in pure Python too."""
    if importlib.util.find_spec("coverage") is None and spare:
        spec = importlib.util.spec_from_file_location("coverage", spare)
        assert spec and spec.loader
        sys.modules["coverage"] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules["coverage"])
        except Exception as error:
            raise ImportError("Stepsmith's own needs a newer Python") from error
    return importlib.import_module("coverage")
