"""Whether an assertion compares with a number in the way that its step says."""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

from stepsmith import pycode
from stepsmith.checks.problems import Problem
from stepsmith.checks.vacuity import condition_of

_ABOVE = r"above|over|(?:greater|more|higher|larger|longer) than|exceeds?"
_BELOW = r"below|under|(?:less|fewer|lower|smaller|shorter) than"
_NOT = r"(?:no|not|never) (?:be |go |goes )?"
_AT_OR = r"(?:at|equal to) or "
_OR_EQUAL = r" or equal(?: to|s)?"
# The first that fits decides, so "not above" comes before "above".
_PHRASES = {
    ">=": rf"at least|>=|≥|{_NOT}(?:{_BELOW})|(?:{_ABOVE}){_OR_EQUAL}|{_AT_OR}(?:{_ABOVE})",
    "<=": rf"at most|<=|≤|{_NOT}(?:{_ABOVE})|(?:{_BELOW}){_OR_EQUAL}|{_AT_OR}(?:{_BELOW})",
    ">": rf"{_ABOVE}|>",
    "<": rf"{_BELOW}|<",
    "==": r"exactly|equals?(?: to)?|is",
}
_NUMBER = re.compile(r"(?<![\w.,-])-?\d{1,15}(?:\.\d+)?(?![\d,.]*\d)")
_NEGATION = re.compile(r"\b(no|not|never|none|nothing|cannot|unless|without)\b|n['’]t")
# "The speed is above 5 m/s." is a claim. "Alarms sound when it is above 5" is not one on the speed.
_BEFORE_A_CLAIM = re.compile(r"(?<!that )(?<!which )\b(is|are|be|stays?|remains?|reads?) $")
_AFTER_A_CLAIM = re.compile(r" ?[^\s,.;]*\s*($|[.;]|,? and\b)")
_CONDITION = re.compile(r"\b(if|when\w*|while|until|once|after|before|where|or|within|reject\w*)\b")

_SIGNS = {ast.Gt: ">", ast.GtE: ">=", ast.Lt: "<", ast.LtE: "<=", ast.Eq: "=="}
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">=", "==": "=="}
_NEGATED = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}


def bound_problems(text: str, tree: ast.Module) -> Iterator[Problem]:
    """Such as `speed >= 100` or `speed < 100`, where the step says "above 100"."""
    text = " ".join(text.lower().split())
    numbers = list(_NUMBER.finditer(text))
    asserted = [found for node in ast.walk(tree) for found in _bounds(condition_of(node))]
    for number in numbers:
        value = float(number[0])
        used = [(sign, test) for sign, bound, test in asserted if bound == value]
        if not used or sum(float(other[0]) == value for other in numbers) > 1:
            continue
        before, after = text[: number.start()], text[number.end() :]
        found = ((s, re.search(rf"(?<!\w)(?:{p}) ?$", before)) for s, p in _PHRASES.items())
        said, phrase = next(((sign, match) for sign, match in found if match), ("", None))
        if not phrase or _NEGATION.search(lead := before[: phrase.start()]):
            continue
        if re.match(r" ?\S* ?or ", after) or any(sign in (said, "==") for sign, _ in used):
            continue
        sign, test = used[0]
        is_stricter = said == f"{sign}="
        is_claim = _BEFORE_A_CLAIM.search(lead) and _AFTER_A_CLAIM.match(after)
        is_certain = bool(is_claim) and not is_stricter and not _CONDITION.search(text)
        how = "is the reverse of" if sign[0] == _MIRRORED[said][0] != said[0] else "differs from"
        message = f'`{ast.unparse(test)}` {how} what the step says, "{phrase[0]}{number[0]}"'
        yield Problem("bound", message, blocking=is_certain)


def _bounds(test: ast.expr | None, holds: bool = True) -> Iterator[tuple[str, float, ast.expr]]:
    """Each comparison with a number that a condition demands, as `value SIGN number`."""
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            yield from _bounds(inner, not holds)
        case ast.BoolOp(ast.And(), parts) if holds:
            for part in parts:
                yield from _bounds(part)
        case ast.Compare(first, operators, rest) if holds or len(operators) == 1:
            for operator, (left, right) in zip(operators, pairwise([first, *rest]), strict=True):
                sign = _SIGNS.get(type(operator), "")
                sign = sign if holds else _NEGATED.get(sign, "")
                for side, facing in ((right, sign), (left, _MIRRORED.get(sign, ""))):
                    bound = pycode.literal_value(side)
                    if sign and isinstance(bound, int | float) and not isinstance(bound, bool):
                        yield facing, bound, test
