"""What `kb remove` took out of a source that stays, and that mining therefore passes over."""

import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from stepsmith.kb.store import Manifest
from stepsmith.records import Pair, Shape

if TYPE_CHECKING:
    from stepsmith.kb.mining import Mined


def readmitted(manifest: Manifest, named: Collection[Path]) -> Manifest:
    """Naming a path takes back its removal."""
    return replace(manifest, excluded=tuple(e for e in manifest.excluded if e.path not in named))


def files_to_mine(manifest: Manifest, paths: Iterable[Path]) -> list[Path]:
    """Each of these files, and the Python files in these folders that were not removed."""
    from stepsmith.kb.symbols import python_files

    is_excluded = _excluder(manifest)
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        else:
            files += (file for file in python_files(path) if not is_excluded(file, path))
    return files


def _excluder(manifest: Manifest) -> Callable[[Path, Path], bool]:
    """Of the exclusions and sources above a file, and the folder being read, the nearest counts."""
    verdicts = dict.fromkeys([*manifest.framework, *(s.path for s in manifest.sources)], False)
    holes = {entry.path: True for entry in manifest.excluded if not entry.step}
    verdicts |= holes

    def is_excluded(file: Path, folder: Path) -> bool:
        places = (place for place in (file, *file.parents) if place in verdicts or place == folder)
        return bool(holes) and verdicts.get(next(places, folder), False)

    return is_excluded


def admitted(manifest: Manifest, mined: "Mined") -> tuple[list[Pair], list[Shape]]:
    """Without the steps that were removed, or the shapes of the tests that this leaves empty."""
    if not manifest.excluded:
        return mined.pairs, mined.shapes
    steps = {(entry.path, plain(entry.step)) for entry in manifest.excluded if entry.step}
    is_excluded = _excluder(manifest)

    def stays(pair: Pair) -> bool:
        file = Path(os.path.normpath(Path(pair.root, pair.file)))
        # The framework is mined whole, and the tests file by file.
        is_hole = pair.origin == "framework" and is_excluded(file, Path(pair.root))
        return not is_hole and (file, plain(pair.step)) not in steps

    pairs = list(filter(stays, mined.pairs))
    tests = {(pair.root, pair.file, pair.test) for pair in pairs}
    return pairs, [shape for shape in mined.shapes if (shape.root, shape.file, shape.test) in tests]


def is_in(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def covers(folder: Path, path: Path, holes: Iterable[Path]) -> bool:
    """Whether mining a folder reaches a path."""
    inner = (hole for hole in holes if hole.is_relative_to(folder))
    return path.is_relative_to(folder) and not is_in(path, inner)


def plain(step: str) -> str:
    return " ".join(step.casefold().split())
