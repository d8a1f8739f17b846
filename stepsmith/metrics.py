"""The four measures of how close a piece of code is to its reference. Each runs from 0 to 1."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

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
        # Rounding inside sacrebleu can exceed 100.
        min(1.0, _bleu().sentence_score(ours, [theirs]).score / 100),
    )


def best_scores(candidates: Iterable[str], reference: str) -> Scores:
    """For each metric, the most that any of the candidates reaches."""
    scored = (score(candidate, reference) for candidate in candidates)
    return Scores(*map(max, zip(ZERO, *scored, strict=True)))


@cache
def _bleu() -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(tokenize="char", effective_order=True)
