"""The folder in which a test makes its repositories."""

import shutil
import stat
from pathlib import Path

from gitkit.process import Git
from gitkit.repository import Repository


class Workspace:
    """Makes and removes repositories under one temporary folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._git = Git(home=path)

    def init(self, name: str, *, bare: bool = False) -> Repository:
        """Create an empty repository whose first branch is "main"."""
        self._git(self.path, "init", "--initial-branch=main", *(["--bare"] if bare else []), name)
        return Repository(self.path / name, self._git)

    def clone(self, source: Repository, name: str) -> Repository:
        """Clone a repository into a new folder."""
        self._git(self.path, "clone", str(source.path), name)
        return Repository(self.path / name, self._git)

    def remove(self, repository: Repository) -> None:
        """Delete a repository from the disk."""
        for path in repository.path.rglob("*"):
            # Git's objects are read-only, which stops their removal on Windows.
            path.chmod(path.stat().st_mode | stat.S_IWRITE)
        shutil.rmtree(repository.path)
