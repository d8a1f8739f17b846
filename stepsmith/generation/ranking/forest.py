"""Boosted trees as plain arrays: stored without pickle, and scored without scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.generation.ranking.candidates import Scores


@dataclass(frozen=True)
class Forest:
    """The mean of some fitted ensembles. A leaf points to itself, so all rows walk in step."""

    roots: NDArray[np.intp]
    feature: NDArray[np.intp]
    threshold: NDArray[np.float64]
    children: NDArray[np.intp]
    """Left at 2n, right at 2n + 1."""
    value: NDArray[np.float64]
    base: NDArray[np.float64]
    depth: NDArray[np.intp]

    @classmethod
    def of(cls, ensembles: Sequence[Any]) -> "Forest":
        """From scikit-learn's histogram boosting, which has no public view of its trees."""
        trees = [stage[0].nodes for ensemble in ensembles for stage in ensemble._predictors]
        sizes = np.array([len(tree) for tree in trees])
        roots = np.cumsum(sizes) - sizes
        nodes = np.concatenate(trees)
        children = np.stack([nodes["left"], nodes["right"]], axis=1).astype(np.intp)
        children += np.repeat(roots, sizes)[:, None]
        leaves = np.flatnonzero(nodes["is_leaf"])
        children[leaves] = leaves[:, None]
        return cls(
            roots,
            nodes["feature_idx"].astype(np.intp),
            nodes["num_threshold"].copy(),
            children.ravel(),
            nodes["value"] / len(ensembles),
            np.array(np.mean([ensemble._baseline_prediction for ensemble in ensembles])),
            np.array(nodes["depth"].max(), np.intp),
        )

    def predict(self, rows: Scores) -> NDArray[np.float64]:
        """A regression's value, or a classification's log-odds."""
        nodes = np.tile(self.roots, (len(rows), 1))
        starts = np.arange(len(rows))[:, None] * rows.shape[1]
        flat = rows.ravel()
        for _ in range(int(self.depth)):
            goes_right = flat[starts + self.feature[nodes]] > self.threshold[nodes]
            nodes = self.children[2 * nodes + goes_right]
        return np.asarray(self.base + self.value[nodes].sum(axis=1))
