"""The knowledge base's folder: three files under version control, and a cache that is not."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stepsmith.errors import InputError
from stepsmith.files import FORMAT, check_format, ignored_folder, read_text, write_atomic
from stepsmith.kb.codec import Record
from stepsmith.kb.rows import Row, absolute, in_stored_order, read_rows, relative
from stepsmith.records import Pair, Shape

log = logging.getLogger(__name__)

PAIRS = "pairs.jsonl"
SHAPES = "shapes.jsonl"
MANIFEST = "kb.json"
CACHE = "cache"

# Lines stand alone, so git can keep both sides when two branches add pairs in one place.
_GIT_ATTRIBUTES = "*.jsonl text eol=lf merge=union\n"


@dataclass(frozen=True, order=True)
class Source:
    """A file or folder that was mined, and the root that its pairs' files are relative to."""

    path: Path
    root: Path


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """kb.json. Its paths are absolute in memory."""

    embedder: str
    sources: tuple[Source, ...] = ()
    framework: tuple[Path, ...] = ()
    markers: tuple[str, ...] = ()
    other: dict[str, Any] = field(default_factory=dict)
    """Keys that a later release added, which are written back."""


@dataclass
class Contents:
    """All that a knowledge base stores, open to change."""

    folder: Path
    manifest: Manifest
    pairs: list[Row[Pair]] = field(default_factory=list)
    shapes: list[Row[Shape]] = field(default_factory=list)

    def add(self, pairs: Iterable[Pair], shapes: Iterable[Shape] = (), *, source: str = "") -> None:
        pairs_file, shapes_file = self.folder / PAIRS, self.folder / SHAPES
        self.pairs += [Row.of(pair, pairs_file, source) for pair in pairs]
        self.shapes += [Row.of(shape, shapes_file) for shape in shapes]

    def drop(self, unwanted: Callable[[Row[Any]], bool]) -> None:
        """Drop the pairs and the shapes for which `unwanted` holds."""
        self.pairs = [row for row in self.pairs if not unwanted(row)]
        self.shapes = [row for row in self.shapes if not unwanted(row)]


def read_manifest(folder: Path, text: str | None = None) -> Manifest:
    """`text` stands in for the file's content."""
    path = folder / MANIFEST
    restore = "Restore it from version control"
    if not path.is_file():
        if (folder / PAIRS).is_file():
            raise InputError(
                f"{path} is missing. {restore}, or keep the pairs with: "
                f"stepsmith kb build {folder / PAIRS} --kb NEW_FOLDER"
            )
        raise InputError(
            f"there is no knowledge base at {folder}. "
            "Build one with `stepsmith kb build TESTS`, or name its folder with --kb."
        )
    try:
        data = json.loads(read_text(path) if text is None else text)
        check_format(data, path)
        data.pop("format", None)
        embedder = _text(data.pop("embedder"))
        return Manifest(
            embedder=absolute(embedder, folder) if embedder.startswith(".") else embedder,
            sources=tuple(_source(entry, folder) for entry in _list(data, "sources")),
            framework=tuple(_path(entry, folder) for entry in _list(data, "framework")),
            markers=tuple(map(_text, _list(data, "markers"))),
            other=data,
        )
    except json.JSONDecodeError as error:
        if "\n<<<<<<<" in f"\n{error.doc}":
            raise InputError(f"{path} holds a git conflict. Run `stepsmith kb sync`.") from None
        cause = f", line {error.lineno}, is damaged: it is not valid JSON"
    except KeyError as error:
        cause = f' is damaged: "{error.args[0]}" is missing'
    except (TypeError, AttributeError):
        cause = " is damaged: a value has the wrong type"
    raise InputError(f"{path}{cause}. {restore}, or mend it.")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _list(data: dict[str, Any], key: str) -> list[Any]:
    if not isinstance(value := data.pop(key, []), list):
        raise TypeError
    return value


def _path(stored: object, folder: Path) -> Path:
    return Path(absolute(_text(stored), folder))


def _source(entry: dict[str, Any], folder: Path) -> Source:
    return Source(_path(entry["path"], folder), _path(entry.get("root", entry["path"]), folder))


def _manifest_text(manifest: Manifest, folder: Path) -> str:
    embedder = manifest.embedder
    if Path(embedder).is_absolute():
        embedder = relative(embedder, folder)
        if not embedder.startswith(".") and not Path(embedder).is_absolute():
            embedder = f"./{embedder}"
    sources = [
        {"path": relative(source.path, folder)}
        | ({} if source.root == source.path else {"root": relative(source.root, folder)})
        for source in manifest.sources
    ]
    data = {
        "format": FORMAT,
        "embedder": embedder,
        "sources": sorted(sources, key=lambda source: source["path"]),
        "framework": [relative(path, folder) for path in manifest.framework],
        "markers": manifest.markers,
    }
    return json.dumps(data | manifest.other, indent=2, ensure_ascii=False) + "\n"


def read_pairs(folder: Path, known: Iterable[Row[Pair]] = ()) -> list[Row[Pair]]:
    if not (folder / PAIRS).exists():
        raise InputError(
            f"{folder / PAIRS} is missing. "
            "Restore it from version control, or run `stepsmith kb build` again."
        )
    return read_rows(Pair, folder / PAIRS, known)


def read_shapes(folder: Path) -> list[Row[Shape]]:
    return read_rows(Shape, folder / SHAPES) if (folder / SHAPES).exists() else []


def write(contents: Contents, folder: Path) -> None:
    """Call it under the lock. Each file is valid beside an older or newer copy of the others.

    The pairs go last: until they are written, there is no new knowledge base, or the old pairs
    stand, and the same command can be run again.
    """
    contents.pairs = in_stored_order(contents.pairs, folder)
    contents.shapes = in_stored_order(contents.shapes, folder)
    if not (folder / PAIRS).exists() and not (folder / ".gitattributes").exists():
        write_atomic(folder / ".gitattributes", _GIT_ATTRIBUTES)
    moved_to = None if folder == contents.folder else folder
    _update(folder / SHAPES, _lines(contents.shapes, moved_to))
    manifest = _manifest_text(contents.manifest, folder)
    _update(folder / MANIFEST, manifest.encode("utf-8", "backslashreplace"))
    _update(folder / PAIRS, _lines(contents.pairs, moved_to))


def _lines(rows: list[Row[Record]], moved_to: Path | None) -> bytes:
    return b"\n".join([*(row.line_in(moved_to) if moved_to else row.line for row in rows), b""])


def _update(path: Path, content: bytes) -> None:
    if not (
        path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
    ):
        write_atomic(path, content)


def check_replaceable(folder: Path, force: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. A knowledge base is a folder; name one with --kb.")
    if (folder / PAIRS).exists() and not force:
        raise InputError(
            f"{folder} already holds a knowledge base. "
            "Add to it with `stepsmith kb add`, or replace it with --force."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One writer at a time. The system frees the lock of a process that dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(ignored_folder(folder / CACHE) / "write.lock")
    try:
        try:
            lock.acquire(timeout=1)
        except Timeout:
            log.info("Waiting for another command that is changing %s.", folder)
            lock.acquire()
    except OSError as error:
        raise InputError(f"cannot lock {folder} for writing: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
