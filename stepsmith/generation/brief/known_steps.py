"""The team's own code for steps that read like a procedure's."""

from collections.abc import Sequence
from functools import cached_property

from stepsmith.codebase.quotation import tokens_in
from stepsmith.codebase.word_index import WordIndex, stems
from stepsmith.records import Pair

# The share of their words that two steps must have in common for one to say much about the other.
_ALIKE = 0.5
_CANDIDATES = 8


class KnownSteps:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.pairs = [pair for pair in pairs if pair.innermost]

    @cached_property
    def _index(self) -> WordIndex:
        return WordIndex(pair.step for pair in self.pairs)

    def best_for(self, text: str) -> tuple[Pair, float] | None:
        """With how alike the two are. Of equally near pairs, one that a person accepted wins."""
        words, scores = set(stems(text)), self._index.scores(text)
        found = []
        for place in (-scores).argsort(kind="stable")[:_CANDIDATES]:
            theirs = set(stems(self.pairs[place].step))
            found.append((self.pairs[place], len(words & theirs) / max(1, len(words | theirs))))
        best = max(found, key=lambda each: (each[1], each[0].origin == "learned"), default=None)
        return best if best and best[1] >= _ALIKE else None

    def choose(self, texts: Sequence[str], budget: float) -> dict[int, Pair]:
        """The pairs that fit, by the place of their step. The nearest are taken first."""
        found = {place: best for place, text in enumerate(texts) if (best := self.best_for(text))}
        chosen: dict[int, Pair] = {}
        for place in sorted(found, key=lambda place: -found[place][1]):
            pair = found[place][0]
            cost = 0 if pair in chosen.values() else tokens_in(f"{pair.step}\n{pair.code}")
            if cost <= budget:
                chosen[place], budget = pair, budget - cost
        return dict(sorted(chosen.items()))
