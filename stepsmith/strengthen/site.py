"""The copy of the project in which all tests run, and where new ones go."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import PurePosixPath

from stepsmith.runner import RunOptions, Workspace, copy_project


@dataclass(frozen=True, kw_only=True)
class _Reseeded(RunOptions):
    hash_seed: int

    def environment(self) -> dict[str, str]:
        return {**super().environment(), "PYTHONHASHSEED": str(self.hash_seed)}


def reseeded(options: RunOptions, hash_seed: int) -> RunOptions:
    """The runner fixes the order of sets, which a user's own runs will not."""
    settings = {field.name: getattr(options, field.name) for field in fields(RunOptions)}
    return _Reseeded(**settings, hash_seed=hash_seed)


@dataclass(frozen=True, kw_only=True)
class Site:
    master: Workspace
    """Nothing runs here: each trial gets a copy of it."""
    folder: str
    """New tests stand here, under the same conftest.py as the project's own."""
    options: RunOptions

    def path(self, name: str) -> str:
        return (PurePosixPath(self.folder) / name).as_posix()

    @contextmanager
    def holding(self, files: Mapping[str, str]) -> Iterator[Workspace]:
        with copy_project(self.master) as copy:
            for path, text in files.items():
                copy.write(path, text)
            yield copy
