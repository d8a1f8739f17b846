"""Setting pairs aside, so that nothing which is fitted or retrieved has seen their code."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.files import digest
from stepsmith.records import Pair

log = logging.getLogger(__name__)

SPLITS = ("file", "random")
FOLDS = 5
MAX_LINES = 20
_AT_RANDOM = 100
_FEWEST_FOR_A_HUNDRED = 150


@dataclass(frozen=True)
class Split:
    kind: str
    training: list[Pair]
    held_out: list[Pair]
    """The pairs to score. Others that would give their code away are in neither list."""
    hidden: frozenset[Path]
    """The files that hold held-out code."""


def fold_of(file: str) -> int:
    return int(hashlib.sha256(file.encode("utf-8", "surrogatepass")).hexdigest(), 16) % FOLDS


def is_scored(pair: Pair, max_lines: int = MAX_LINES) -> bool:
    """Lines are counted as the metrics see them, so that a formatter changes nothing.

    A `max_lines` of 0 admits any length.
    """
    if not pair.innermost or pair.origin == "framework":
        return False
    code = pycode.normalise(pair.code).strip()
    return bool(code) and (not max_lines or code.count("\n") < max_lines)


def shuffled(pairs: Iterable[Pair], seed: int) -> list[Pair]:
    """An order that rests on each pair alone, so a sample changes little as others come and go."""
    return sorted(pairs, key=lambda p: digest(seed, p.file, p.test, p.position, p.step, p.code))


def split_pairs(
    pairs: Sequence[Pair],
    kind: str = "file",
    *,
    seed: int = 0,
    fold: int = 0,
    at_least: int = 0,
    max_lines: int = MAX_LINES,
) -> Split:
    """By file, `fold` says which fifth is held out. At random, `at_least` may raise the number."""
    if kind not in SPLITS:
        raise InputError(f"there is no split {kind!r}. Use file or random.")
    if not any(is_scored(pair, max_lines) for pair in pairs):
        length = f" of at most {max_lines} lines" if max_lines else ""
        raise InputError(
            f"the split is empty: the knowledge base has no step{length} from a test or a pair "
            "file. Add some with `stepsmith kb add`."
        )
    if kind == "file" and any(pair.file and is_scored(pair, max_lines) for pair in pairs):
        return _by_file(pairs, fold, max_lines)
    if kind == "file":
        log.warning("the pairs name no files, so they are split at random, which flatters scores.")
    return _at_random(pairs, [pair for pair in pairs if is_scored(pair, max_lines)], seed, at_least)


def _by_file(pairs: Sequence[Pair], fold: int, max_lines: int) -> Split:
    def is_held(pair: Pair) -> bool:
        return bool(pair.file) and pair.origin != "framework" and fold_of(pair.file) == fold

    hidden = _paths(filter(is_held, pairs))
    training = [
        pair
        for pair in pairs
        if not is_held(pair) and not (pair.origin == "framework" and _paths([pair]) & hidden)
    ]
    held_out = [pair for pair in pairs if is_held(pair) and is_scored(pair, max_lines)]
    if not held_out or not training:
        count = len({pair.file for pair in pairs if pair.file and is_scored(pair, max_lines)})
        side = "all are" if held_out else "none is"
        raise InputError(
            f"the split by file is empty on one side: of {count} test file(s), {side} in the "
            "fifth that is held out. Use --split random, or add more test files."
        )
    return Split("file", training, held_out, hidden)


def _at_random(pairs: Sequence[Pair], scored: list[Pair], seed: int, at_least: int) -> Split:
    count = _AT_RANDOM if len(scored) >= _FEWEST_FOR_A_HUNDRED else max(1, len(scored) // FOLDS)
    if count < at_least < len(scored):
        count = at_least
    chosen = {id(pair) for pair in shuffled(scored, seed)[:count]}
    held_out = [pair for pair in scored if id(pair) in chosen]
    by_file = defaultdict(list)
    for pair in held_out:
        by_file[pair.root, pair.file].append(pair)
    training = [
        pair
        for pair in pairs
        if id(pair) not in chosen
        and not any(gives_away(pair, held) for held in by_file.get((pair.root, pair.file), ()))
    ]
    if not training:
        raise InputError(
            f"the split is empty on one side: holding out {count} of {len(pairs)} pair(s) leaves "
            "none to learn from. Add more with `stepsmith kb add`."
        )
    return Split("random", training, held_out, _paths(held_out))


def gives_away(pair: Pair, held: Pair) -> bool:
    """Whether a pair from the same file carries the very lines of a held-out one."""
    if not held.test:
        return False
    if pair.test == held.test and pair.innermost:
        return (pair.position, pair.code) == (held.position, held.code)
    if pair.test == held.test and _squeezed(held.code) in _squeezed(pair.code):
        return True
    # Steps may stand in a helper or a fixture, which other steps then need.
    definition = re.compile(rf"\bdef {re.escape(held.test.rpartition('.')[2])}\b")
    return any(definition.search(code) for code in (pair.code, *(n.code for n in pair.needs)))


def _squeezed(code: str) -> str:
    return "".join(code.split())


def _paths(pairs: Iterable[Pair]) -> frozenset[Path]:
    places = {(pair.root, pair.file) for pair in pairs if pair.root and pair.file}
    return frozenset(Path(*place) for place in places)
