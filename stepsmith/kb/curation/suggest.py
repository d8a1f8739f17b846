"""Which steps of unconverted procedures are most worth writing by hand."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from stepsmith.kb.base import KnowledgeBase
from stepsmith.kb.curation.selection import representatives
from stepsmith.records import Progress, no_progress
from stepsmith.retrieval import DenseIndex, open_embedder

WELL_SERVED = 0.8


@dataclass(frozen=True)
class Wanted:
    step: str
    where: str


@dataclass(frozen=True)
class Suggestion:
    step: str
    where: str
    serves: int
    """How many badly served steps are in its cluster, itself included."""
    similar: list[str]
    """Their other wordings, the nearest first."""
    nearest: str
    """The known step that is most like it, or ""."""
    score: float
    """The cosine similarity of the two."""


def suggest(
    kb: KnowledgeBase | None,
    wanted: Sequence[Wanted],
    count: int,
    *,
    form_of: Callable[[str], Hashable] = str,
    threshold: float = WELL_SERVED,
    seed: int = 0,
    progress: Progress = no_progress,
) -> tuple[list[Suggestion], int]:
    """The best `count` to write, best first, and how many steps are badly served in all.

    Steps with one form, such as those that differ in their values alone, stand in for each other.
    """
    # A docstring of the framework shows a call, but not how the team uses it.
    known = list(dict.fromkeys(p.step for p in (kb.pairs if kb else ()) if p.origin != "framework"))
    served = set(map(form_of, known))
    by_form: dict[Hashable, list[Wanted]] = defaultdict(list)
    for each in wanted:
        if (form := form_of(text := " ".join(each.step.split()))) not in served:
            by_form[form].append(Wanted(text, each.where))
    if not (groups := list(by_form.values())):
        return [], 0
    texts = [group[0].step for group in groups]
    embedder = open_embedder(optional=True) if kb is None else kb.embedder
    vectors = embedder.embed(texts, store=False, progress=progress)
    scores, nearest = np.zeros(len(texts)), [""] * len(texts)
    if known:
        cosines, rows = DenseIndex(embedder.embed(known, progress=progress)).search(vectors, 1)
        scores, nearest = cosines[:, 0], [known[row] for row in rows[:, 0]]
    poor = np.flatnonzero((scores < threshold) | (not known))
    uses = np.array([len(groups[row]) for row in poor])
    lack = uses * (1.001 - scores[poor])
    centres, cluster_of = representatives(vectors[poor], lack.tolist(), count, seed)
    suggestions = []
    for cluster in np.argsort(-np.bincount(cluster_of, lack), kind="stable"):
        row, members = poor[centres[cluster]], poor[cluster_of == cluster]
        members = members[np.argsort(-(vectors[members] @ vectors[row]), kind="stable")]
        wordings = dict.fromkeys(each.step for member in members for each in groups[member])
        suggestions.append(
            Suggestion(
                step=texts[row],
                where=groups[row][0].where,
                serves=int(uses[cluster_of == cluster].sum()),
                similar=[step for step in wordings if step != texts[row]],
                nearest=nearest[row],
                score=float(scores[row]),
            )
        )
    return suggestions, int(uses.sum())
