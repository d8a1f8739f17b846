"""Choosing the pairs that a smaller knowledge base keeps."""

import logging
import random
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.kb.base import KnowledgeBase
from stepsmith.records import Pair
from stepsmith.retrieval import Vectors

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pool:
    """The distinct pairs. A method returns places in it, the ones it wants most first."""

    pairs: list[Pair]
    vectors: Vectors
    copies: NDArray[np.float64]


def select(kb: KnowledgeBase, size: int, method: str, seed: int = 0) -> list[Pair]:
    """Exactly `size` pairs, in their stored order. None repeats another while any is left."""
    check_method(method)
    check_size(size, len(kb))
    groups: dict[tuple[str, str], list[int]] = {}
    for place, pair in enumerate(kb.pairs):
        groups.setdefault((pair.step, pycode.normalise(pair.code)), []).append(place)
    firsts = [places[0] for places in groups.values()]
    if size >= len(firsts):
        repeats = [place for places in groups.values() for place in places[1:]]
        kept = firsts + random.Random(seed).sample(repeats, size - len(firsts))
        if size > len(firsts):
            log.warning("only %d pairs are distinct, so the other kept ones repeat.", len(firsts))
    else:
        copies = np.array([len(places) for places in groups.values()], dtype=np.float64)
        pool = Pool([kb.pairs[place] for place in firsts], kb.vectors[firsts], copies)
        wanted = dict.fromkeys(METHODS[method](pool, size, seed))
        if len(wanted) < size:
            wanted |= dict.fromkeys(_at_random(pool, size, seed))
        kept = [firsts[place] for place in list(wanted)[:size]]
    return [kb.pairs[place] for place in sorted(kept)]


def check_size(size: int, available: int) -> None:
    if not 1 <= size <= available:
        raise InputError(
            f"the size is {size:,}, and there are {available:,} pairs to choose from. "
            f"Give a size from 1 to {available:,}."
        )


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}. Use one of: {', '.join(METHODS)}.")


def _at_random(pool: Pool, size: int, seed: int) -> Iterable[int]:
    """As if drawing from all the pairs, copies included, and passing over the repeats."""
    order = np.repeat(np.arange(len(pool.pairs)), pool.copies.astype(np.intp)).tolist()
    random.Random(seed).shuffle(order)
    return dict.fromkeys(order)


def _by_kmeans(pool: Pool, size: int, seed: int) -> Iterable[int]:
    """The pair nearest to each centre; of a step with several codes, the commonest."""
    steps: dict[str, list[int]] = {}
    for place in np.argsort(-pool.copies, kind="stable").tolist():
        steps.setdefault(pool.pairs[place].step, []).append(place)
    best = [places[0] for places in steps.values()]
    weights = [pool.copies[places].sum() for places in steps.values()]
    return [best[row] for row in representatives(pool.vectors[best], weights, size, seed)[0]]


def representatives(
    vectors: Vectors, weights: Sequence[float], count: int, seed: int
) -> tuple[list[int], NDArray[np.intp]]:
    """The row nearest to the centre of each k-means cluster, and each row's place in that list."""
    if count >= len(vectors):
        return list(range(len(vectors))), np.arange(len(vectors))
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        # Steps that differ only in case have one vector, which may leave clusters empty.
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = KMeans(count, n_init=1, random_state=seed % 2**32)
        # Given single precision, it converts every row again for each centre that it seeds.
        fitted.fit(vectors.astype(np.float64), sample_weight=weights)
    distances = np.linalg.norm(vectors - fitted.cluster_centers_[fitted.labels_], axis=1).round(5)
    order = np.lexsort((-np.asarray(weights), distances))
    labels, firsts = np.unique(fitted.labels_[order], return_index=True)
    return order[firsts].tolist(), np.searchsorted(labels, fitted.labels_)


METHODS: dict[str, Callable[[Pool, int, int], Iterable[int]]] = {
    "kmeans": _by_kmeans,
    "random": _at_random,
}
