"""A small framework for testing the git program through its command line."""

from gitkit.process import GitError
from gitkit.refs import Stash, Tags
from gitkit.repository import Repository
from gitkit.steps import step
from gitkit.values import Author, Commit, FileStatus, MergeOutcome, ResetMode
from gitkit.workspace import Workspace

__all__ = [
    "Author",
    "Commit",
    "FileStatus",
    "GitError",
    "MergeOutcome",
    "Repository",
    "ResetMode",
    "Stash",
    "Tags",
    "Workspace",
    "step",
]
