"""What git reports, as plain values."""

from dataclasses import dataclass
from enum import Enum


class FileStatus(Enum):
    """The state of one file in the working tree."""

    CLEAN = "clean"
    UNTRACKED = "untracked"
    IGNORED = "ignored"
    STAGED = "staged"
    MODIFIED = "modified"
    DELETED = "deleted"
    CONFLICTED = "conflicted"


class ResetMode(Enum):
    """What a reset moves: the branch (soft), the index too (mixed), or the files too (hard)."""

    SOFT = "soft"
    MIXED = "mixed"
    HARD = "hard"


class MergeOutcome(Enum):
    """How a merge ended."""

    UP_TO_DATE = "up to date"
    FAST_FORWARD = "fast-forward"
    MERGE_COMMIT = "merge commit"
    CONFLICT = "conflict"


@dataclass(frozen=True)
class Author:
    """Who wrote a commit."""

    name: str
    email: str


@dataclass(frozen=True)
class Commit:
    """One entry of the history."""

    sha: str
    message: str
    author: Author
    parents: tuple[str, ...]
