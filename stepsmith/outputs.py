"""The one rule for what an output may replace: only an earlier output of the same kind."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from stepsmith.errors import InputError

_BYTES_LOOKED_AT = 2**18


@dataclass(frozen=True)
class Kind:
    """A kind of file, or of folder, that Stepsmith writes."""

    name: str
    """As it stands in "PATH is not …", such as "a saved run"."""
    recognises: Callable[[Path], bool]
    """Whether a file or folder that exists, and is not empty, is of this kind."""
    is_folder: bool = False


@dataclass(frozen=True)
class Output:
    path: Path | None
    """None if the user did not ask for it."""
    flag: str
    kind: Kind


def marked_by(pattern: bytes) -> Callable[[Path], bool]:
    """Recognises a file by a regular expression that is found near its beginning."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as stream:
            return bool(re.search(pattern, stream.read(_BYTES_LOOKED_AT)))

    return recognises


def check_outputs(
    *outputs: Output, inputs: Iterable[Path | None] = (), force: bool | None = False
) -> None:
    """Call it before any work is done. `force` is None where no flag lifts the rule."""
    wanted = [(output.path, output) for output in outputs if output.path]
    for (path, first), (other, second) in combinations(wanted, 2):
        if _is_same(path, other) and not _is_stream(path):
            raise InputError(f"{first.flag} and {second.flag} both write {path}. Name two places.")
    sources = [path for path in inputs if path]
    for path, output in wanted:
        if not path.exists() or _is_stream(path):
            continue
        if path.is_dir() != output.kind.is_folder:
            found, needed = ("folder", "file") if path.is_dir() else ("file", "folder")
            raise InputError(f"{output.flag} {path} is a {found}. Name a {needed}.")
        if not force and (objection := _objection(path, output.kind, sources)):
            cure = "Name another place" + ("" if force is None else ", or add --force")
            raise InputError(f"{output.flag} would replace {path}, which {objection}. {cure}.")


def _objection(path: Path, kind: Kind, inputs: list[Path]) -> str:
    try:
        if any(_is_same(path, source) for source in inputs):
            return "this command reads"
        has_content = any(path.iterdir()) if path.is_dir() else path.stat().st_size > 0
        return f"is not {kind.name}" if has_content and not kind.recognises(path) else ""
    except OSError as error:
        return f"cannot be read ({error.strerror})"


def _is_same(path: Path, other: Path) -> bool:
    """Links, and names that differ in case, can lead to one file."""
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()
