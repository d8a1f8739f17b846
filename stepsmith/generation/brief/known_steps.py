"""The team's own code for steps that read like a procedure's."""

from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest
from statistics import fmean

from rapidfuzz.distance import LCSseq

from stepsmith.codebase.quotation import tokens_in
from stepsmith.codebase.word_index import WordIndex, stems
from stepsmith.records import Pair

# The share of their words that two steps must have in common for one to say much about the other.
_ALIKE = 0.35
_CANDIDATES, _MOST_A_STEP = 16, 3
# How much it counts, beside the words, that the other like steps have much the same code.
_AGREEMENT = 0.4
# Only the beginnings of long steps are compared.
_COMPARED = 400


class KnownSteps:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.pairs = [pair for pair in pairs if pair.innermost]

    @cached_property
    def _index(self) -> WordIndex:
        return WordIndex(pair.step for pair in self.pairs)

    def nearest(self, text: str) -> list[Pair]:
        """Best first, each with other code. What a person accepted for these very words leads."""
        words, scores = set(stems(text)), self._index.scores(text)
        alike = []
        for place in (-scores).argsort(kind="stable")[:_CANDIDATES]:
            theirs = set(stems(self.pairs[place].step))
            if (likeness := len(words & theirs) / max(1, len(words | theirs))) >= _ALIKE:
                alike.append((self.pairs[place], likeness))
        codes = [pair.code[:_COMPARED] for pair, _ in alike]

        def merit(found: tuple[Pair, float]) -> tuple[bool, float]:
            pair, likeness = found
            agreement = fmean(LCSseq.normalized_similarity(pair.code[:_COMPARED], c) for c in codes)
            return pair.origin == "learned" and likeness == 1, likeness + _AGREEMENT * agreement

        distinct: dict[str, Pair] = {}
        for pair, _ in sorted(alike, key=merit, reverse=True):
            distinct.setdefault(pair.code, pair)
        return list(distinct.values())[:_MOST_A_STEP]

    def choose(self, texts: Sequence[str], budget: float) -> dict[int, list[Pair]]:
        """The pairs that fit, by the place of their step. All get one before any gets two."""
        chosen: dict[int, list[Pair]] = {}
        paid_for: set[Pair] = set()
        for row in zip_longest(*map(self.nearest, texts)):
            for place, pair in enumerate(row):
                if pair is None:
                    continue
                cost = 0 if pair in paid_for else tokens_in(f"{pair.step}\n{pair.code}")
                if cost <= budget:
                    chosen.setdefault(place, []).append(pair)
                    paid_for.add(pair)
                    budget -= cost
        return dict(sorted(chosen.items()))
