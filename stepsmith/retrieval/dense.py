"""Exact cosine search, with results that do not depend on k or on how queries are batched."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.retrieval.models import Vectors

Scores = NDArray[np.float64]
Ids = NDArray[np.int64]

_DECIMALS = 6
# More than the error of a float32 inner product of unit vectors, and than the rounding.
_SLACK = 1e-5
_SPARE_CANDIDATES = 8
# FAISS gives each query one thread, and takes longer to import than a few queries take to answer.
_FEWEST_FOR_FAISS = 64


def cosines(vectors: Vectors, query: Vectors) -> Scores:
    """Computed in double precision and rounded, so that equal vectors always tie."""
    exact = np.einsum("ij,j->i", vectors, query, dtype=np.float64)
    return np.asarray(exact.round(_DECIMALS).clip(-1, 1))


class DenseIndex:
    """A FAISS index over unit vectors."""

    def __init__(self, vectors: Vectors) -> None:
        self.vectors = np.ascontiguousarray(vectors, dtype=np.float32)

    def search(self, queries: Vectors, k: int) -> tuple[Scores, Ids]:
        """Cosines and row numbers, one line for each query: best first, then lowest row first.

        A line has k entries, or fewer where the index has fewer rows.
        """
        queries = np.ascontiguousarray(np.atleast_2d(queries), dtype=np.float32)
        total = len(self.vectors)
        k = max(0, min(k, total))
        scores = np.empty((len(queries), k), dtype=np.float64)
        ids = np.empty((len(queries), k), dtype=np.int64)
        pending = list(range(len(queries))) if k else []
        depth = k + _SPARE_CANDIDATES
        while pending:
            rough, found = self._nearest(queries[pending], min(depth, total))
            tied = []
            for line, estimates, candidates in zip(pending, rough, found, strict=True):
                close = estimates >= estimates[k - 1] - _SLACK
                # FAISS cuts a tie anywhere, so look deeper until all of it is in sight.
                if close[-1] and depth < total:
                    tied.append(line)
                    continue
                rows = candidates[close]
                exact = cosines(self.vectors[rows], queries[line])
                best = np.lexsort((rows, -exact))[:k]
                scores[line], ids[line] = exact[best], rows[best]
            pending, depth = tied, depth * 8
        return scores, ids

    def _nearest(self, queries: Vectors, depth: int) -> tuple[NDArray[Any], NDArray[Any]]:
        # On macOS, FAISS and torch each bring an OpenMP runtime, and the two crash together.
        if len(queries) < _FEWEST_FOR_FAISS or sys.platform == "darwin":
            chunks = np.split(queries, range(_FEWEST_FOR_FAISS, len(queries), _FEWEST_FOR_FAISS))
            found = (self._nearest_in_numpy(chunk, depth) for chunk in chunks)
            products, rows = map(np.concatenate, zip(*found, strict=True))
            return products, rows
        import faiss

        # The search of a flat index, without its second copy of the vectors.
        products, rows = faiss.knn(queries, self.vectors, depth, faiss.METRIC_INNER_PRODUCT)
        return products, rows

    def _nearest_in_numpy(self, queries: Vectors, depth: int) -> tuple[NDArray[Any], NDArray[Any]]:
        products = queries @ self.vectors.T
        rows = np.argpartition(-products, depth - 1, axis=1)[:, :depth]
        products = np.take_along_axis(products, rows, axis=1)
        order = np.argsort(-products, axis=1)
        return np.take_along_axis(products, order, axis=1), np.take_along_axis(rows, order, axis=1)
