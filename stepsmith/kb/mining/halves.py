"""Dividing a reviewed step into its action and its expected result, which recur apart."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace

from stepsmith import pycode
from stepsmith.english import wording
from stepsmith.marks import action_and_expected
from stepsmith.pycode import Definition, blocks_of, callee, first_line
from stepsmith.records import Need, Pair

_CHECKS = re.compile(r"(?i)(?:^|[._])(?:assert|verify|expect|should|check_|fail)")


def texts_of_halves(text: str) -> tuple[str, str]:
    """A step's action and its expected result, each worded as it is asked for when drafting."""
    action, expected = action_and_expected(text)
    return action.removesuffix("."), wording.as_verification(expected) if expected else ""


def halves(pair: Pair) -> list[Pair]:
    """A pair for each half, or the pair itself where its code does not divide plainly."""
    action, expected = texts_of_halves(pair.step)
    if not (expected and pair.innermost):
        return [pair]
    if not action:
        return [replace(pair, step=expected)]
    tree = pycode.parse(pair.code)
    body = tree.body if tree else []
    start = _start_of_check(body, action, action_and_expected(pair.step)[1])
    if not start or body[start - 1].end_lineno == body[start].lineno:
        return [pair]
    lines, cut = pair.code.split("\n"), first_line(body[start]) - 1
    while cut > (body[start - 1].end_lineno or 0) and lines[cut - 1].startswith("#"):
        cut -= 1
    acting, checking = "\n".join(lines[:cut]).rstrip(), "\n".join(lines[cut:])
    return [
        replace(pair, step=action, code=acting, needs=_needs(pair, acting)),
        replace(pair, step=expected, code=checking, needs=_needs(pair, checking)),
    ]


def _start_of_check(body: Sequence[ast.stmt], action: str, expected: str) -> int:
    """The place of the first statement that belongs to the expected result, or 0."""
    start = next((place for place, statement in enumerate(body) if _checks(statement)), 0)
    own = wording.pieces(action) - wording.pieces(expected)
    wanted = wording.pieces(expected) - wording.pieces(action)
    # A value that is read for the check goes with it, or a later test would check an old one.
    while start > 1 and isinstance(reading := body[start - 1], ast.Assign):
        words = wording.pieces(ast.unparse(reading))
        is_for_check = not _calls([reading]) or len(words & wanted) > len(words & own)
        if not (is_for_check and isinstance(reading.targets[0], ast.Name | ast.Tuple)):
            break
        start -= 1
    rest = body[start:]
    only_checks = all(_checks(s) or isinstance(s, ast.Assign) for s in rest)
    # In `with raises(Error): act()` and in `assert act()`, the check itself acts.
    acts = any(isinstance(s, ast.With | ast.AsyncWith | ast.Try) for s in rest)
    done = wording.pieces(" ".join(_calls(body[:start])))
    acts |= bool((wording.pieces(" ".join(_calls(rest))) & own) - done)
    return start if only_checks and not acts else 0


def _calls(statements: Sequence[ast.stmt]) -> list[str]:
    """The last name of each function that is called, apart from those that check."""
    nodes = (node for statement in statements for node in ast.walk(statement))
    names = (ast.unparse(n.func).rpartition(".")[2] for n in nodes if isinstance(n, ast.Call))
    return [name for name in names if not _CHECKS.search(name)]


def _checks(statement: ast.stmt) -> bool:
    if isinstance(statement, Definition):
        return False
    if isinstance(statement, ast.Assert | ast.Raise):
        return True
    if isinstance(statement, ast.Expr):
        calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
        return any(_CHECKS.search(callee(call)) for call in calls)
    return any(_checks(inner) for block in blocks_of(statement) for inner in block)


def _needs(pair: Pair, code: str) -> tuple[Need, ...]:
    """The pair's needs that this half reaches. What a need rests on stands before it."""
    words = set(re.findall(r"\w+", " ".join([code, *pair.enclosing])))
    kept: list[Need] = []
    for need in reversed(pair.needs):
        if need.name in words or need.kind == "mark":
            kept.insert(0, need)
            words.update(re.findall(r"\w+", need.code))
    return tuple(kept)
