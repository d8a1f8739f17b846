"""The module under test: its goals, slices and mutants, and where a test finds each name."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from stepsmith import pycode
from stepsmith.faults.mutants import Mutant, mutants_of
from stepsmith.faults.operators import CONTROL
from stepsmith.faults.syntax import SourceFile, Statement
from stepsmith.files import digest
from stepsmith.pycode import Import, last_line
from stepsmith.strengthen.goals import Goals
from stepsmith.strengthen.slices import Routine, Slice, mentioned, routines_of, slices_of

_USUAL_IMPORTS = {
    "pytest": "import pytest",
    "mock": "from unittest import mock",
    "Path": "from pathlib import Path",
    "Decimal": "from decimal import Decimal",
    "Fraction": "from fractions import Fraction",
    "StringIO": "from io import StringIO",
    "BytesIO": "from io import BytesIO",
    **{name: f"from unittest.mock import {name}" for name in ("patch", "Mock", "MagicMock")},
    **{name: f"from datetime import {name}" for name in ("date", "timedelta", "timezone")},
    **{name: f"from collections import {name}" for name in ("OrderedDict", "defaultdict", "deque")},
}


class Subject:
    def __init__(self, root: Path, source: SourceFile, name: str, sample: int) -> None:
        self.source = source
        self.file = source.path
        self.name = name
        """As a test imports it."""
        self.goals = Goals(root, source.path)
        self.routines = routines_of(source)
        self.slices = [s for s in slices_of(source, self.routines) if self.goals.within(s.lines)]
        everything = mutants_of(source)
        self.controls = [mutant for mutant in everything if mutant.family == CONTROL]
        real = [mutant for mutant in everything if mutant.family != CONTROL]
        self.mutants = {mutant.id: mutant for mutant in self._sampled(real, sample)}
        self.unsampled = len(real) - len(self.mutants)
        self.stubs = [stub for routine in self.routines for stub in _stub(source, routine)]
        """They show that an assertion can fail where no mutant does, and count as no kill."""
        self.own_names: set[str] = set()
        self._imports: dict[str, str] = {}
        self._read_names()

    def slice_at(self, line: int) -> Slice | None:
        return next((piece for piece in self.slices if line in piece.lines), None)

    def statement_at(self, line: int) -> Statement | None:
        return next((s for s in self.source.statements if line in s.lines), None)

    @cached_property
    def constants(self) -> dict[str, object]:
        """The module's names that stand for a literal."""
        found = {}
        for node in self.source.tree.body:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    if value and (known := pycode.literal_value(value)) is not None:
                        found[name] = known
        return found

    def mutants_in(self, piece: Slice) -> frozenset[str]:
        return frozenset(id_ for id_, mutant in self.mutants.items() if mutant.line in piece.lines)

    def import_of(self, name: str) -> str:
        """The statement that gives a test this name, or "" if none is known."""
        if name in self.own_names:
            return f"from {self.name} import {name}"
        if known := self._imports.get(name) or _USUAL_IMPORTS.get(name):
            return known
        package, _, last = self.name.rpartition(".")
        if name == self.name.partition(".")[0]:
            return f"import {self.name}"
        if name == last:
            return f"from {package} import {last}"
        return f"import {name}" if name in sys.stdlib_module_names else ""

    def _sampled(self, mutants: list[Mutant], most: int) -> list[Mutant]:
        by_slice = defaultdict(list)
        for mutant in mutants:
            by_slice[self.slice_at(mutant.line)].append(mutant.id)
        chosen = {id_ for ids in by_slice.values() for id_ in sorted(ids, key=digest)[:most]}
        return [mutant for mutant in mutants if mutant.id in chosen]

    def _read_names(self) -> None:
        stars = []
        for statement in (s for s in self.source.statements if not s.scope):
            node = statement.node
            if isinstance(node, ast.ImportFrom):
                node = ast.ImportFrom(self._absolute(node), node.names, 0)
                stars += [node.module for alias in node.names if alias.name == "*"]
            if isinstance(node, Import):
                self._imports = single_imports(node) | self._imports
            else:
                self.own_names.update(statement.binds)
        if stars:
            used = set(mentioned([self.source.tree]))
            for name in used.intersection(pycode.names_in(self.source.tree.body).free):
                self._imports[name] = f"from {self.name if stars[1:] else stars[0]} import {name}"

    def _absolute(self, node: ast.ImportFrom) -> str:
        parts = self.name.split(".") + ["__init__"] * self.file.endswith("__init__.py")
        return ".".join([*(parts[: -node.level] if node.level else []), node.module or ""]).strip(
            "."
        )


def _stub(source: SourceFile, routine: Routine) -> Iterator[Mutant]:
    """The function, returning something else at once. Mutants only ever make it return None."""
    for first in [s for s in source.statements if s.function is routine.node][:1]:
        assert isinstance(first.node, ast.stmt)
        start, end = source.span(first.node)
        yield Mutant(
            id=f"stub-{start}",
            family="stub",
            file=source.path,
            line=first.lines.start,
            scope=first.scope,
            before="",
            after="",
            lines=first.lines,
            start=start,
            end=end,
            replacement="return ('stub'" + "\n" * (last_line(first.node) - first.node.lineno) + ")",
        )


def single_imports(node: Import) -> dict[str, str]:
    """For each name that the statement binds, a statement that imports it alone."""
    aliases = (alias for alias in node.names if alias.name != "*")
    return {pycode.imported_name(alias): pycode.import_alone(node, alias) for alias in aliases}
