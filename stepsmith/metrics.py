"""The four measures of how close a piece of code is to its reference. Each runs from 0 to 1."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import LCSseq, Levenshtein

from stepsmith.pycode import normalise


class Scores(NamedTuple):
    ast: float
    lcs: float
    edit: float
    char_bleu: float


METRICS = Scores._fields
TITLES = dict(zip(METRICS, ("AST match", "LCS", "Edit similarity", "Char-BLEU"), strict=True))
ZERO = Scores(0.0, 0.0, 0.0, 0.0)


@lru_cache(maxsize=65536)
def score(prediction: str, reference: str) -> Scores:
    """Each side is compared without its comments and layout, or as it is if it does not parse."""
    if reference and not prediction:
        return ZERO
    ours, theirs = normalise(prediction), normalise(reference)
    if ours == theirs:
        return Scores(1.0, 1.0, 1.0, 1.0)
    return Scores(
        0.0,
        LCSseq.normalized_similarity(ours, theirs),
        Levenshtein.normalized_similarity(ours, theirs),
        _char_bleu(ours, theirs),
    )


def best_scores(candidates: Iterable[str], reference: str) -> Scores:
    """For each metric, the most that any of the candidates reaches."""
    scored = (score(candidate, reference) for candidate in candidates)
    return Scores(*map(max, zip(ZERO, *scored, strict=True)))


def _char_bleu(ours: str, theirs: str) -> float:
    """sacrebleu's sentence score with `tokenize="char"`. Counting here lets texts be reused."""
    from sacrebleu.metrics.bleu import BLEU

    found, wanted = _grams(ours), _grams(theirs)
    bleu = BLEU.compute_bleu(
        correct=[len(a & b) for a, b in zip(found, wanted, strict=True)],
        total=[len(grams) for grams in found],
        sys_len=len(found[0]),
        ref_len=len(wanted[0]),
        smooth_method="exp",
        effective_order=True,
    )
    return min(1.0, bleu.score / 100)  # Its rounding can exceed 100.


@lru_cache(maxsize=256)
def _grams(text: str) -> list[set[str]]:
    """The n-grams of each order. A repeat is numbered, so that an intersection clips counts."""
    text = "".join(text.split())
    orders = []
    for order in range(1, 5):
        counts = Counter(text[start : start + order] for start in range(len(text) - order + 1))
        repeats = (f"{gram}{n}" for gram, count in counts.items() for n in range(1, count))
        orders.append({*counts, *repeats})
    return orders
