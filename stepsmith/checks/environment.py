"""The libraries that a project's tests run with, found without running its interpreter."""

import configparser
import os
import re
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

from stepsmith.kb.symbols.paths import folders_above, is_file, python_files, text_or_nothing
from stepsmith.runner.options import RunOptions

_LIBRARY_FOLDERS = (
    "lib/python3*/site-packages",
    "Lib/site-packages",
    "lib/python3*/dist-packages",
    "local/lib/python3*/dist-packages",
)


@dataclass(frozen=True)
class Environment:
    libraries: tuple[Path, ...]
    version: str
    is_the_projects: bool
    """False where Stepsmith's own stands in, which may lack what the tests import."""

    def package(self, name: str) -> list[Path]:
        """The folders or files that hold an installed package."""
        places = (lib / entry for lib in self.libraries for entry in (name, f"{name}.py"))
        return [place for place in places if place.exists()]

    @cached_property
    def plugin_source(self) -> str:
        """The text of the installed pytest plug-ins."""
        files: set[Path] = set()
        for library in self.libraries:
            for listing in library.glob("*-info/entry_points.txt"):
                for module in _plugins_in(listing):
                    place = library.joinpath(*module.split("."))
                    package = place if place.is_dir() else place.parent
                    files.update([place.with_suffix(".py")])
                    files.update(package.rglob("*.py") if package != library else ())
        return "\n".join(map(text_or_nothing, files))


@lru_cache(maxsize=256)
def methods_in(package: Path) -> frozenset[str]:
    """The name of each function that a package defines."""
    texts = map(text_or_nothing, python_files(package))
    return frozenset().union(*(re.findall(r"def (\w+)", text) for text in texts))


@cache
def standard_methods() -> frozenset[str]:
    """Those of the standard library: what its Python files define, and what its types have."""
    folder = Path(sysconfig.get_path("stdlib"))
    names = sys.stdlib_module_names - {"test", "idlelib", "tkinter", "turtledemo", "lib2to3"}
    places = [folder / entry for name in names for entry in (name, f"{name}.py")]
    texts = (text_or_nothing(file) for place in places for file in python_files(place))
    written = frozenset().union(*(re.findall(r"def (\w+)", text) for text in texts))
    return written.union(*map(dir, (str, bytes, list, dict, set, int, float, re.Match)))


def _plugins_in(listing: Path) -> list[str]:
    entries = configparser.ConfigParser(delimiters="=", strict=False, interpolation=None)
    try:
        entries.read_string(text_or_nothing(listing))
        return [target.partition(":")[0].strip() for _, target in entries.items("pytest11")]
    except configparser.Error:
        return []


def environment_of(python: str, near: Path) -> Environment:
    """That of the named interpreter, else a virtual environment above `near`, else our own."""
    if python:
        folder = Path(RunOptions(python=python).interpreter()).parent
        prefixes = [folder.parent, folder]
    else:
        prefixes = [above / name for above in folders_above(near) for name in (".venv", "venv")]
        prefixes += map(Path, filter(None, [os.environ.get("VIRTUAL_ENV")]))
    for prefix in prefixes:
        if prefix != Path(sys.prefix) and (libraries := _libraries(prefix)):
            version = re.search(r"python(3\.\d+)", str(libraries[0].relative_to(prefix)))
            return Environment(libraries, version[1] if version else _own_version(), True)
    is_named = bool(python) and Path(sys.prefix) in prefixes
    return Environment(_libraries(Path(sys.prefix)), _own_version(), is_named)


def _own_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def _libraries(prefix: Path) -> tuple[Path, ...]:
    folders = [folder for pattern in _LIBRARY_FOLDERS for folder in sorted(prefix.glob(pattern))]
    # A package that is installed for editing is a line of a .pth file.
    for listing in [file for folder in folders for file in sorted(folder.glob("*.pth"))]:
        lines = filter(None, map(str.strip, text_or_nothing(listing).splitlines()))
        named = (listing.parent / line for line in lines if not line.startswith(("#", "import")))
        folders += filter(os.path.isdir, named)
    settings = text_or_nothing(prefix / "pyvenv.cfg")
    home = re.search(r"(?m)^home *= *(.+)", settings)
    if home and re.search(r"(?mi)^include-system-site-packages *= *true", settings):
        for base in (Path(home[1].strip()), Path(home[1].strip()).parent):
            folders += () if is_file(base / "pyvenv.cfg") else _libraries(base)
    return tuple(folders)
