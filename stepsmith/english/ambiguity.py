"""Values in a step that can be read in more than one way, so that copying them may be wrong."""

import re
from collections.abc import Iterable, Iterator

from stepsmith.english.wording import FILE_NAME, PARAMETER, Term, read

_PLACEHOLDER = re.compile(
    r"<[^\W\d][\w .-]*>|\{\{.*\}\}|\$[A-Za-z_]\w*|%[A-Za-z_]\w+%|^\[[^\W\d][\w -]*\]$|^TB[DC]$"
)
_WILDCARD = re.compile(r"[*?]")
_REGULAR_EXPRESSION = re.compile(r"\*|\||\\[dws]|\[\w-\w|\.\+|^\^|\$$|\.\.\.|…")
# Without quotes, each of these may join several values: TODO/FIXME, a,b and 5-9.
_JOINERS = {"alternatives": r"^[^\W_]+(/[^\W_]+)+$", "a list": ",", "a range": r"^\d+-\d+$"}
# A count of things is whole, so its comma parts thousands. Before a unit it may be a decimal comma.
_UNIT = r"(?:[%°]|[pnuµmcdhkMG]?(?:[VAWJNCKFHlLgms]|Hz|Pa|Ω|[Oo]hms?|bar|Wh|Ah|B)\b|(?i:{})s?\b)"
_UNIT_WORDS = r"\w*(?:volt|amp|ampere|watt|lit(?:re|er)|met(?:re|er)|gram|second|degree)"
_COMMA_NUMBER = re.compile(
    rf"(?<![\w.,])(?:0\d*,\d{{3}}(?!\d)|\d{{1,3}},\d{{3}}(?= ?{_UNIT.format(_UNIT_WORDS)}))"
)


def ambiguities(
    text: str, values: Iterable[tuple[Term | None, Term]], known_text: str = ""
) -> Iterator[str]:
    """Why a step's values cannot simply be put into code.

    `values` gives each with the value of the known step that it replaces, if there is one. What
    the known step already has is settled, since its code shows how the team reads it.
    """
    step = read(text)
    numbers = [value.text for value in step.values if value.kind == "number"]
    for written in _COMMA_NUMBER.findall(text):
        if written not in known_text and any(written.replace(",", "") in n for n in numbers):
            yield f"the comma in {written} may be a decimal comma, or may part thousands"
    # A pattern that is taken literally matches nothing, and so passes a check for absence.
    checks_absence = step.verifies and step.negations > 0
    for old, new in values:
        if new.kind in ("text", "label") and (why := _doubt(old, new, checks_absence)):
            yield f'"{new.text}" may be {why}, and not meant to the letter'


def _doubt(old: Term | None, new: Term, checks_absence: bool) -> str:
    was, now = old.text if old else "", PARAMETER.sub("x", new.text)

    def is_new(pattern: str | re.Pattern[str]) -> bool:
        return bool(re.search(pattern, now)) and not re.search(pattern, was)

    if was == new.text:
        return ""
    if _PLACEHOLDER.search(now):
        return "a placeholder"
    is_file = FILE_NAME.fullmatch(was if old else _WILDCARD.sub("x", now))
    if is_new(_WILDCARD) and (new.kind == "label" or is_file):
        return "a pattern"
    if checks_absence and is_new(_REGULAR_EXPRESSION):
        return "a pattern"
    if new.kind == "label":
        return next((name for name, sign in _JOINERS.items() if is_new(sign)), "")
    return ""
