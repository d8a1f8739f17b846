"""Bootstrap intervals, and how well a confidence tells right from wrong."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 100
_FEWEST_GROUPS = 15
_BINS = 10
_Z_95 = 1.959964


@dataclass(frozen=True)
class Units:
    """What a bootstrap draws. The steps of one file rise and fall together, so files are best."""

    name: str
    of_step: NDArray[np.intp]


def units_of(places: Sequence[tuple[str, str]]) -> Units:
    """For steps at these (file, test) places: the largest unit of which there are enough."""
    files: list[Hashable] = [file or step for step, (file, _) in enumerate(places)]
    tests: list[Hashable] = [place if place[1] else step for step, place in enumerate(places)]
    for name, keys in (("files", files), ("tests", tests)):
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        if _FEWEST_GROUPS <= len(numbers) < len(places):
            return Units(name, np.array([numbers[key] for key in keys], dtype=np.intp))
    return Units("steps", np.arange(len(places)))


def intervals(values: ArrayLike, units: Units) -> Floats:
    """The 95% percentile interval of each column's mean, as rows of (low, high).

    `values` is steps by columns, or repeats by steps by columns; repeats are then drawn too.
    """
    repeats = np.array(values, dtype=np.float64, ndmin=3)
    sizes = np.bincount(units.of_step)
    sums = np.zeros((len(repeats), len(sizes), repeats.shape[2]))
    np.add.at(sums.swapaxes(0, 1), units.of_step, repeats.swapaxes(0, 1))
    generator = np.random.default_rng(0)

    def draw(count: int) -> Floats:
        drawn = generator.multinomial(count, np.full(count, 1 / count), _RESAMPLES_AT_ONCE)
        return drawn.astype(np.float64)

    means = []
    for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
        groups, rounds = draw(len(sizes)), draw(len(repeats)) / len(repeats)
        means.append(np.einsum("br,rbc->bc", rounds, groups @ sums) / (groups @ sizes)[:, None])
    return np.quantile(np.concatenate(means), (0.025, 0.975), axis=0).T


def wilson_interval(hits: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share. Unlike the bootstrap's, it has a width at 0 and at 1 too."""
    square = _Z_95**2
    middle = (hits + square / 2) / (total + square)
    reach = _Z_95 * (hits * (total - hits) / total + square / 4) ** 0.5 / (total + square)
    return max(0.0, middle - reach), min(1.0, middle + reach)


def auroc(confidences: ArrayLike, outcomes: ArrayLike) -> float | None:
    """The chance that a right answer is rated above a wrong one, a tie counting half."""
    rated, right = np.asarray(confidences), np.asarray(outcomes, dtype=bool)
    if right.all() or not right.any():
        return None
    wrong = np.sort(rated[~right])
    below = np.searchsorted(wrong, rated[right]) + np.searchsorted(wrong, rated[right], "right")
    return float(below.mean() / 2 / len(wrong))


def calibration_error(confidences: ArrayLike, outcomes: ArrayLike) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal width."""
    rated = np.asarray(confidences, dtype=np.float64)
    bins = (rated * _BINS).astype(np.intp).clip(0, _BINS - 1)
    return float(np.abs(np.bincount(bins, rated - np.asarray(outcomes))).sum() / len(rated))
