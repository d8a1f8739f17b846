"""The part of a module that a model is shown with a slice."""

import ast
from collections.abc import Iterable, Iterator
from itertools import takewhile

from stepsmith.llm import estimate_tokens
from stepsmith.pycode import Definition, Function, first_line, last_line, margin_of
from stepsmith.strengthen.slices import Routine, Slice, callees, holders, mentioned
from stepsmith.strengthen.subject import Subject

_EXAMPLE_LINES = 10
_LONGEST_CONSTANT = 6


def excerpt(subject: Subject, piece: Slice, tokens: int, *, brief: bool) -> str:
    """The slice, then as much around it as fits. `brief` drops comments and most prose."""
    source = subject.source
    hidden = _prose(subject) if brief else set()
    shown: set[int] = set()
    for rank, group in enumerate(_by_worth(subject, piece)):
        new = set(group) - shown - hidden
        cost = sum(estimate_tokens(source.line(number)) for number in new)
        if rank == 0 or cost <= tokens:
            shown |= new
            tokens -= cost
    starts = {statement.lines.start for statement in source.statements if statement.function}
    tops = {_header(node)[0] for node in source.tree.body if isinstance(node, Definition)}
    text: list[str] = []
    previous = 0
    for number in sorted(shown):
        line = source.line(number).rstrip()
        if text and number in tops:
            text.append("")
        elif number in starts and not starts.isdisjoint(range(previous + 1, number)):
            text.append(f"{margin_of(line)}...")
        text.append(line if brief else f"{number:>4} | {line}")
        previous = number
    return "\n".join(text)


def _by_worth(subject: Subject, piece: Slice) -> Iterator[Iterable[int]]:
    source, routine, entry = subject.source, piece.routine, piece.entry
    own = [statement for statement in source.statements if statement.lines.start in piece.lines]
    around = [*holders(source, own[0].node), routine.node, entry.node, entry.owner]
    yield [*piece.lines, *(line for node in around if node for line in _header(node))]
    yield _docstring(entry.node)
    if entry is not routine:
        yield entry.body
    for other in subject.routines:
        if entry.owner and other.owner is entry.owner and other.called_as == entry.owner.name:
            yield _whole(other)
    if entry.owner:
        yield from (s.lines for s in source.statements if _is_field(s.node, entry.owner))
        yield _docstring(entry.owner)
    names = set(mentioned([routine.node]))
    for statement in source.statements:
        is_constant = not statement.parent and isinstance(
            statement.node, ast.Assign | ast.AnnAssign
        )
        if (
            is_constant
            and names & set(statement.binds)
            and len(statement.lines) <= _LONGEST_CONSTANT
        ):
            yield statement.lines
    if ">>>" in (ast.get_docstring(source.tree) or ""):
        yield _docstring(source.tree)
    for node in reversed(routine.node.body):
        if last_line(node) < piece.lines.start:
            yield range(node.lineno, last_line(node) + 1)
    yield from map(_whole, callees(routine, subject.routines))


def _is_field(node: ast.AST, owner: ast.ClassDef) -> bool:
    return isinstance(node, ast.Assign | ast.AnnAssign) and node in owner.body


def _header(node: ast.AST) -> range:
    body = getattr(node, "body", None)
    if not body or not isinstance(node, ast.stmt | ast.ExceptHandler):
        return range(0)
    return range(first_line(node), max(first_line(body[0]), node.lineno + 1))


def _whole(routine: Routine) -> list[int]:
    return [*_header(routine.node), *routine.body]


def _docstring(node: ast.Module | Function | ast.ClassDef) -> range:
    if ast.get_docstring(node) is None:
        return range(0)
    return range(node.body[0].lineno, last_line(node.body[0]) + 1)


def _prose(subject: Subject) -> set[int]:
    """Comments, empty lines, and all of a docstring but its opening and first examples."""
    source = subject.source
    numbers = range(1, last_line(source.tree.body[-1]) + 1)
    hidden = {number for number in numbers if source.line(number).strip()[:1] in ("", "#")}
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Module | Definition) and (lines := _docstring(node)):
            examples, in_example = 0, False
            summary = takewhile(lambda n: source.line(n).strip()[:3] not in ("", ">>>"), lines[:3])
            for number in lines[len(list(summary)) : -1]:
                text = source.line(number).strip()
                starts = text.startswith(">>>")
                in_example = examples < _EXAMPLE_LINES if starts else in_example and bool(text)
                examples += in_example
                if not in_example:
                    hidden.add(number)
    return hidden
