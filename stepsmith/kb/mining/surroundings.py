"""What a test needs outside its own file: data beside it, and an entry in a runner's list."""

import ast
import fnmatch
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from stepsmith import pycode
from stepsmith.files import relative_path
from stepsmith.kb.mining.labels import label_of
from stepsmith.kb.symbols.paths import folders_above, text_or_nothing

_HOLE = re.compile(r"\{[^{}]*\}|%[sd]")
_MODULE_NAME = re.compile(r"""["'](\w+(?:\.\w+)+)["':]""")


class DataFiles:
    """Finds the files and folders beside a test that strings in its code name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._named: dict[str, list[str]] = {}

    def named_by(self, codes: Iterable[str]) -> tuple[str, ...]:
        found: set[str] = set()
        for code in codes if self._candidates else ():
            if code not in self._named:
                self._named[code] = self._match(_file_patterns(code))
            found.update(self._named[code])
        return tuple(sorted(p for p in found if p.rpartition("/")[0] not in found))

    def _match(self, patterns: set[str]) -> list[str]:
        return [
            path
            for path in self._candidates
            if any(
                fnmatch.fnmatchcase(path, pattern)
                or ("." in pattern and fnmatch.fnmatchcase(path.rpartition("/")[2], pattern))
                for pattern in patterns
            )
        ]

    @cached_property
    def _candidates(self) -> list[str]:
        paths = []
        for entry in _entries(self.folder):
            inside = [path.name for path in _entries(entry)]
            if not any(name.endswith(".py") for name in (entry.name, *inside)):
                paths += [entry.name, *(f"{entry.name}/{name}" for name in inside)]
        return paths


def _file_patterns(code: str) -> set[str]:
    patterns = set()
    for node in pycode.walk(code):
        if isinstance(node, ast.Constant | ast.JoinedStr) and (label := label_of(node)):
            # A hole at the start stands for the test's folder, or for one inside it.
            pattern = re.sub(r"^(?:\*?/|\./)+", "", _HOLE.sub("*", label.text))
            if re.fullmatch(r"[\w*./-]+", pattern) and re.search(r"\w", pattern):
                patterns.add(pattern if "." in pattern else pattern.replace("*", "[0-9]"))
    return patterns


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__pycache__")))
    except OSError:
        return []


class Registry:
    """Finds the file that hands a module to a runner, in the module's folder or above it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._mentions: dict[Path, dict[str, tuple[Path, str]]] = {}

    def entry(self, path: Path) -> str:
        dotted = "." + ".".join(path.with_suffix("").parts)
        for folder in list(folders_above(path))[:5]:
            for name, (file, line) in self._mentions_in(folder).items():
                if file != path and dotted.endswith(f".{name}"):
                    return f"{relative_path(file, self.root)}: {line}"
        return ""

    def _mentions_in(self, folder: Path) -> dict[str, tuple[Path, str]]:
        if folder not in self._mentions:
            found: dict[str, tuple[Path, str]] = {}
            for file in (path for path in _entries(folder) if path.suffix == ".py"):
                text = text_or_nothing(file)
                for match in _MODULE_NAME.finditer(text):
                    start = text.rfind("\n", 0, match.start()) + 1
                    line = text[start : start + 200].partition("\n")[0].strip()
                    found.setdefault(match[1], (file, line))
            self._mentions[folder] = found
        return self._mentions[folder]
