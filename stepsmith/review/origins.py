"""Where each example stands now. Pairs are stored without line numbers, so these are looked up."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from stepsmith.kb import KnowledgeBase
from stepsmith.kb.mining import MarkedStep, steps_of
from stepsmith.kb.symbols.paths import text_or_nothing
from stepsmith.records import Pair


@dataclass(frozen=True)
class Origin:
    path: Path | None = None
    line: int | None = None


class Origins:
    def __init__(self, kb: KnowledgeBase) -> None:
        self.kb = kb
        self._text = cache(text_or_nothing)
        self._steps = cache(self._steps_in)

    def of(self, pair: Pair) -> Origin:
        path = Path(pair.root, pair.file)
        if pair.root and self._text(path):
            same = (step for step in self._steps(path) if step.text == pair.step)
            step = min(
                same,
                key=lambda s: (s.test != pair.test, abs(s.position - pair.position)),
                default=None,
            )
            name = pair.test.rpartition(".")[2]
            line = (
                self._line_with(path, pair.step, f"def {name}(") if not step else step.marker_line
            )
            return Origin(path, line)
        if source := self._pair_files.get(id(pair)):
            escaped = (json.dumps(pair.step)[1:-1], json.dumps(pair.step, ensure_ascii=False)[1:-1])
            is_text = source.suffix.lower() not in (".xlsx", ".xls")
            texts = (pair.step, *escaped, pair.step.replace('"', '""'))
            return Origin(source, self._line_with(source, *texts) if is_text else None)
        return Origin(path if pair.root else None)

    @cached_property
    def _pair_files(self) -> dict[int, Path]:
        return {id(pair): file for pair, file in self.kb.imported()}

    def _steps_in(self, path: Path) -> list[MarkedStep]:
        try:
            return steps_of(self._text(path), self.kb.markers)
        except (SyntaxError, RecursionError):
            return []

    def _line_with(self, path: Path, *texts: str) -> int | None:
        content = self._text(path)
        found = next((place for text in texts if (place := content.find(text)) >= 0), None)
        return None if found is None else content.count("\n", 0, found) + 1
