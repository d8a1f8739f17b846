"""Top-k search over texts: by meaning, by words, or by both."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Literal, get_args

import numpy as np

from stepsmith.errors import InputError
from stepsmith.records import Progress, no_progress
from stepsmith.retrieval.dense import DenseIndex, cosines
from stepsmith.retrieval.embedder import NO_EMBEDDER, CachedEmbedder
from stepsmith.retrieval.lexical import LexicalIndex
from stepsmith.retrieval.models import Vectors

Method = Literal["dense", "bm25", "hybrid"]
# Rows of distinct texts with their scores, best first.
Scored = Iterable[tuple[int, float]]

# A demoted text ranks as if it were half as similar: below every fair match, above unrelated ones.
_DEMOTED_WEIGHT = 0.5
# The constant of reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009).
_FUSION_OFFSET = 60
_FUSION_DEPTH = 200


def fuse_ranks(rankings: Iterable[Iterable[int]]) -> list[int]:
    """Merge rankings by reciprocal rank. Ties keep the order in which they were first met."""
    totals: dict[int, float] = {}
    for ranking in rankings:
        for rank, item in enumerate(ranking, 1):
            totals[item] = totals.get(item, 0.0) + 1 / (_FUSION_OFFSET + rank)
    return sorted(totals, key=lambda item: -totals[item])


class Searcher:
    """Indexes each distinct text once, since suites repeat some steps thousands of times."""

    def __init__(
        self,
        texts: Sequence[str],
        embedder: CachedEmbedder,
        *,
        demoted: Sequence[bool] = (),
        progress: Progress = no_progress,
    ) -> None:
        groups: dict[tuple[bool, str], list[int]] = {}
        for place, key in enumerate(zip(demoted or [False] * len(texts), texts, strict=True)):
            groups.setdefault(key, []).append(place)
        keys = sorted(groups, key=lambda key: key[0])
        self._embedder = embedder
        self._texts = [text for _, text in keys]
        self._places = [groups[key] for key in keys]
        self._first_demoted = sum(not is_demoted for is_demoted, _ in keys)
        self._distinct = embedder.embed(self._texts, progress=progress)

    @cached_property
    def vectors(self) -> Vectors:
        """Row i belongs to text i."""
        rows = np.empty(sum(map(len, self._places)), dtype=np.int64)
        for row, places in enumerate(self._places):
            rows[places] = row
        return self._distinct[rows]

    @cached_property
    def _lexical(self) -> LexicalIndex:
        return LexicalIndex(self._texts)

    def search(
        self, queries: Sequence[str], k: int, threshold: float = 0.0, method: Method = "dense"
    ) -> list[list[tuple[int, float]]]:
        """For each query the places of the best texts, with their cosines whatever the method.

        With no embedder every method is BM25, and a score is a share of what the query itself gets.
        """
        if method not in get_args(Method):
            raise InputError(f"the method is {method!r}; it must be dense, bm25 or hybrid.")
        if k < 0:
            raise InputError(f"k is {k}; it cannot be negative.")
        if not queries:
            return []
        ranked: Iterator[Scored]
        if self._embedder.in_use == NO_EMBEDDER:
            ranked = (self._by_words_alone(query, max(k, _FUSION_DEPTH)) for query in queries)
        else:
            ranked = self._with_cosines(queries, k, method)
        results = []
        for scored in ranked:
            hits = (
                (place, score)
                for row, score in scored
                if threshold == 0 or score >= threshold
                for place in self._places[row]
            )
            results.append(list(islice(hits, k)))
        return results

    def _with_cosines(self, queries: Sequence[str], k: int, method: Method) -> Iterator[Scored]:
        vectors = self._embedder.embed(queries, store=False)
        # A threshold drops some of the ranked texts, and those behind them move up.
        depth = k if method == "dense" else max(k, _FUSION_DEPTH)
        dense = self._by_meaning(vectors, depth) if method != "bm25" else []
        for line, (query, vector) in enumerate(zip(queries, vectors, strict=True)):
            if method == "dense":
                rows = dense[line]
            elif method == "bm25":
                rows = self._by_words(query, depth)
            else:
                rows = fuse_ranks([dense[line], self._by_words(query, depth)])
            yield zip(rows, cosines(self._distinct[rows], vector).tolist(), strict=True)

    def _by_words_alone(self, query: str, depth: int) -> Scored:
        if not (rows := self._by_words(query, depth)):
            return ()
        shares = self._lexical.scores(query)[rows] / self._lexical.own_score(query)
        return zip(rows, shares.astype(float).round(5).clip(max=1).tolist(), strict=True)

    def _by_meaning(self, queries: Vectors, depth: int) -> list[list[int]]:
        """The best rows of each tier, merged."""
        split = self._first_demoted
        scores, rows = DenseIndex(self._distinct[:split]).search(queries, depth)
        low_scores, low_rows = DenseIndex(self._distinct[split:]).search(queries, depth)
        scores = np.hstack([scores, np.minimum(low_scores, low_scores * _DEMOTED_WEIGHT)])
        rows = np.hstack([rows, low_rows + split])
        order = np.argsort(-scores, axis=1, kind="stable")
        ranked: list[list[int]] = np.take_along_axis(rows, order, axis=1).tolist()
        return ranked

    def _by_words(self, query: str, depth: int) -> list[int]:
        scores = self._lexical.scores(query)
        scores[self._first_demoted :] *= _DEMOTED_WEIGHT
        rows = np.flatnonzero(scores)
        if len(rows) > depth:
            rows = rows[scores[rows] >= np.partition(scores[rows], -depth)[-depth]]
        ranked: list[int] = rows[np.argsort(-scores[rows], kind="stable")[:depth]].tolist()
        return ranked
