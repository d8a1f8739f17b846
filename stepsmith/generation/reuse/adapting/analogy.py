"""Carrying a changed word into the code's own names: `turn_on_radio` for "turn off the radio".

This is a guess, so its result is a better draft and never a resolved step.
"""

import keyword
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from stepsmith.english import vocabulary as vocab
from stepsmith.generation.reuse.adapting.alignment import Change, Run

_LONGEST_RUN = 3
_STRUCTURAL = vocab.RELATIONS - {"on", "before", "after"} | vocab.NEGATIONS
_NAME = re.compile(r"[A-Za-z_]\w*")
_OWN_NAME = re.compile(r"""\w+(?= = )|(?<=["'])\w+(?=["'])""")


def by_analogy(code: str, changes: Sequence[Change], exists: Callable[[str], bool]) -> str:
    """`exists` says whether the framework or the test has a name. Returns "" if nothing fits."""
    lower, swaps = code.lower(), {}
    for change in changes:
        for old, new in _readings(change):
            if old in lower and old != new and len(old) > 1:
                swaps[old] = new
                break
    if not swaps:
        return ""
    if not (pattern := _any_part(*swaps)).search(code):
        return ""
    # Names that the code makes up itself: its variables, and words that are whole strings.
    own = set(_OWN_NAME.findall(code))

    def swapped(part: re.Match[str]) -> str:
        return _cased_like(part[0], swaps[part[0].lower()])

    def renamed(match: re.Match[str]) -> str:
        name = match.group()
        if (other := pattern.sub(swapped, name)) == name:
            return name
        is_usable = (name in own or exists(other)) and not keyword.iskeyword(other)
        return other if is_usable and not keyword.iskeyword(name) else name

    result = _NAME.sub(renamed, code)
    return result if result != code else ""


@lru_cache(maxsize=8192)
def _any_part(*words: str) -> re.Pattern[str]:
    either = "|".join(map(re.escape, words))
    return re.compile(rf"(?<![A-Za-z])(?ai:{either})(?=[sS]?(?![A-Za-z]))")


def _readings(change: Change) -> list[tuple[str, str]]:
    """The ways in which the words of a change may stand for each other, longest first."""
    old, new = (_words(run) for run in (change.old, change.new))
    if not old or not new:
        return []
    whole = [("_".join(old), "_".join(new))] if max(len(old), len(new)) <= _LONGEST_RUN else []
    return [*whole, (old[0], new[0]), (old[-1], new[-1])]


def _words(run: Run) -> list[str]:
    words = (term.text.lower().replace("-", "_") for term in run if term.kind == "word")
    return [w for w in words if w.isascii() and w.isidentifier() and w not in _STRUCTURAL]


def _cased_like(model: str, word: str) -> str:
    if model.isupper():
        return word.upper()
    return word.capitalize() if model[0].isupper() else word
