"""The tags and the stash of a repository."""

from collections.abc import Callable


class Tags:
    """A repository's tags, reached as `repo.tags`."""

    def __init__(self, git: Callable[..., str]) -> None:
        self._git = git

    def create(self, name: str, *, message: str | None = None) -> None:
        """Tag the latest commit. With a message, the tag is annotated."""
        self._git("tag", *(() if message is None else ("--message", message)), name)

    def delete(self, name: str) -> None:
        """Delete a tag."""
        self._git("tag", "--delete", name)

    def names(self) -> list[str]:
        """List the names of all tags."""
        return self._git("tag", "--list").splitlines()

    def message(self, name: str) -> str:
        """Return the message of an annotated tag."""
        return self._git("tag", "--list", "--format=%(contents)", name).strip()

    def target(self, name: str) -> str:
        """Return the hash of the commit that a tag points at."""
        return self._git("rev-parse", f"refs/tags/{name}^{{commit}}").strip()


class Stash:
    """A repository's shelved changes, reached as `repo.stash`."""

    def __init__(self, git: Callable[..., str]) -> None:
        self._git = git

    def push(self, *, include_untracked: bool = False) -> None:
        """Stash the local changes."""
        self._git("stash", "push", *(["--include-untracked"] if include_untracked else []))

    def pop(self) -> None:
        """Bring back the latest stash entry and remove it from the stash."""
        self._git("stash", "pop")

    def apply(self) -> None:
        """Bring back the latest stash entry and keep it in the stash."""
        self._git("stash", "apply")

    def drop(self) -> None:
        """Throw away the latest stash entry."""
        self._git("stash", "drop")

    def clear(self) -> None:
        """Throw away every stash entry."""
        self._git("stash", "clear")

    def count(self) -> int:
        """Count the stash entries."""
        return len(self._git("stash", "list").splitlines())
