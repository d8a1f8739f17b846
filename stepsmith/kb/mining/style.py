"""A suite's habits, learned from a glance at its text.

The survey covers the whole suite even when one file is mined, so that a file's pairs do not
depend on what is mined with it. That is why it uses patterns and does not parse.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from stepsmith.kb.mining.markers import Markers
from stepsmith.kb.symbols.paths import folders_above, is_file

_TEST = re.compile(r"\n([ \t]*+)(?:async +)?def test")
_COMMENT = re.compile(r"\n[ \t]+#")
_CALL_LINE = re.compile(r"(?:await )?[\w.]+\(.*\)")
_CHECK = re.compile(r"(?i)[\w. ]*(?:assert|verify|check|expect|should)")

# A suite "has markers" when at least this share of its test files do.
_MARKED_SHARE = 0.05
# Comments are a habit when this many tests, and this share of them, have some.
_COMMENTED_TESTS = 3
_COMMENTED_SHARE = 0.1
# A footer ends this many tests, and this share of those whose last step is open-ended.
_FOOTER_TESTS = 3
_FOOTER_SHARE = 0.3


@dataclass(frozen=True, slots=True)
class Style:
    has_markers: bool = False
    has_comments: bool = False
    """Whether enough tests have comments for any one of them to be taken as a step."""
    footer: frozenset[str] = frozenset()
    """One-line statements that close a test, whatever its last step is."""


def suite_folder(root: Path) -> Path:
    """The top of the suite that `root` is, or is a part of."""
    tops = (
        folder
        for folder in reversed(list(folders_above(root / "conftest.py")))
        if is_file(folder / "conftest.py") or is_file(folder / "pytest.ini")
    )
    return next(tops, root)


def learn_style(sources: Iterable[str], markers: Markers) -> Style:
    marked = 0
    by_calls: list[str] = []
    unmarked: list[str] = []
    for text in sources:
        source = f"\n{text}"
        if markers.block_line.search(source):
            marked += 1
        elif markers.call_line.search(source):
            marked += 1
            by_calls.append(source)
        elif _TEST.search(source):
            unmarked.append(source)
    if marked and marked >= _MARKED_SHARE * (marked + len(unmarked)):
        return Style(has_markers=True, footer=_footer(by_calls, markers.call_line))
    commented = [bool(_COMMENT.search(test)) for source in unmarked for test in _tests(source)]
    is_habit = sum(commented) >= max(_COMMENTED_TESTS, _COMMENTED_SHARE * len(commented))
    return Style(has_comments=is_habit, footer=_footer(unmarked, _COMMENT))


def _footer(sources: list[str], marker: re.Pattern[str]) -> frozenset[str]:
    """Calls that end many tests, after unrelated last steps, and are rare anywhere else."""
    endings: list[tuple[str, list[str]]] = []
    anywhere: Counter[str] = Counter()
    for test in (test for source in sources for test in _tests(source)):
        if starts := [match.start() for match in marker.finditer(test)]:
            anywhere.update(_code_lines(test))
            heading, _, rest = test[starts[-1] + 1 :].partition("\n")
            if heading.endswith("("):
                extra, _, rest = rest.partition("\n")
                heading += extra
            # The first line is the step's own, however many tests end with it.
            endings.append((heading.strip(), _code_lines(rest)[1:]))
    footer: set[str] = set()
    while True:
        after: defaultdict[str, list[str]] = defaultdict(list)
        for heading, lines in endings:
            if last := next((line for line in reversed(lines) if line not in footer), None):
                after[last].append(heading)
        found = {
            line
            for line, headings in after.items()
            if len(headings) >= max(_FOOTER_TESTS, _FOOTER_SHARE * len(endings), anywhere[line] / 2)
            and len(set(headings)) > len(headings) / 4 + 1
            and _CALL_LINE.fullmatch(line)
            and not _CHECK.match(line)
        }
        if not found:
            return frozenset(footer)
        footer |= found


def _code_lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.split("\n")) if line and line[0] != "#"]


def _tests(source: str) -> Iterator[str]:
    for match in _TEST.finditer(source):
        following = re.compile(rf"\n[ \t]{{0,{len(match[1])}}}(?:(?:async|def|class|if) |@|\w+ =)")
        end = following.search(source, match.end())
        yield source[match.start() : end.start() if end else None]
