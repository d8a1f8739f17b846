import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith.retrieval import (
    DenseIndex,
    LexicalIndex,
    Searcher,
    fuse_ranks,
    open_embedder,
    tokenize,
)

POINTS = np.random.default_rng(0).normal(size=(6, 384)).astype(np.float32)
POINTS /= np.linalg.norm(POINTS, axis=1, keepdims=True)


@given(rows=st.lists(st.integers(0, 5), max_size=120), k=st.integers(0, 130))
def test_ties_go_to_the_lowest_row_whatever_k(rows, k):
    queries = np.tile(POINTS, (4, 1))
    scores, ids = DenseIndex(POINTS[rows]).search(queries, k)
    for query, found, cosines in zip(queries, ids, scores, strict=True):
        exact = POINTS @ query
        expected = sorted(range(len(rows)), key=lambda row: -exact[rows[row]])[:k]
        assert found.tolist() == expected
        assert cosines == pytest.approx([exact[rows[row]] for row in expected], abs=1e-5)


def test_macos_gets_the_same_results_without_faiss(monkeypatch):
    index = DenseIndex(np.tile(POINTS, (20, 1)))
    expected = index.search(POINTS, 25)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setitem(sys.modules, "faiss", None)
    np.testing.assert_array_equal(index.search(POINTS, 25), expected)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("start_cache(CacheMode.WT)", "start cache cache mode wt"),
        ("HTTPServer has two IPs", "http server has two ips"),
        ("It isn’t on, and can't be", "it is not on and can not be"),
        ("Ping 10.0.0.1 at -5 or 2.5V on eth-1.", "ping 10.0.0.1 at -5 or 2.5 v on eth 1"),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


def test_bm25_scores_every_text():
    index = LexicalIndex(["the pump is on", "the pump is not on", "", "valve 7"])
    scores = index.scores("pump not on")
    assert scores[1] > scores[0] > scores[2] == scores[3] == 0
    assert index.scores("unheard of").tolist() == [0, 0, 0, 0]
    assert LexicalIndex(["", "!"]).scores("a").tolist() == [0, 0]
    assert LexicalIndex([]).scores("a").tolist() == []


def test_fusion_favours_what_both_rankings_hold():
    assert fuse_ranks([[1, 2, 3], [4, 3, 5]]) == [3, 1, 4, 2, 5]


@pytest.mark.parametrize("method", ["dense", "bm25", "hybrid"])
def test_every_method_reports_the_cosine(method):
    embedder = open_embedder()
    texts = ["Stop the pump", "Open the valve", "Stop the pump", "Open the hatch"]
    searcher = Searcher(texts, embedder)
    [hits] = searcher.search(["stop the main pump"], 4, method=method)
    cosines = embedder.embed(texts) @ embedder.embed(["stop the main pump"])[0]
    assert [place for place, _ in hits[:2]] == [0, 2]
    assert [score for _, score in hits] == pytest.approx([cosines[p] for p, _ in hits], abs=1e-5)
    assert searcher.search(["stop the main pump"], 4, 0.7, method) == [hits[:2]]


def test_a_threshold_of_zero_keeps_negative_cosines():
    searcher = Searcher(["Verify the BGP routes", "Delete the branch"], open_embedder())
    [hits] = searcher.search(["my grandmother's apple pie smells lovely"], 5)
    assert len(hits) == 2
    assert hits[-1][1] < 0


def test_a_demoted_text_ranks_below_fair_matches_and_above_unrelated_ones():
    texts = ["Open the valve", "Delete the branch", "Open the inlet valve slowly"]
    searcher = Searcher(texts, open_embedder(), demoted=[True, False, False])
    [hits] = searcher.search(["Open the valve"], 3)
    assert [place for place, _ in hits] == [2, 0, 1]
    assert hits[1][1] == 1


def test_a_threshold_still_fills_k_from_demoted_texts():
    texts = ["Open the valve", "Open the inlet valve slowly"]
    searcher = Searcher(texts, open_embedder(), demoted=[True, False])
    assert searcher.search(["Open the valve"], 1, 0.99) == [[(0, 1.0)]]
