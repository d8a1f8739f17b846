"""BM25 over the words inside identifiers, quick enough to build anew for a large program."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])|\d{3,}")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ied|ing|ions?|e[sd]?|y|(?<!s)s)$")
# BM25's usual constants: how soon repeating a word stops counting, and how much length costs.
_SATURATION, _LENGTH_COST = 1.2, 0.75
# A word that every step of a procedure has must not drown the others.
_MOST_REPEATS = 3
_GRAMMAR = frozenset(
    "a an and are as at be been but by can do does for from given has have if in into is it its "
    "of on or our self should so that the their them then there these they this to was we were "
    "when which will with".split()
)


@lru_cache(maxsize=65536)
def _stem(word: str) -> str:
    word = word.lower()
    return "" if word in _GRAMMAR else _ENDING.sub("", word)


def stems(text: str) -> list[str]:
    """`listDevices` and "the listed device" both give "list" and "devic"."""
    return [stem for word in _WORD.findall(text) if (stem := _stem(word))]


class _Numbers(dict[str, int]):
    """The number of each word's stem, given out as the words turn up."""

    def __init__(self) -> None:
        self.of_stem: dict[str, int] = {"": 0}

    def __missing__(self, word: str) -> int:
        self[word] = self.of_stem.setdefault(_stem(word), len(self.of_stem))
        return self[word]


class WordIndex:
    def __init__(self, texts: Iterable[str]) -> None:
        numbers = _Numbers()
        words: list[int] = []
        ends = [0]
        for text in texts:
            words += map(numbers.__getitem__, _WORD.findall(text))
            ends.append(len(words))
        lengths = np.diff(ends)
        self._size = size = len(lengths)
        self._number_of = numbers.of_stem
        # One integer for each occurrence, so that sorting groups them by stem and then by text.
        keys = np.array(words, dtype=np.int64) * size + np.repeat(np.arange(size), lengths)
        keys, counts = np.unique(keys, return_counts=True)
        stem_of, self._text_of = np.divmod(keys, max(1, size))
        self._starts = np.searchsorted(stem_of, np.arange(len(self._number_of) + 1))
        holders = np.diff(self._starts)
        rarity = np.log1p((size - holders + 0.5) / (holders + 0.5))
        length = lengths[self._text_of] / (len(words) / size if words else 1)
        damping = _SATURATION * (1 - _LENGTH_COST + _LENGTH_COST * length)
        self._weights = rarity[stem_of] * counts / (counts + damping)

    def scores(self, query: str) -> NDArray[np.float64]:
        """The score of every text, in order; 0 for one that shares no word with the query."""
        scores = np.zeros(self._size)
        for stem, count in Counter(stems(query)).items():
            if number := self._number_of.get(stem):
                span = slice(self._starts[number], self._starts[number + 1])
                scores[self._text_of[span]] += self._weights[span] * min(count, _MOST_REPEATS)
        return scores
