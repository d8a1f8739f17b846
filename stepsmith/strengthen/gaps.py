"""What the tests still miss in a slice, in words that a model can act on."""

import ast
from collections.abc import Iterator
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from stepsmith.faults.syntax import Statement
from stepsmith.pycode import dotted_name, last_line, literal_value
from stepsmith.strengthen.goals import Goal
from stepsmith.strengthen.slices import Slice
from stepsmith.strengthen.subject import Subject

_OPPOSITES: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Eq: ast.NotEq,
    ast.Lt: ast.GtE,
    ast.Gt: ast.LtE,
    ast.In: ast.NotIn,
    ast.Is: ast.IsNot,
}
_OPPOSITES |= {value: key for key, value in _OPPOSITES.items()}


@dataclass(frozen=True, kw_only=True)
class Gap:
    kind: Literal["branch", "line", "boundary", "mutant"]
    line: int
    code: str = ""
    """The statement that should run; empty where a branch leaves the function."""
    when: str = ""
    """The condition that leads there."""
    raises: str = ""
    diff: str = ""
    """Of a mutant that survives."""
    given: tuple[str, str] | None = None
    """An expression, and the value that it should have."""


def gaps_in(
    subject: Subject, piece: Slice, covered: AbstractSet[Goal], killed: AbstractSet[str]
) -> list[Gap]:
    """The nearest first: branches from lines that run, then other lines, then weak assertions."""
    statements = [s for s in subject.source.statements if s.lines.start in piece.lines]
    missing = sorted(subject.goals.within(piece.lines) - covered)
    branches = [goal for goal in missing if goal[1]]
    near = [branch_gap(subject, goal) for goal in branches if (goal[0], 0) in covered]
    far = [branch_gap(subject, goal) for goal in branches if (goal[0], 0) not in covered]
    lines = [
        _line_gap(statement)
        for statement in statements
        if (statement.lines.start, 0) in missing
        if statement is statements[0] or _opens_block(statement)
        if all(statement.lines.start != end for _, end in branches)
    ]
    alive = [
        mutant
        for id_, mutant in subject.mutants.items()
        if id_ not in killed and mutant.line in piece.lines
        if any((line, 0) in covered for line in mutant.lines)
    ]
    doubted = [s for s in statements if any(mutant.line in s.lines for mutant in alive)]
    bounds = [gap for statement in doubted for gap in _boundaries(subject, statement)]
    mutants = [
        Gap(kind="mutant", line=m.line, code=m.before, diff=m.diff(subject.source, context=0))
        for m in alive
    ]
    return list(dict.fromkeys([*near, *lines, *far, *bounds, *mutants]))


def enters(node: ast.AST, line: int) -> bool:
    """Whether a jump to this line goes into the statement's first block."""
    body = getattr(node, "body", None)
    return bool(body and body[0].lineno <= line <= last_line(body[-1]))


def branch_gap(subject: Subject, branch: Goal) -> Gap:
    start, end = branch
    origin, target = subject.statement_at(start), subject.statement_at(end)
    when = _condition(origin.node, enters(origin.node, end)) if origin else ""
    return Gap(
        kind="branch",
        line=start,
        code=target.text if target else "",
        when=when,
        raises=_raised(target),
    )


def _opens_block(statement: Statement) -> bool:
    parent = statement.parent.node if statement.parent else None
    return isinstance(parent, ast.ExceptHandler) and parent.body[0] is statement.node


def _line_gap(statement: Statement) -> Gap:
    when = ""
    handler = statement.parent
    tried = handler.parent.node if handler and handler.parent else None
    if handler and isinstance(handler.node, ast.ExceptHandler) and isinstance(tried, ast.Try):
        risky = ast.unparse(tried.body[0]).partition("\n")[0]
        caught = ast.unparse(handler.node.type) if handler.node.type else "an exception"
        when = f"`{risky}` raises {caught}"
    line = statement.lines.start
    return Gap(kind="line", line=line, code=statement.text, when=when, raises=_raised(statement))


def _raised(statement: Statement | None) -> str:
    match statement and statement.node:
        case ast.Raise(exc=ast.Call(func=error) | (ast.Name() as error)):
            name = dotted_name(error)
            return name if name.rpartition(".")[2][:1].isupper() else ""
    return ""


def _condition(node: ast.AST, entered: bool) -> str:
    match node:
        case ast.If(test=test) | ast.While(test=test):
            return ast.unparse(test if entered else _negated(test))
        case ast.For(iter=items) | ast.AsyncFor(iter=items):
            return f"{ast.unparse(items)} {'has an item' if entered else 'runs out'}"
        case ast.match_case(pattern=pattern):
            return f"the value {'matches' if entered else 'does not match'} {ast.unparse(pattern)}"
    return ""


def _negated(test: ast.expr) -> ast.expr:
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            return inner
        case ast.Compare(left, [operator], right):
            return ast.Compare(left, [_OPPOSITES[type(operator)]()], right)
    return ast.UnaryOp(ast.Not(), test)


def _boundaries(subject: Subject, statement: Statement) -> Iterator[Gap]:
    """Each side of a comparison with a number: the number itself, one less and one more."""
    for node in statement.nodes:
        if not isinstance(node, ast.Compare):
            continue
        for pair, operator in zip(pairwise([node.left, *node.comparators]), node.ops, strict=True):
            if isinstance(operator, ast.In | ast.NotIn | ast.Is | ast.IsNot):
                continue
            left, right = (subject.constants.get(dotted_name(side), _number(side)) for side in pair)
            values = []
            if left is None and isinstance(right, int | float):
                values = [(pair[0], repr(right + step)) for step in (0, -1, 1)]
            elif right is None and isinstance(left, int | float):
                values = [(pair[1], repr(left + step)) for step in (0, -1, 1)]
            elif left is right is None and not isinstance(operator, ast.Eq | ast.NotEq):
                values = [(pair[0], ast.unparse(pair[1]))]
            for side, value in values:
                given = ast.unparse(side), value
                yield Gap(kind="boundary", line=node.lineno, when=" == ".join(given), given=given)


def _number(node: ast.expr) -> object:
    value = literal_value(node)
    return value if type(value) in (int, float) else None
