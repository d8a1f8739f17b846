"""What changed between two versions of a program, and whether given tests reach it."""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stepsmith.faults.fingerprints import file_hash
from stepsmith.faults.survey import Place
from stepsmith.faults.syntax import Definition, Function, SourceFile, Statement
from stepsmith.files import digest

# Python reports no line for these; they count as run when a statement beside them is.
_WITHOUT_LINES = (ast.Global, ast.Nonlocal, ast.Try, ast.TryStar)


@dataclass(frozen=True)
class Unreached:
    where: str
    what: str


def _keys(source: SourceFile) -> dict[Statement, str]:
    """A statement's key changes with its text, its guard and its neighbours.

    So removing or moving a statement shows as a change to those around it.
    """
    blocks: dict[tuple[Statement | None, str], list[Statement]] = defaultdict(list)
    for statement in source.statements:
        blocks[statement.parent, statement.block].append(statement)
    keys = {}
    seen: Counter[str] = Counter()
    for (parent, block), statements in blocks.items():
        guard = "" if parent is None or isinstance(parent.node, Definition) else parent.text
        for index, statement in enumerate(statements):
            before = statements[index - 1].text if index else ""
            around = (before, statement is statements[-1]) if statement.function else ()
            key = digest(statement.scope, guard, block, around, statement.text)
            seen[key] += 1
            keys[statement] = digest(key, seen[key])[:10]
    return keys


def _bodies(source: SourceFile) -> dict[ast.AST, list[int]]:
    """The first lines of each function's body, which run whenever it is called."""
    bodies: dict[ast.AST, list[int]] = {}
    for statement in source.statements:
        if statement.function and not isinstance(statement.node, _WITHOUT_LINES):
            bodies.setdefault(statement.function, list(statement.lines))
    return bodies


def _names(source: SourceFile) -> dict[str, list[int]]:
    """What the module and its classes define; for a function, lines that show it was called."""
    bodies = _bodies(source)
    names: dict[str, list[int]] = defaultdict(list)
    for statement in source.statements:
        for name in () if statement.function else statement.binds:
            names[statement.qualified(name)] += bodies.get(statement.node, [])
    return dict(names)


def record_of(source: SourceFile) -> dict[str, Any]:
    """What a matrix keeps of a file, to compare later versions with."""
    return {
        "path": source.path,
        "hash": file_hash(source.content),
        "statements": " ".join(_keys(source).values()),
        "names": _names(source),
    }


def baseline_of(record: Mapping[str, Any], executed: set[Place]) -> dict[str, Any]:
    """What a selection keeps of it: also which functions its tests never called."""
    path, names = record["path"], record["names"]
    uncalled = [
        name
        for name, lines in names.items()
        if lines and executed.isdisjoint((path, line) for line in lines)
    ]
    return {**record, "names": list(names), "uncalled": uncalled}


class Comparison:
    def __init__(
        self,
        baseline: Sequence[Mapping[str, Any]],
        sources: Mapping[str, SourceFile],
        executed: set[Place],
    ) -> None:
        self._old = {record["path"]: record for record in baseline}
        self._sources, self._executed = sources, executed
        self._used: set[str] = set()
        self._used_and_run: set[str] = set()
        for source in sources.values():
            for statement in source.statements:
                if statement.function:
                    self._used |= statement.mentions
                    if self._ran(source.path, statement.lines):
                        self._used_and_run |= statement.mentions
        self.changed = 0
        self.unreached = [*self._unreached_changes(), *self._unreached_removals()]

    def _ran(self, path: str, lines: Sequence[int]) -> bool:
        return any((path, line) in self._executed for line in lines)

    def _used_unseen(self, name: str) -> bool:
        return name in self._used and name not in self._used_and_run

    def _unreached_changes(self) -> Iterator[Unreached]:
        for path, source in self._sources.items():
            old = self._old.get(path, {})
            if old.get("hash") == file_hash(source.content):
                continue
            known = set(old.get("statements", "").split())
            bodies = _bodies(source)
            for statement, key in _keys(source).items():
                if key not in known:
                    self.changed += 1
                    if problem := self._problem(path, statement, bodies):
                        where = f"{path}:{statement.lines.start}"
                        yield Unreached(where, f"{problem}: {statement.text[:80]}")

    def _problem(self, path: str, statement: Statement, bodies: Mapping[Any, list[int]]) -> str:
        node = statement.node
        if isinstance(node, Function) and node in bodies:
            return "" if self._ran(path, bodies[node]) else "no selected test calls it"
        lines: Sequence[int] = statement.lines
        if isinstance(node, _WITHOUT_LINES):
            lines = bodies.get(statement.function) or range(node.lineno, (node.end_lineno or 0) + 1)
        if not self._ran(path, lines):
            return "no selected test runs it"
        # Importing a constant says nothing about it; running the code that uses it does.
        if not statement.function and any(map(self._used_unseen, statement.binds)):
            return "no selected test runs the code that uses it"
        return ""

    def _unreached_removals(self) -> Iterator[Unreached]:
        for path, old in self._old.items():
            kept = _names(self._sources[path]) if path in self._sources else {}
            for name in old["names"]:
                if name not in kept:
                    self.changed += 1
                    if name in old["uncalled"] or self._used_unseen(name.rpartition(".")[2]):
                        yield Unreached(path, f"{name} is gone, and no selected test used it")
