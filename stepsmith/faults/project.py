"""The program under test: its source, its tests, and how to run them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from stepsmith.errors import InputError
from stepsmith.faults.syntax import SourceFile
from stepsmith.files import check_exists
from stepsmith.runner import Failure, Run, RunOptions, find_root, project_files

_NOT_SOURCE = ("test_*.py", "*_test.py", "conftest.py", "setup.py", "noxfile.py")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Paths from the project's root, so that it holds for any copy."""

    source: tuple[str, ...]
    tests: tuple[str, ...]

    def source_files(self, root: Path) -> list[str]:
        # Where the tests' path takes in the source, as for doctests, only names tell them apart.
        apart = [t for t in self.tests if not any(lies_in(source, [t]) for source in self.source)]
        return [
            file
            for file in project_files(root)
            if file.endswith(".py") and lies_in(file, self.source)
            if file in self.source or not (lies_in(file, apart) or _is_scaffolding(file))
        ]

    def importing_from(self, root: Path, options: RunOptions) -> RunOptions:
        """Put the source's packages ahead of any installed release of them."""
        packages = [path for path in self.source if _top_package(root, path)]
        roots = [_top_package(root, path).rpartition("/")[0] or "." for path in packages]
        return replace(options, import_roots=tuple(dict.fromkeys([*options.import_roots, *roots])))


def lies_in(file: str, paths: Iterable[str]) -> bool:
    return any(path in (".", file) or file.startswith(f"{path}/") for path in paths)


def _is_scaffolding(file: str) -> bool:
    return any(fnmatch(PurePosixPath(file).name, pattern) for pattern in _NOT_SOURCE)


def _top_package(root: Path, path: str) -> str:
    top = ""
    for folder in (PurePosixPath(path), *PurePosixPath(path).parents[:-1]):
        if (root / folder / "__init__.py").is_file() and folder.parts:
            top = str(folder)
        elif top:
            break
    return top


def locate(source: Sequence[Path], tests: Sequence[Path], root: Path | None) -> tuple[Path, Layout]:
    check_exists(*source, *tests, *([root] if root else []))
    folder = root.resolve() if root else find_root([*source, *tests])

    def relative(path: Path) -> str:
        if not path.resolve().is_relative_to(folder):
            raise InputError(f"{path} is not inside {folder}. Name the project's folder in --root.")
        return path.resolve().relative_to(folder).as_posix()

    return folder, Layout(source=tuple(map(relative, source)), tests=tuple(map(relative, tests)))


def read_sources(root: Path, files: Iterable[str]) -> tuple[dict[str, SourceFile], dict[str, str]]:
    """The files that parse, and why each of the others does not."""
    sources, unreadable = {}, {}
    for file in files:
        try:
            sources[file] = SourceFile(file, (root / file).read_bytes())
        except (SyntaxError, RecursionError) as error:
            unreadable[file] = str(error)
    return sources, unreadable


def check_imports(root: Path, files: Iterable[str], run: Run) -> None:
    """Refuse a run whose tests used another installation of the source than the copy."""
    for file in files:
        top = _top_package(root, file) or file
        inner = file.removeprefix(top.rpartition("/")[0]).lstrip("/")
        name = inner.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        found = Path(run.outside_modules.get(name, "")).as_posix()
        if found.endswith(f"/{inner}") and run.files_read.isdisjoint(files):
            raise InputError(
                f"the tests import {name} from {found}, not from {file}, so they would see no "
                "change to it. Install the project with pip install -e, or set PYTHONPATH to "
                "the folder that holds it."
            )


def describe(failure: Failure | None) -> str:
    """One line."""
    if failure is None:
        return ""
    lines = failure.message.strip().splitlines() or [""]
    text = f"{failure.exception}: {lines[0]}" if failure.exception else " ".join(lines[:1])
    return text[:200].rstrip(": ")
