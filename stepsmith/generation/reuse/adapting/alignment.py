"""Lining up a new step with a known one, to see what changed between them."""

import re
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz.distance import Levenshtein

from stepsmith.english import vocabulary as vocab
from stepsmith.english.wording import FILE_NAME, VALUE, Term, Wording, read, wording_of

Run = tuple[Term, ...]


@dataclass(frozen=True, slots=True)
class Change:
    """What stood in the known step, and what stands there in the new one. Either may be empty."""

    old: Run
    new: Run

    def __str__(self) -> str:
        old, new = _quoted(self.old), _quoted(self.new)
        if old == new:
            was, now = _role(self.old), _role(self.new)
            if was != now:
                return f'the {now} "{new}" in place of the {was} "{old}"'
        if old and new:
            return f'"{new}" in place of "{old}"'
        return f'"{new}" added' if new else f'"{old}" left out'


def _role(run: Run) -> str:
    return "value" if any(term.key == VALUE for term in run) else "word"


def _quoted(run: Run) -> str:
    """A run lacks the small words, so a long one would read as broken English."""
    words = [term.text for term in run]
    return " ".join(words if len(words) <= 3 else (words[0], "...", words[-1]))


@dataclass(frozen=True, slots=True)
class Alignment:
    values: tuple[tuple[Term, Term], ...]
    """Each known value beside the new value in its place, changed or not."""
    changes: tuple[Change, ...]
    """Every other difference."""


@lru_cache(maxsize=32768)
def align(known_text: str, new_text: str) -> Alignment:
    known, new = read(known_text), read(new_text)
    if "file" in known.words or "file" in new.words:
        known, new = _beside_a_file(known, new), _beside_a_file(new, known)
    if _same_sentence(known, new):
        return Alignment(tuple(zip(known.values, new.values, strict=True)), ())
    values, changes = [], []
    old_run: list[Term] = []
    new_run: list[Term] = []
    for tag, start, end, new_start, new_end in Levenshtein.opcodes(known.keys, new.keys).as_list():
        old_terms, new_terms = known.terms[start:end], new.terms[new_start:new_end]
        if tag != "equal":
            old_run += old_terms
            new_run += new_terms
            continue
        if old_run or new_run:
            changes.append(Change(tuple(old_run), tuple(new_run)))
            old_run, new_run = [], []
        values += [pair for pair in zip(old_terms, new_terms, strict=True) if pair[0].key == VALUE]
    if old_run or new_run:
        changes.append(Change(tuple(old_run), tuple(new_run)))
    if len(values) < max(len(known.values), len(new.values)) or any(
        _looks(old) != _looks(other) and old.kind == other.kind for old, other in values
    ):
        values = _paired_by_looks(known, new, values)
    return Alignment(tuple(values), tuple(changes))


def _beside_a_file(said: Wording, other: Wording) -> Wording:
    """`file "VERSION"` is read as `"a.txt"` is, where that stands in its place."""
    places = [n for n, term in enumerate(said.terms) if term.key == VALUE]
    needless = {
        place - 1
        for place, counterpart in zip(places, other.values, strict=False)
        if place and said.keys[place - 1] == "file" and FILE_NAME.fullmatch(counterpart.text)
    }
    return (
        wording_of([t for n, t in enumerate(said.terms) if n not in needless]) if needless else said
    )


def _paired_by_looks(
    known: Wording, new: Wording, aligned: list[tuple[Term, Term]]
) -> list[tuple[Term, Term]]:
    """Another sentence may name its values in another order, but a file stays a file."""
    pairs: list[tuple[Term, Term]] = []
    for looks in dict.fromkeys(map(_looks, known.values)):
        old, other = (
            [*dict.fromkeys(v for v in side.values if _looks(v) == looks)] for side in (known, new)
        )
        if len(old) == len(other):
            pairs += zip(old, other, strict=True)
    placed = {term for pair in pairs for term in pair}
    rest = [pair for pair in aligned if placed.isdisjoint(pair)]
    return pairs + [(a, b) for a, b in rest if _looks(a) == _looks(b) or a.kind != "label"]


def _looks(value: Term) -> str:
    if value.kind == "number":
        return "number"
    if re.fullmatch(r"[\d.:a-f]+[.:][\d:a-f]*(/\d+)?", value.text):
        return "address"
    if FILE_NAME.fullmatch(value.text):
        return "file"
    return re.sub(r"\d+", "0", value.text.lower()) if value.kind == "label" else "other"


def _same_sentence(known: Wording, new: Wording) -> bool:
    if known.keys == new.keys:
        return True
    if len(known.keys) != len(new.keys) or known.words != new.words:
        return False
    if _mirrored(known.keys) == new.keys and len(known.values) < 2:
        return True
    # `branch "x"` is `the "x" branch`, but a value may not cross a verb or a preposition.
    keys = list(known.keys)
    for place in range(len(keys) - 1):
        here, there = keys[place : place + 2], list(new.keys[place : place + 2])
        if here != there and here == there[::-1] and VALUE in here and _is_noun(max(here)):
            keys[place : place + 2] = there
    return tuple(keys) == new.keys


def _mirrored(keys: tuple[str, ...]) -> tuple[str, ...]:
    """ "A is B" the other way round, where nothing else relates the two."""
    structure = [key for key in keys if key in vocab.RELATIONS or key in vocab.NEGATIONS]
    if keys[:1] != ("verify",) or structure != ["is"]:
        return keys
    middle = keys.index("is")
    return ("verify", *keys[middle + 1 :], "is", *keys[1:middle])


def _is_noun(key: str) -> bool:
    is_structural = key in vocab.RELATIONS or key in vocab.NEGATIONS
    return key.isalpha() and not is_structural and not key.endswith(("s", "ed"))
