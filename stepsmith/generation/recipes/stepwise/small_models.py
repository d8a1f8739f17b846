"""How far a small model's reply counts.

Much of what such a model writes passes every static check and does the wrong thing. The
probability that it gave its own reply tells most of that apart.
"""

from collections.abc import Sequence

from rapidfuzz.distance import LCSseq

from stepsmith.generation.planning.outline import Draft
from stepsmith.generation.recipes.stepwise.replies import Written
from stepsmith.generation.reuse.ranking.candidates import Candidate

_LIKELY_ENOUGH_TO_RESOLVE = 0.3
_LIKELY_ENOUGH_TO_SHOW = 0.05
_WEIGHT_OF_ITS_VOTE = 0.3
_CANDIDATES_VOTED_ON = 10


def unsure(written: Written) -> list[str]:
    is_sure = (written.likelihood or 0) >= _LIKELY_ENOUGH_TO_RESOLVE
    return [] if is_sure else ["the small model was not sure of its code"]


def is_the_better_draft(written: Written, known: Draft, calibrated: bool) -> bool:
    """Without calibration there is nothing to weigh the reply against, so known code stays."""
    least = max(_LIKELY_ENOUGH_TO_SHOW, known.confidence)
    return calibrated and not written.problems and (written.likelihood or 0) > least


def backed_by(code: str, ranked: Sequence[Candidate]) -> Candidate:
    """The best known code, once a reply that is too poor to use has had its say."""
    return max(
        ranked[:_CANDIDATES_VOTED_ON],
        key=lambda c: c.merit + _WEIGHT_OF_ITS_VOTE * LCSseq.normalized_similarity(c.code, code),
    )
