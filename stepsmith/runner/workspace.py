"""A throw-away copy of a project."""

import glob
import os
import shutil
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.scratch import scratch_folder

MAX_PROJECT_BYTES = 4 * 2**30

_PREFIX = "stepsmith-copy-"
_SKIPPED = frozenset(
    ".git .hg .svn .tox .nox .venv .eggs .cache .stepsmith .hypothesis .mypy_cache .pytest_cache "
    ".ruff_cache __pycache__ node_modules".split()
)
_MEMORIES_OF_FAILURES = (".pytest_cache/v/cache", ".hypothesis/examples")
_FOLDER_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_ROOT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", ".git")


def find_root(paths: Iterable[Path]) -> Path:
    """The project that holds these paths: the nearest folder with a project's settings."""
    resolved = [path.resolve() for path in paths]
    common = Path(os.path.commonpath([p if p.is_dir() else p.parent for p in resolved]))
    while (common / "__init__.py").is_file() and common != common.parent:
        common = common.parent
    for folder in (common, *common.parents):
        if folder == Path.home():
            break
        if any((folder / mark).exists() for mark in _ROOT_MARKS):
            return folder
    return common


def _entries(folder: str | Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything worth copying, each folder before its content. Links are not followed."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except (PermissionError, FileNotFoundError):
        return
    for entry in entries:
        if entry.name in _SKIPPED:
            continue
        if not entry.is_dir(follow_symlinks=False):
            yield prefix + entry.name, entry
        elif not any(os.path.lexists(f"{entry.path}/{mark}") for mark in _FOLDER_MARKS):
            yield prefix + entry.name, entry
            yield from _entries(entry.path, f"{prefix}{entry.name}/")


def project_files(root: Path) -> list[str]:
    """The plain files that a copy would hold."""
    return [name for name, entry in _entries(root) if entry.is_file(follow_symlinks=False)]


class Workspace:
    """Made by `copy_project`."""

    def __init__(self, source: Path, origin: Path, folder: Path) -> None:
        self.origin = origin
        """Where the user keeps the project. Imports from there are turned to the copy."""
        self.root = folder / "copy" / (origin.name or "project")
        self.scratch = folder / "tmp"
        self.cancelled = threading.Event()
        """Set from any thread, this ends the runs in this copy and in the copies made of it."""
        self._source = source
        self._written: dict[str, bytes] = {}
        self._state: dict[str, tuple[int, ...]] = {}

    def write(self, path: str, content: str | bytes) -> None:
        """Add or replace a file in the copy."""
        self._written[path] = content.encode() if isinstance(content, str) else content
        self._put(path, self._written[path])
        self._state[path] = _stamp((self.root / path).lstat())
        for parent in Path(path).parents[:-1]:
            self._state[parent.as_posix()] = ()

    @contextmanager
    def changed(self, path: str, content: bytes) -> Iterator[None]:
        """Replace a file for a while."""
        before = (self.root / path).read_bytes()
        self.write(path, content)
        try:
            yield
        finally:
            self.write(path, before)

    def contents(self) -> Iterator[tuple[str, Path]]:
        """Each folder, file and link, with its name from the root."""
        return ((name, Path(entry.path)) for name, entry in _entries(self.root))

    def keep(self) -> None:
        """Make the present state the one that `restore` returns to."""
        self._state = self._scan()

    def restore(self) -> None:
        """Undo what tests did to the copy's files, so that one run cannot sway the next."""
        for memory in _MEMORIES_OF_FAILURES:
            _remove(self.root / memory)
        now = self._scan()
        if now == self._state:
            return
        for name, stamp in now.items():
            if self._state.get(name) != stamp and (name not in self._state or self._known(name)):
                _remove(self.root / name)
        for name in self._state:
            if os.path.lexists(self.root / name):
                continue
            if name in self._written:
                self._put(name, self._written[name])
            elif self._known(name):
                self._copy(name)
        self.keep()

    def _known(self, name: str) -> bool:
        return name in self._written or os.path.lexists(self._source / name)

    def _scan(self) -> dict[str, tuple[int, ...]]:
        return {name: _stamp(e.stat(follow_symlinks=False)) for name, e in _entries(self.root)}

    def _put(self, path: str, content: bytes) -> None:
        target = self.root / path
        if not target.parent.resolve().is_relative_to(self.root):
            raise InputError(f"{path} lies outside the project {self.origin}. Name a path in it.")
        target.parent.mkdir(parents=True, exist_ok=True)
        mode = target.stat().st_mode if target.exists() else None
        _remove(target)  # It may be a link to one of the user's files.
        target.write_bytes(content)
        if mode is not None:
            target.chmod(mode | stat.S_IWUSR)

    def _copy(self, name: str) -> None:
        source, target = self._source / name, self.root / name
        if source.is_symlink():
            goal = Path(os.path.realpath(source))
            if goal.is_relative_to(self._source):
                goal = self.root / goal.relative_to(self._source)
            target.symlink_to(goal, target_is_directory=source.is_dir())
        elif source.is_dir():
            target.mkdir(exist_ok=True)
        elif source.is_file():
            shutil.copy2(source, target)

    def _fill(self) -> None:
        entries = []
        size = 0
        for name, entry in _entries(self._source):
            if Path(entry.path).is_relative_to(self.scratch.parent):
                continue
            entries.append(name)
            size += entry.stat(follow_symlinks=False).st_size
            if size > MAX_PROJECT_BYTES:
                raise InputError(
                    f"{self.origin} holds over {MAX_PROJECT_BYTES // 2**30} GiB, too much to copy. "
                    "Name a smaller folder as the project, or move its data out."
                )
        self.root.mkdir(parents=True)
        self.scratch.mkdir()
        for name in entries:
            self._copy(name)
        self.keep()


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_mode


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
        return
    with suppress(FileNotFoundError, NotADirectoryError):
        if not path.is_symlink():
            path.chmod(stat.S_IRUSR | stat.S_IWUSR)  # Windows keeps read-only files.
        path.unlink()
    if path.suffix == ".py":
        # Bytecode is trusted by size and whole second, which two versions can share.
        for cached in (path.parent / "__pycache__").glob(f"{glob.escape(path.stem)}.*.pyc"):
            cached.unlink(missing_ok=True)


@contextmanager
def copy_project(project: Path | Workspace, *, origin: Path | None = None) -> Iterator[Workspace]:
    """A copy without version control, virtual environments and caches; removed afterwards.

    `origin` is where the user keeps the project, if that is on another machine.
    """
    if isinstance(project, Workspace):
        source, origin = project.root, project.origin
    else:
        source = project.resolve()
        origin = origin or source
    if not source.is_dir():
        raise InputError(f"{project} is not a folder. Name the project's folder.")
    with scratch_folder(_PREFIX) as folder:
        workspace = Workspace(source, origin, folder)
        if isinstance(project, Workspace):
            workspace.cancelled = project.cancelled
        try:
            workspace._fill()
        except OSError as error:
            raise InputError(
                f"cannot copy {error.filename or origin}: {error.strerror}. "
                "Check its permissions, and the free space for temporary files."
            ) from error
        yield workspace
