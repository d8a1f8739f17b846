"""The lines and branches of a module, counted as coverage.py counts them."""

from collections import Counter
from collections.abc import Iterable
from collections.abc import Set as AbstractSet
from pathlib import Path

import coverage
from coverage.python import PythonFileReporter

from stepsmith.errors import InputError

Goal = tuple[int, int]
"""A line and 0; or a branch, from a line to a line, which is negative for leaving the function."""

_SETTINGS_FILES = (".coveragerc", ".coveragerc.toml", "setup.cfg", "tox.ini", "pyproject.toml")
_EXCLUSIONS = ("report:exclude_lines", "report:partial_branches")


class Goals:
    def __init__(self, root: Path, file: str) -> None:
        self._reporter = reporter = PythonFileReporter(str(root / file), _with_exclusions(root))
        self._arcs = arcs = reporter.arcs()
        forks = {line for line, exits in reporter.exit_counts().items() if exits > 1}
        self.lines = frozenset((line, 0) for line in reporter.lines())
        excluded, waived = reporter.excluded_lines(), reporter.no_branch_lines()
        self.branches = frozenset(a for a in arcs if a[0] in forks and a[1] not in excluded)
        self.all = self.lines | self.branches
        self._waived = frozenset(branch for branch in self.branches if branch[0] in waived)
        exits = Counter(start for start, _ in arcs)
        self._only_exit = {start: end for start, end in arcs if exits[start] == 1}

    def reached(self, arcs: Iterable[tuple[int, int]]) -> frozenset[Goal]:
        traced = list(arcs)
        lines = self._reporter.translate_lines({line for arc in traced for line in arc if line > 0})
        jumps = self._reporter.translate_arcs(
            (start, self._only_exit.get(start, end) if start == end else end)
            for start, end in self._reporter.translate_arcs(traced)
        )
        return self._waived | (self.all & {*((line, 0) for line in lines), *jumps})

    def within(self, lines: range) -> frozenset[Goal]:
        return frozenset(goal for goal in self.all if goal[0] in lines)


def percent(reached: AbstractSet[object], possible: AbstractSet[object]) -> float:
    return 100 * len(reached & possible) / len(possible) if possible else 100.0


def _with_exclusions(root: Path) -> coverage.Coverage:
    """Takes only the exclusions from the project's settings, whose plugins would run code here."""
    plain = coverage.Coverage(data_file=None, config_file=False, branch=True)
    for name in _SETTINGS_FILES:
        path = root / name
        if path.is_file() and (name.startswith(".") or _has_section(path)):
            try:
                theirs = coverage.Coverage(data_file=None, config_file=str(path))
            except coverage.CoverageException as error:
                raise InputError(f"coverage.py cannot read the project's {name}: {error}") from None
            for option in _EXCLUSIONS:
                plain.set_option(option, theirs.get_option(option))
            break
    return plain


def _has_section(path: Path) -> bool:
    return any(mark in path.read_bytes() for mark in (b"[coverage:", b"[tool.coverage"))
