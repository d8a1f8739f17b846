"""The knowledge base laid out for ranking: each pair beside its neighbours in its test."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from stepsmith.codebase.scope import roles
from stepsmith.codebase.sites import sites_of
from stepsmith.english import wording
from stepsmith.generation.planning.outline import tests_of, title_of
from stepsmith.kb import KnowledgeBase
from stepsmith.records import Pair, Progress, no_progress
from stepsmith.retrieval import LexicalIndex, Vectors

Indices = NDArray[np.intp]

# A suite's naming habits show well within this many steps.
_MOST_PARSED = 8000
_UNSEEN_RARITY = 5.0


class Catalogue:
    def __init__(self, kb: KnowledgeBase, progress: Progress = no_progress) -> None:
        self.kb = kb
        self.tests = tests_of(kb.pairs)
        self.pairs = [pair for test in self.tests for pair in test]
        sizes = np.array([len(test) for test in self.tests], dtype=np.intp)
        self.test_starts = np.cumsum(sizes) - sizes
        self.test_of = np.repeat(np.arange(len(sizes)), sizes)
        self.texts, self.text_of = _distinct([pair.step for pair in self.pairs])
        self.file_of = _distinct([f"{pair.root}/{pair.file}" for pair in self.pairs])[1]
        self.vectors = kb.embedder.embed(self.texts, progress=progress)
        titles = [title_of(test[0]) or test[0].step for test in self.tests]
        self.title_vectors = kb.embedder.embed(titles, progress=progress)
        # One past the last text stands for "no such step".
        starts_test = np.diff(self.test_of, prepend=-1) != 0
        self.text_before = np.where(starts_test, len(self.texts), np.roll(self.text_of, 1))
        self.text_after = np.where(
            np.roll(starts_test, -1), len(self.texts), np.roll(self.text_of, -1)
        )
        self.is_framework = np.array([pair.origin == "framework" for pair in self.pairs], bool)
        self.roles_before = lru_cache(maxsize=16384)(self._roles_before)
        self.previous = lru_cache(maxsize=16384)(self._previous)
        self.words_for = lru_cache(maxsize=16384)(self._words_for)
        self.varies = lru_cache(maxsize=16384)(self._varies)

    def embed(self, texts: Sequence[str]) -> Vectors:
        return self.kb.embedder.embed(texts, store=False)

    @cached_property
    def index_of(self) -> dict[int, int]:
        """The place of each pair, by its identity."""
        return {id(pair): index for index, pair in enumerate(self.pairs)}

    @cached_property
    def lexical(self) -> LexicalIndex:
        return LexicalIndex(self.texts)

    @cached_property
    def by_wording(self) -> dict[tuple[str, ...], list[int]]:
        """The pairs whose steps have the same words, whatever their values."""
        found = defaultdict(list)
        for index, pair in enumerate(self.pairs):
            found[wording.read(pair.step).bag].append(index)
        return dict(found)

    def weight(self, stems: Iterable[str]) -> float:
        """The sum of their inverse document frequencies among the steps."""
        return math.fsum(map(self._rarity.get, stems, repeat(_UNSEEN_RARITY)))

    @cached_property
    def _rarity(self) -> dict[str, float]:
        counts = Counter(piece for text in self.texts for piece in wording.pieces(text))
        return {piece: math.log(1 + len(self.texts) / n) for piece, n in counts.items()}

    def _previous(self, index: int) -> Pair | None:
        """The step with code of its own that comes before a pair."""
        start = self.test_starts[self.test_of[index]]
        earlier = (self.pairs[place] for place in range(index - 1, start - 1, -1))
        return next((pair for pair in earlier if pair.position != self.pairs[index].position), None)

    def _roles_before(self, index: int) -> dict[str, str]:
        """How each variable was made that a pair's own test had by then."""
        found: dict[str, str] = {}
        for need in self.pairs[index].needs:
            if need.kind == "setup":
                found |= roles(need.code)
        for pair in self.pairs[self.test_starts[self.test_of[index]] : index]:
            if pair.position != self.pairs[index].position:
                found |= roles(pair.code)
        return found

    def binds(self, name: str) -> bool:
        """Whether some step's code assigns to a name."""
        return any(name in pair.code and name in roles(pair.code) for pair in self.pairs)

    def usual_roles(self, name: str) -> Collection[str]:
        return self._roles_by_name.get(name, ())

    @cached_property
    def _roles_by_name(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for code in list(dict.fromkeys(pair.code for pair in self.pairs))[:_MOST_PARSED]:
            for name, role in roles(code).items():
                if role:
                    found[name].add(role)
        return dict(found)

    def _words_for(self, code: str) -> Collection[str]:
        """Every word that the team has used for this code, whatever its values."""
        return self._words_by_template.get(masked(code), ())

    @cached_property
    def _words_by_template(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        for pair in self.pairs:
            found[masked(pair.code)] |= wording.read(pair.step).words
        return dict(found)

    def _varies(self, code: str, text: str) -> bool:
        """Whether other pairs have this very code, but for another string in the place of one."""
        template = _template(code, text)
        head, tail = template.partition("\0")[0], template.rpartition("\0")[2]
        return any(
            _template(pair.code, str(site.value)) == template
            for pair in self.pairs
            if pair.code.startswith(head) and pair.code.endswith(tail)
            for site in sites_of(pair.code)
            if site.kind == "string" and site.value != text
        )


def masked(code: str) -> str:
    """The code without its strings, numbers and spaces."""
    return re.sub(r"\s", "", re.sub(r"""("[^"\n]*"|'[^'\n]*'|\b\d[\d.]*)""", "_", code))


def _template(code: str, text: str) -> str:
    return code.replace(f'"{text}"', "\0").replace(f"'{text}'", "\0")


def _distinct(items: list[str]) -> tuple[list[str], Indices]:
    places: dict[str, int] = {}
    numbered = [places.setdefault(item, len(places)) for item in items]
    return list(places), np.array(numbered, dtype=np.intp)
