"""Temporary folders that are too large to be left behind by a killed command."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stepsmith.files import ignored_folder

# Made after the lock is taken, so a folder that has only just been created is left alone.
_MARK = "stepsmith-scratch"


@contextmanager
def scratch_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """A killed run cannot remove its own, so each holds a lock and removes those that hold none."""
    from filelock import FileLock

    for other in (parent or Path(tempfile.gettempdir())).glob(f"{prefix}*"):
        # Another user's folder cannot be looked into.
        with suppress(OSError):
            if not other.is_symlink() and (other / _MARK).is_file():
                with FileLock(other / "lock", timeout=0):
                    pass  # Windows removes no folder while its lock is held.
                shutil.rmtree(other, ignore_errors=True)
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as name,
        FileLock(Path(name, "lock")),
    ):
        Path(name, _MARK).touch()
        yield Path(name).resolve()


@contextmanager
def tuning_folder(parent: Path) -> Iterator[Path]:
    """Beside the finished model's place, so that one move puts it there."""
    with scratch_folder(".tuning-", parent) as folder:
        yield ignored_folder(folder)
