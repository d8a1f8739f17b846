"""The text of the team's files, as evidence that something odd is in fact their custom."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from stepsmith.kb import KnowledgeBase
from stepsmith.kb.symbols import python_files
from stepsmith.kb.symbols.paths import absolute, text_or_nothing

_HAS_LEDGER = re.compile(r"(?m)^# ?stepsmith: ?\{")
# The characters that are searched on each side of a word. One occurrence serves its neighbours,
# so a match is sure to be found only within half of this.
_AROUND = 600


def top_level_imports(source: str) -> set[str]:
    return set(re.findall(r"(?m)^(?:from|import) (\w+)", source))


class TeamCode:
    """Nothing is read until a check needs it."""

    def __init__(self, kb: KnowledgeBase, hidden: Collection[Path]) -> None:
        self._kb = kb
        self.hidden = frozenset(map(absolute, hidden))

    @cached_property
    def tests(self) -> dict[Path, str]:
        """The files of the suite. Generated ones are left out: they could excuse each other."""
        texts = self._read(self._kb.test_files())
        return {path: text for path, text in texts.items() if not _HAS_LEDGER.search(text)}

    @cached_property
    def sources(self) -> dict[Path, str]:
        """The suite, the framework and the program."""
        named = (*self._kb.framework, *self._kb.program)
        return self._read([file for root in named for file in python_files(root)]) | self.tests

    @cached_property
    def members(self) -> frozenset[str]:
        """Each name that the sources define as a function, or use after a dot."""
        pattern = re.compile(r"(?:\.|def )(\w+)")
        return frozenset().union(*map(pattern.findall, self.sources.values()))

    @cached_property
    def imported(self) -> frozenset[str]:
        return frozenset().union(*map(top_level_imports, self.sources.values()))

    def _read(self, files: list[Path]) -> dict[Path, str]:
        visible = (file for file in map(absolute, files) if file not in self.hidden)
        return {file: text_or_nothing(file) for file in visible}

    def tests_with(self, word: str, pattern: str, besides: Path) -> Iterator[Path]:
        """The files of the suite in which a pattern matches. `word` is a part of every match."""
        for path, text in self.tests.items():
            if path != besides and _matches(text, word, pattern):
                yield path

    def sources_with(self, word: str, pattern: str) -> Iterator[str]:
        return (t for t in self.sources.values() if _matches(t, word, pattern))


def _matches(text: str, word: str, pattern: str) -> bool:
    """Only the lines around the word are searched, since a pattern is far slower than `find`."""
    at = text.find(word)
    while at >= 0:
        start = text.rfind("\n", 0, max(0, at - _AROUND)) + 1
        end = text.find("\n", at + _AROUND) + 1 or len(text)
        if re.compile(pattern).search(text, start, end):
            return True
        at = text.find(word, max(at + 1, end - _AROUND // 2))
    return False
