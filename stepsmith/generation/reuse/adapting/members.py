"""Which member of an enum some words name: "write-through" is `WRITE_THROUGH` or `WT`."""

import re
from functools import lru_cache

from stepsmith.codebase.sites import Site, sites_of
from stepsmith.generation.reuse.adapting.alignment import Run


def is_named(member: str, run: Run) -> bool:
    return not _spellings_of_member(member).isdisjoint(_spelled(run))


def attributes_named(code: str, run: Run) -> list[Site]:
    by_spelling = _attributes(code)
    return [site for spelling in _spelled(run) for site in by_spelling.get(spelling, ())]


@lru_cache(maxsize=16384)
def _attributes(code: str) -> dict[str, list[Site]]:
    found: dict[str, list[Site]] = {}
    for site in sites_of(code):
        if site.kind == "attribute":
            for spelling in _spellings_of_member(str(site.value).rpartition(".")[2]):
                found.setdefault(spelling, []).append(site)
    return found


def _spelled(run: Run) -> tuple[str, ...]:
    """How some words may be spelled as an enum's member: in full, or by their initials."""
    return _in_full_and_initials(" ".join([term.text for term in run]))


@lru_cache(maxsize=16384)
def _in_full_and_initials(text: str) -> tuple[str, ...]:
    words = re.findall(r"[^\W_]+", text)
    initials = ["".join(word[0] for word in words).upper()] if len(words) > 1 else []
    return ("".join(words).lower(), *initials)


def _spellings_of_member(member: str) -> set[str]:
    return {member.replace("_", "").lower(), *([member] if member.isupper() else [])}
