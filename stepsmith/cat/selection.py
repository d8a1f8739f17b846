"""Choosing, within a budget, the candidates that together cover the most categories."""

from collections.abc import Sequence
from dataclasses import dataclass

SECONDS = 4.0


@dataclass(frozen=True)
class Selection:
    chosen: tuple[int, ...]
    """Places in the list of candidates; whichever adds most comes first."""
    covered: frozenset[str]
    optimal: bool
    """Whether it is proven that no choice within the budget covers more."""


def greedy(candidates: Sequence[frozenset[str]], budget: int) -> Selection:
    """The paper's set cover. A tie goes to the earlier candidate."""
    chosen: list[int] = []
    covered: frozenset[str] = frozenset()
    while len(chosen) < budget:
        gains = [len(labels - covered) for labels in candidates]
        if not any(gains):
            break
        chosen.append(gains.index(max(gains)))
        covered |= candidates[chosen[-1]]
    return Selection(tuple(chosen), covered, all(labels <= covered for labels in candidates))


def exact(
    candidates: Sequence[frozenset[str]], budget: int, *, seconds: float = SECONDS
) -> Selection:
    """The most categories, with the fewest candidates. Out of time, the best that is known."""
    fallback = greedy(candidates, budget)
    if sum(len(candidates[place]) for place in fallback.chosen[:1]) == len(fallback.covered):
        return Selection(fallback.chosen, fallback.covered, optimal=True)
    places = _undominated(candidates)
    solution, proven = _solve([candidates[place] for place in places], budget, seconds)
    picked = [places[index] for index in solution]
    ordered = greedy([candidates[place] for place in picked], budget)
    if (len(ordered.covered), -len(ordered.chosen)) > (
        len(fallback.covered),
        -len(fallback.chosen),
    ):
        chosen, covered = tuple(picked[index] for index in ordered.chosen), ordered.covered
    else:
        chosen, covered = fallback.chosen, fallback.covered
    return Selection(chosen, covered, proven or all(labels <= covered for labels in candidates))


def _undominated(candidates: Sequence[frozenset[str]]) -> list[int]:
    """Leaves out each candidate whose categories another has too."""
    holders: dict[str, set[int]] = {}
    kept = []
    for place in sorted(range(len(candidates)), key=lambda place: -len(candidates[place])):
        labels = candidates[place]
        if labels and not set.intersection(*(holders.setdefault(name, set()) for name in labels)):
            kept.append(place)
            for name in labels:
                holders[name].add(place)
    return sorted(kept)


def _solve(
    candidates: Sequence[frozenset[str]], budget: int, seconds: float
) -> tuple[list[int], bool]:
    """One 0/1 variable a candidate, then one a category, which is at most its holders' sum."""
    import numpy as np
    from scipy import optimize, sparse

    rows = {name: row for row, name in enumerate(sorted(frozenset().union(*candidates)))}
    count = len(candidates)
    cells = sorted((rows[name], n) for n, labels in enumerate(candidates) for name in labels)
    holds = sparse.csr_array((np.ones(len(cells)), tuple(zip(*cells, strict=True))))
    is_candidate = np.arange(count + len(rows)) < count
    result = optimize.milp(
        # One more category outweighs every candidate that could be saved.
        np.where(is_candidate, 1.0, -(min(budget, count) + 1.0)),
        constraints=[
            optimize.LinearConstraint(sparse.hstack([-holds, sparse.identity(len(rows))]), ub=0),
            optimize.LinearConstraint(is_candidate.astype(float), ub=budget),
        ],
        integrality=np.ones(len(is_candidate)),
        bounds=optimize.Bounds(0, 1),
        options={"time_limit": seconds, "mip_rel_gap": 0, "presolve": False},
    )
    if result.x is None:
        return [], False
    return np.flatnonzero(result.x[:count] > 0.5).tolist(), result.status == 0
