"""Gives the functions of an imported module the code of its changed file."""

from __future__ import annotations

import gc
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import AsyncGeneratorType, CodeType, CoroutineType, FunctionType, GeneratorType

_SUSPENDED = {GeneratorType: "gi_code", CoroutineType: "cr_code", AsyncGeneratorType: "ag_code"}


class Swapper:
    """Made once the tests are collected, and before any file is changed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._functions: dict[Path, list[FunctionType]] = {}
        self._suspended: set[CodeType] = set()
        by_name: dict[str, list[FunctionType]] = {}
        for thing in gc.get_objects():
            if type(thing) is FunctionType:
                by_name.setdefault(thing.__code__.co_filename, []).append(thing)
            elif type(thing) in _SUSPENDED:
                self._suspended.add(getattr(thing, _SUSPENDED[type(thing)]))
        for name, functions in by_name.items():
            path = Path(os.path.realpath(name))
            if path.is_relative_to(root) and path.is_file():
                self._functions.setdefault(path, []).extend(functions)
        self._sources = {path: path.read_bytes() for path in self._functions}
        self._originals: dict[Path, CodeType] = {}

    def prepare(self, name: str) -> None:
        """The part of the work that all changes to one file share."""
        path = self._root / name
        if path in self._sources and path not in self._originals:
            self._originals[path] = _compile(self._sources[path], path)

    def swap(self, name: str) -> bool:
        """False where the result would differ from importing the changed file."""
        path = self._root / name
        if path not in self._functions:
            return True  # Not imported yet, so the file itself will be read.
        try:
            changed = _compile(path.read_bytes(), path)
        except (SyntaxError, ValueError):
            return False
        successors: dict[CodeType, CodeType] = {}
        for old, new in _pairs(self._originals[path], changed):
            if successors.setdefault(old, new) != new or (old != new and old in self._suspended):
                return False
        for function in self._functions[path]:
            # Code that an import hook rewrote is none of those that we compiled.
            successor = successors.get(function.__code__)
            if successor is None or successor.co_freevars != function.__code__.co_freevars:
                return False
            if successor != function.__code__:
                function.__code__ = successor
        return True


def _compile(source: bytes, path: Path) -> CodeType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return compile(source, str(path), "exec", dont_inherit=True)


def _pairs(old: CodeType, new: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    yield old, new
    before, after = ([c for c in code.co_consts if type(c) is CodeType] for code in (old, new))
    if [code.co_name for code in before] == [code.co_name for code in after]:
        for index, code in enumerate(before):
            yield from _pairs(code, after[index])
