"""A module as the pieces that a model is asked about, one at a time."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from stepsmith.faults.syntax import SourceFile
from stepsmith.pycode import Function, first_line, last_line, parameter_names

_MOST_STATEMENTS = 14
_LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.comprehension)
_DECISIONS = (*_LOOPS, ast.If, ast.IfExp, ast.ExceptHandler, ast.match_case, ast.Assert)


@dataclass(frozen=True, eq=False)
class Routine:
    """A function, or a method with its class."""

    node: Function
    owner: ast.ClassDef | None

    @property
    def name(self) -> str:
        return f"{self.owner.name}.{self.node.name}" if self.owner else self.node.name

    @property
    def called_as(self) -> str:
        is_constructor = self.node.name in ("__init__", "__new__", "__post_init__")
        return self.owner.name if self.owner and is_constructor else self.node.name

    @property
    def is_private(self) -> bool:
        return self.node.name.startswith("_") and not self.node.name.endswith("__")

    @property
    def body(self) -> range:
        return range(first_line(self.node.body[0]), last_line(self.node) + 1)

    @property
    def parameters(self) -> list[str]:
        """Those that a caller gives, in order."""
        names = parameter_names(self.node)
        return names[1:] if self.owner and names[:1] in (["self"], ["cls"]) else names


@dataclass(frozen=True, eq=False)
class Slice:
    """A short function's body, or a part of a long one's."""

    name: str
    routine: Routine
    lines: range
    entry: Routine
    """What a test calls to get there: for a private helper, a public function that uses it."""
    complexity: int
    """McCabe's: one more than its decisions."""


def routines_of(source: SourceFile) -> list[Routine]:
    found = []
    for statement in source.statements:
        if isinstance(statement.node, Function) and statement.function is None:
            around = holders(source, statement.node)
            owner = next((node for node in around if isinstance(node, ast.ClassDef)), None)
            found.append(Routine(statement.node, owner))
    return found


def holders(source: SourceFile, node: ast.AST) -> Iterator[ast.AST]:
    """The compound statements around a statement, innermost first."""
    statement = next((s.parent for s in source.statements if s.node is node), None)
    while statement:
        yield statement.node
        statement = statement.parent


def mentioned(nodes: Iterable[ast.AST]) -> list[str]:
    names = (
        getattr(child, "id", None) or getattr(child, "attr", "")
        for node in nodes
        for child in ast.walk(node)
    )
    return [name for name in dict.fromkeys(names) if name]


def callees(caller: Routine, routines: Iterable[Routine]) -> list[Routine]:
    """By name alone."""
    names = set(mentioned(caller.node.body))
    return [
        routine
        for routine in routines
        if routine.node.name in names and routine is not caller
        if routine.owner in (None, caller.owner)
    ]


def slices_of(source: SourceFile, routines: list[Routine]) -> list[Slice]:
    entries = {routine: routine for routine in routines if not routine.is_private}
    waiting = list(entries)
    for caller in waiting:
        for callee in callees(caller, routines):
            if callee not in entries:
                entries[callee] = entries[caller]
                waiting.append(callee)
    slices = []
    for routine in routines:
        inside = [s for s in source.statements if s.lines.start in routine.body]
        starts = sorted({routine.body.start, *_cuts(routine.node.body, [0])})
        parts = [range(*ends) for ends in pairwise([*starts, routine.body.stop])] if inside else []
        for number, lines in enumerate(parts, 1):
            own = [s for s in inside if s.lines.start in lines]
            slices.append(
                Slice(
                    name=routine.name + (f" ({number}/{len(parts)})" if len(parts) > 1 else ""),
                    routine=routine,
                    lines=lines,
                    entry=entries.get(routine, routine),
                    complexity=1 + sum(_decisions(n) for s in own for n in (s.node, *s.nodes)),
                )
            )
    return slices


def _cuts(block: Iterable[ast.AST], held: list[int]) -> Iterator[int]:
    """Lines at which a slice starts. A statement is opened only if it is too long by itself."""
    for node in block:
        size = sum(isinstance(child, ast.stmt) for child in ast.walk(node))
        weight = size if size <= _MOST_STATEMENTS else 1
        if isinstance(node, ast.stmt) and held[0] + weight > _MOST_STATEMENTS:
            held[0] = 0
            yield first_line(node)
        held[0] += weight
        if size > _MOST_STATEMENTS:
            kinds = (ast.stmt, ast.ExceptHandler, ast.match_case)
            yield from _cuts((n for n in ast.iter_child_nodes(node) if isinstance(n, kinds)), held)


def _decisions(node: ast.AST) -> int:
    if isinstance(node, ast.BoolOp):
        return len(node.values) - 1
    return int(isinstance(node, _DECISIONS))
