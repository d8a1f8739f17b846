from pathlib import Path

import pytest

from gitkit import Repository, Workspace


@pytest.fixture
def workspace(tmp_path: Path) -> Workspace:
    """An empty folder for repositories."""
    return Workspace(tmp_path)


@pytest.fixture
def repo(workspace: Workspace) -> Repository:
    """A repository on "main" with one commit, which holds "README.md"."""
    repository = workspace.init("project")
    repository.write("README.md", "Sample project")
    repository.stage("README.md")
    repository.commit("Initial commit")
    return repository


@pytest.fixture
def origin(workspace: Workspace, repo: Repository) -> Repository:
    """The bare repository that `repo` pushes to. It already has "main"."""
    remote = workspace.init("origin.git", bare=True)
    repo.add_remote("origin", remote)
    repo.push("main")
    return remote
