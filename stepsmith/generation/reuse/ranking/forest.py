"""Boosted trees as plain arrays: stored without pickle, and scored without scikit-learn.

Scoring follows QuickScorer (Lucchese and others, 2015): each split that sends a row to the right
rules out the leaves on its left, and the row ends in the first leaf that is not ruled out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.generation.reuse.ranking.candidates import Scores

MOST_LEAVES = 31

Leaves = NDArray[np.uint32]


@dataclass(frozen=True)
class Forest:
    """The mean of some fitted ensembles. The first four arrays have an entry for each split."""

    tree: NDArray[np.intp]
    feature: NDArray[np.intp]
    threshold: NDArray[np.float64]
    on_its_left: Leaves
    """A bit for each leaf of its tree."""
    values: NDArray[np.float64]
    """Trees by leaves."""
    base: NDArray[np.float64]

    @classmethod
    def of(cls, ensembles: Sequence[Any]) -> "Forest":
        """From scikit-learn's histogram boosting, which has no public view of its trees."""
        trees = [stage[0].nodes for ensemble in ensembles for stage in ensemble._predictors]
        values = np.zeros((len(trees), MOST_LEAVES))
        splits = []
        for number, nodes in enumerate(trees):
            is_leaf = nodes["is_leaf"].astype(bool)
            values[number, : is_leaf.sum()] = nodes["value"][is_leaf] / len(ensembles)
            # The nodes stand in depth-first order, so the leaves under one are neighbours.
            first_leaf = np.cumsum(is_leaf) - is_leaf
            inner = nodes[~is_leaf]
            left = (1 << first_leaf[inner["right"]]) - (1 << first_leaf[inner["left"]])
            owner, feature = np.full(len(inner), number), inner["feature_idx"].astype(np.intp)
            splits.append((owner, feature, inner["num_threshold"], left.astype(np.uint32)))
        tree, feature, threshold, on_its_left = map(np.concatenate, zip(*splits, strict=True))
        base = np.array(np.mean([ensemble._baseline_prediction for ensemble in ensembles]))
        return cls(tree, feature, threshold, on_its_left, values, base)

    @cached_property
    def _tables(self) -> list[tuple[int, NDArray[np.float64], Leaves]]:
        """For each feature: its thresholds, and each tree's leaves that passing n of them bars."""
        tables = []
        for feature in np.unique(self.feature).tolist():
            own = self.feature == feature
            thresholds, ranks = np.unique(self.threshold[own], return_inverse=True)
            barred = np.zeros((len(thresholds) + 1, len(self.values)), np.uint32)
            np.bitwise_or.at(barred, (ranks + 1, self.tree[own]), self.on_its_left[own])
            tables.append((feature, thresholds, np.bitwise_or.accumulate(barred)))
        return tables

    def predict(self, rows: Scores) -> NDArray[np.float64]:
        """A regression's value, or a classification's log-odds."""
        columns = rows.T.astype(np.float64, order="C")
        barred = np.zeros((len(rows), len(self.values)), np.uint32)
        for feature, thresholds, table in self._tables:
            barred |= table.take(thresholds.searchsorted(columns[feature]), axis=0)
        # The lowest bit that is not set, as a float, has the leaf's number in its exponent.
        leaves = ((~barred & (barred + 1)).astype(np.float32).view(np.int32) >> 23) - 127
        leaves += np.arange(0, self.values.size, MOST_LEAVES, dtype=np.int32)
        return np.asarray(self.base + self.values.take(leaves).sum(axis=1))
