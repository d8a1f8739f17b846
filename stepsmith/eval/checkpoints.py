"""The finished cells of a grid that was cut short, kept until the same command finishes it."""

from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import stepsmith
from stepsmith.errors import InputError
from stepsmith.eval.cells import Bench, Cell, run_cell
from stepsmith.eval.runs import Run, read_run
from stepsmith.files import digest
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.symbols import python_files


class Checkpoints:
    """Only cells without a model are kept: for the others, the reply cache holds the slow part."""

    def __init__(self, kb: KnowledgeBase, bench: Bench) -> None:
        self._kb = kb
        self._bench = bench
        self._folder = kb.cache / "unfinished"
        self._cells: list[str] = []

    def run(self, cell: Cell) -> Run:
        if self._bench.model(cell):
            return run_cell(cell, self._bench)
        self._cells.append(name := digest(asdict(cell))[:16])
        inputs = digest(self._bench.embedder(cell).fingerprint, self._inputs)[:16]
        path = self._folder / f"{name}-{inputs}.jsonl"
        with suppress(InputError):
            return read_run(path)
        run = run_cell(cell, self._bench)
        run.save(path)
        return run

    def discard(self) -> None:
        for path in [path for name in self._cells for path in self._folder.glob(f"{name}-*")]:
            path.unlink(missing_ok=True)

    @cached_property
    def _inputs(self) -> str:
        """Changes with the pairs, the source that the checks read, and Stepsmith itself."""
        folders = (*self._kb.roots, *self._kb.framework, Path(stepsmith.__file__).parent)
        stamps = []
        for path in (path for folder in folders for path in python_files(folder)):
            with suppress(OSError):
                stamps.append((path, path.stat().st_mtime_ns))
        return digest(self._kb.fingerprint, stamps)
