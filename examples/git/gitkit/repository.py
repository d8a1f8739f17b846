"""One git repository: its files, index, history, branches and remote."""

from pathlib import Path

from gitkit.process import Git, GitError
from gitkit.refs import Stash, Tags
from gitkit.values import Author, Commit, FileStatus, MergeOutcome, ResetMode

_STATUS_CODES = {"??": FileStatus.UNTRACKED, "!!": FileStatus.IGNORED, " D": FileStatus.DELETED}


class Repository:
    """A repository on disk. Every method raises GitError when git refuses the command."""

    def __init__(self, path: Path, git: Git) -> None:
        self.path = path
        self._program = git
        self.tags: Tags = Tags(self._git)
        self.stash: Stash = Stash(self._git)

    def _git(self, *arguments: str) -> str:
        return self._program(self.path, *arguments)

    # Files

    def write(self, name: str, text: str) -> None:
        """Create a file, or replace its content."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def append(self, name: str, line: str) -> None:
        """Add a line to the end of a file."""
        lines = self.read(name).splitlines() if self.exists(name) else []
        self.write(name, "\n".join([*lines, line]))

    def read(self, name: str) -> str:
        """Return the content of a file in the working tree."""
        return (self.path / name).read_text(encoding="utf-8")

    def exists(self, name: str) -> bool:
        """Tell whether a file exists in the working tree."""
        return (self.path / name).exists()

    def delete(self, name: str) -> None:
        """Delete a file from the disk without telling git."""
        (self.path / name).unlink()

    def ignore(self, pattern: str) -> None:
        """Add a pattern to .gitignore."""
        self.append(".gitignore", pattern)

    # The index

    def stage(self, name: str) -> None:
        """Stage a file."""
        self._git("add", "--", name)

    def stage_all(self) -> None:
        """Stage every change."""
        self._git("add", "--all")

    def unstage(self, name: str) -> None:
        """Take a file out of the staging area and leave it on disk as it is."""
        self._git("restore", "--staged", "--", name)

    def restore(self, name: str) -> None:
        """Discard the unstaged changes to a file."""
        self._git("restore", "--", name)

    def move(self, old: str, new: str) -> None:
        """Rename a tracked file and stage the rename."""
        self._git("mv", "--", old, new)

    def clean(self) -> None:
        """Remove all untracked files."""
        self._git("clean", "--force", "-d")

    def status(self, name: str) -> FileStatus:
        """Return the status of a file. An unstaged change outranks a staged one."""
        code = self._git("status", "--porcelain", "--ignored", "-uall", "--", name)[:2]
        if not code:
            # Git is as silent about a misspelt name as about a clean file.
            self._git("ls-files", "--error-unmatch", "--", name)
            return FileStatus.CLEAN
        if "U" in code or code in ("AA", "DD"):
            return FileStatus.CONFLICTED
        return _STATUS_CODES.get(code, FileStatus.STAGED if code[1] == " " else FileStatus.MODIFIED)

    def is_clean(self) -> bool:
        """Tell whether the working tree has no changes and no untracked files."""
        return not self._git("status", "--porcelain")

    def tracked_files(self) -> list[str]:
        """List the files that git tracks."""
        return self._git("ls-files", "-z").split("\0")[:-1]

    # History

    def commit(self, message: str, *, author: Author | None = None) -> Commit:
        """Commit the staged changes."""
        credit = [f"--author={author.name} <{author.email}>"] if author else []
        self._git("commit", "--message", message, *credit)
        return self.head()

    def commit_file(self, name: str, text: str) -> Commit:
        """Write a file, stage it and commit it with the message "Update NAME"."""
        self.write(name, text)
        self.stage(name)
        return self.commit(f"Update {name}")

    def amend(self, message: str) -> Commit:
        """Replace the last commit with one that has a new message and whatever is staged."""
        self._git("commit", "--amend", "--message", message)
        return self.head()

    def head(self) -> Commit:
        """Return the latest commit of the current branch."""
        return self.log()[0]

    def log(self) -> list[Commit]:
        """List the commits of the current branch, newest first."""
        entries = self._git("log", "-z", "--topo-order", "--format=%H%n%P%n%an%n%ae%n%B")
        fields = (entry.split("\n", 4) for entry in entries.split("\0")[:-1])
        return [
            Commit(sha, message.strip(), Author(name, email), tuple(parents.split()))
            for sha, parents, name, email, message in fields
        ]

    def commit_count(self) -> int:
        """Count the commits of the current branch."""
        return int(self._git("rev-list", "--count", "HEAD"))

    def reset(self, mode: ResetMode, *, commits: int = 1) -> None:
        """Move the current branch back by a number of commits."""
        self._git("reset", f"--{mode.value}", f"HEAD~{commits}")

    def revert(self, commit: Commit) -> Commit:
        """Add a commit that undoes an earlier one."""
        self._git("revert", "--no-edit", commit.sha)
        return self.head()

    def cherry_pick(self, commit: Commit) -> Commit:
        """Copy a commit onto the current branch."""
        self._git("cherry-pick", commit.sha)
        return self.head()

    # Branches

    def create_branch(self, name: str) -> None:
        """Create a branch at the latest commit, and stay on the current one."""
        self._git("branch", "--", name)

    def switch(self, name: str, *, create: bool = False) -> None:
        """Switch to a branch; with `create`, to a new one."""
        self._git("switch", *(["--create"] if create else []), name)

    def rename_branch(self, old: str, new: str) -> None:
        """Rename a branch."""
        self._git("branch", "--move", old, new)

    def delete_branch(self, name: str, *, force: bool = False) -> None:
        """Delete a branch. One that is not merged needs `force`."""
        self._git("branch", "--delete", *(["--force"] if force else []), name)

    def current_branch(self) -> str:
        """Return the name of the current branch."""
        return self._git("branch", "--show-current").strip()

    def branches(self) -> list[str]:
        """List the names of the local branches."""
        return self._git("branch", "--format=%(refname:short)").splitlines()

    def merge(self, branch: str, *, fast_forward: bool = True) -> MergeOutcome:
        """Merge a branch into the current one. A conflict is an outcome, not an error."""
        before = self.head()
        try:
            self._git("merge", "--no-edit", "--ff" if fast_forward else "--no-ff", branch)
        except GitError as error:
            if "CONFLICT" in str(error):
                return MergeOutcome.CONFLICT
            raise
        after = self.head()
        if after == before:
            return MergeOutcome.UP_TO_DATE
        if after.sha == self._git("rev-parse", f"{branch}^{{commit}}").strip():
            return MergeOutcome.FAST_FORWARD
        return MergeOutcome.MERGE_COMMIT

    def abort_merge(self) -> None:
        """Give up a merge that stopped at a conflict."""
        self._git("merge", "--abort")

    def rebase(self, onto: str) -> None:
        """Rebase the current branch onto another."""
        self._git("rebase", onto)

    # The remote

    def add_remote(self, name: str, remote: "Repository") -> None:
        """Register another repository as a remote."""
        self._git("remote", "add", name, str(remote.path))

    def push(self, branch: str, *, force: bool = False) -> None:
        """Push a branch to origin."""
        self._git("push", "--set-upstream", *(["--force"] if force else []), "origin", branch)

    def push_tags(self) -> None:
        """Push all tags to origin."""
        self._git("push", "--tags", "origin")

    def fetch(self) -> None:
        """Fetch from origin without changing any local branch."""
        self._git("fetch", "origin")

    def pull(self) -> None:
        """Fetch from origin and merge into the current branch."""
        self._git("pull", "--no-edit")
