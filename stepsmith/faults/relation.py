"""A sparse yes-or-no matrix, stored by rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Indices = NDArray[np.int32]


@dataclass(frozen=True)
class Relation:
    cells: sparse.csr_array

    @staticmethod
    def of_pairs(rows: Indices, columns: Indices, height: int, width: int) -> "Relation":
        marks = np.ones(len(rows), bool)
        return Relation(sparse.csr_array((marks, (rows, columns)), shape=(height, width)))

    @staticmethod
    def of_rows(rows: Sequence[Sequence[int]], width: int) -> "Relation":
        columns = np.concatenate([np.empty(0, np.int32), *(np.asarray(r, np.int32) for r in rows)])
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        marks = np.ones(len(columns), bool)
        return Relation(sparse.csr_array((marks, columns, starts), shape=(len(rows), width)))

    @staticmethod
    def side_by_side(parts: Sequence["Relation"]) -> "Relation":
        if len(parts) == 1:
            return parts[0]
        return Relation(sparse.hstack([part.cells for part in parts], format="csr"))

    @property
    def width(self) -> int:
        return int(self.cells.shape[1])

    def sizes(self) -> Indices:
        sizes: Indices = np.diff(self.cells.indptr)
        return sizes

    def row(self, index: int) -> Indices:
        found: Indices = self.cells.indices[self.cells.indptr[index] : self.cells.indptr[index + 1]]
        return found

    def rows(self, indices: Indices) -> Indices:
        """Their columns, one row after another."""
        starts = self.cells.indptr[indices]
        sizes = self.cells.indptr[indices + 1] - starts
        before = np.cumsum(sizes) - sizes
        found: Indices = self.cells.indices[
            np.repeat(starts - before, sizes) + np.arange(sizes.sum())
        ]
        return found

    def transposed(self) -> "Relation":
        return Relation(self.cells.T.tocsr())

    def with_rows(self, indices: Sequence[int]) -> "Relation":
        """In that order; -1 gives an empty row."""
        if list(indices) == list(range(self.cells.shape[0])):
            return self
        padded = sparse.vstack([self.cells, sparse.csr_array((1, self.width), dtype=bool)], "csr")
        return Relation(padded[np.asarray(indices, np.int32)])

    def with_columns(self, kept: NDArray[np.bool_]) -> "Relation":
        return self if kept.all() else Relation(self.cells[:, np.flatnonzero(kept)])
