import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import sentence_bleu

from stepsmith.eval.statistics import auroc, calibration_error, intervals, units_of
from stepsmith.metrics import best_scores, score
from stepsmith.pycode import normalise


@pytest.mark.parametrize(
    ("prediction", "reference", "expected"),
    [
        ('f( "a" )  # why', "f('a')", (1, 1, 1, 1)),
        ("", "f(1)", (0, 0, 0, 0)),
        ("abc", "xyz", (0, 0, 0, 0)),
        # "ittn" is common; three edits; 4/6, 2/5 and 1/4 of the n-grams, and half a 4-gram of 3.
        (
            "kitten",
            "sitting",
            (0, 4 / 7, 4 / 7, math.exp(1 - 7 / 6) * (4 / 6 * 2 / 5 * 1 / 4 * 0.5 / 3) ** 0.25),
        ),
        # Every n-gram is right, so only the penalty for brevity counts.
        ("abcd", "abcdefgh", (0, 0.5, 0.5, math.exp(-1))),
        # Moving a letter costs the subsequence one, and editing two.
        ("abcde", "bcdea", (0, 4 / 5, 3 / 5, (1 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25)),
        # What does not parse is taken as it is, and char-BLEU has no 4-gram to count.
        ("f(1", "f(1)", (0, 3 / 4, 3 / 4, math.exp(1 - 4 / 3))),
    ],
)
def test_worked_examples(prediction, reference, expected):
    assert score(prediction, reference) == pytest.approx(expected)


@given(st.text("ab1(). \n\té", max_size=30), st.text("ab1(). \n\té", max_size=30))
def test_char_bleu_is_sacrebleus(prediction, reference):
    ours, theirs = normalise(prediction), normalise(reference)
    expected = sentence_bleu(ours, [theirs], tokenize="char").score / 100
    if ours != theirs:
        assert score(prediction, reference).char_bleu == pytest.approx(expected)
    assert all(0 <= value <= 1 for value in score(prediction, reference))


def test_best_scores_are_taken_metric_by_metric():
    assert best_scores(["abcde", "bcdxx"], "bcdea")[:3] == (0, 0.8, 0.6)
    assert best_scores([], "f()") == (0, 0, 0, 0)


def test_interval_of_a_coin_is_the_binomial_one():
    flips = np.array([[0.0], [1.0]] * 200)
    ((low, high),) = intervals(flips, units_of([("", "")] * 400))
    assert (low, high) == pytest.approx((0.5 - 0.049, 0.5 + 0.049), abs=0.006)


def test_steps_that_agree_within_a_file_count_as_one():
    places = [(f"file{n // 16}", "test") for n in range(400)]
    units = units_of(places)
    ((low, high),) = intervals([[n // 16 % 2] for n in range(400)], units)
    assert units.name == "files"
    assert high - low == pytest.approx(2 * 1.96 * 0.5 / 5, abs=0.05)
    assert units_of([("one", f"test{n // 4}") for n in range(80)]).name == "tests"
    assert units_of(places[:64]).name == "steps"


def test_repeats_that_disagree_widen_the_interval():
    repeats = [[[0.2]] * 30, [[0.8]] * 30]
    assert intervals(repeats, units_of([("", "")] * 30))[0] == pytest.approx([0.2, 0.8])


def test_confidence_measures():
    # Of the four pairings of a right with a wrong answer, three are in order and one is a tie.
    assert auroc([0.9, 0.5, 0.5, 0.1], [1, 1, 0, 0]) == 3.5 / 4
    assert auroc([0.9, 0.1], [1, 1]) is None
    # Two at 0.95 with one right are off by 0.45; two at 0.25 with none right, by 0.25.
    assert calibration_error([0.95, 0.95, 0.25, 0.25], [1, 0, 0, 0]) == pytest.approx(0.35)
