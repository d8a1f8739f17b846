"""Finding a project's Python files, and the names that they are imported by."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from stepsmith.kb.symbols.ignored import ignored_by_git

_NEVER_SOURCE = frozenset({"__pycache__", "node_modules", "site-packages"})
_BUILD_OUTPUT = frozenset({"build", "dist", "_build"})


def absolute(path: Path) -> Path:
    """Without `..`, but with links left alone, so that a linked file stays inside its suite."""
    return Path(os.path.normpath(path.absolute()))


def python_files(path: Path) -> list[Path]:
    """The Python files under a folder that are the team's source.

    Files that git ignores are left out, unless it ignores the very path that was named.
    """
    found = all_python_files(path)
    ignored = ignored_by_git([absolute(path), *found]) if path.is_dir() else set()
    return found if absolute(path) in ignored else [f for f in found if f not in ignored]


def all_python_files(path: Path) -> list[Path]:
    """The Python files under a folder, without hidden folders, environments or build output."""
    if not path.is_dir():
        return [path] if path.suffix == ".py" else []
    found: list[Path] = []
    for folder, children, names in os.walk(path):
        here = Path(folder)
        children[:] = (child for child in children if _holds_source(here / child))
        found += (here / name for name in names if name.endswith(".py") and name[0] != ".")
    return sorted(found, key=Path.as_posix)


def _holds_source(folder: Path) -> bool:
    name = folder.name
    if name.startswith(".") or name in _NEVER_SOURCE or name.endswith(".egg-info"):
        return False
    try:
        if name in _BUILD_OUTPUT:
            # A suite may well have tests of a feature called "build".
            return is_package(folder) or any(folder.glob("test_*.py"))
        return not ((folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists())
    except OSError:
        return False


def is_package(folder: Path) -> bool:
    return is_file(folder / "__init__.py")


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def folders_above(path: Path) -> Iterator[Path]:
    """The folders that hold a file, nearest first, up to the top of its repository."""
    for folder in path.parents:
        yield folder
        if is_file(folder / ".git" / "HEAD"):
            return


def text_or_nothing(path: Path) -> str:
    """For a glance at a neighbouring file, whose faults are not this reader's to report."""
    try:
        return path.read_text("utf-8-sig", errors="replace") if is_file(path) else ""
    except OSError:
        return ""


def import_base(root: Path) -> Path:
    """The folder that must be on `sys.path` for the code in `root` to be imported."""
    folder = root if root.is_dir() else root.parent
    if not is_package(folder) and not _imports_itself(folder):
        return folder
    while is_package(folder.parent) and folder.parent != folder:
        folder = folder.parent
    return folder.parent


def _imports_itself(folder: Path) -> bool:
    """Whether a folder without `__init__.py` is used as a package all the same."""
    name = folder.name
    if not name.isidentifier() or (folder / name).is_dir() or is_file(folder / f"{name}.py"):
        return False
    pattern = re.compile(rf"^(?:from|import) {name}\b|^from \.", re.MULTILINE)
    return any(pattern.search(text_or_nothing(path)) for path in python_files(folder)[:40])


def dotted_path(path: Path, base: Path) -> str:
    """The likeliest import name of a module below `base`."""
    parts = path.relative_to(base).with_suffix("").parts
    start = next(
        (n for n in range(len(parts) - 1) if is_package(base.joinpath(*parts[: n + 1]))), 0
    )
    for number, part in enumerate(parts[:-1]):
        if not part.isidentifier() or (part == "src" and number == start == 0):
            start = max(start, number + 1)
    return ".".join(part for part in parts[start:] if part != "__init__")
