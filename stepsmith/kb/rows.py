"""The lines of pairs.jsonl and shapes.jsonl.

A line becomes a record only when that is asked for, and is written back as it was read. So a
search or a small change stays quick in a large knowledge base, and hand edits are kept.

A line ends in a "check": a hash of the step and code that it was made from, then a checksum of the
line. If the checksum is wrong, a person has edited the line, and the hash shows what it replaces.
"""

import codecs
import hashlib
import json
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic

from stepsmith.errors import InputError
from stepsmith.files import relative_path
from stepsmith.kb.codec import Record, from_json, to_json

CONFLICT_MARKS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")
_CONFLICT = "a git conflict is unresolved, which `stepsmith kb sync` mends"
_CHECK = b', "check": "'
_HASH_DIGITS = 12
_ENDING = len(_CHECK) + _HASH_DIGITS + len('00000000"}')
_decode = json.JSONDecoder().decode


@lru_cache(maxsize=4096)
def relative(path: str | Path, folder: Path) -> str:
    """A path as it is stored in the knowledge base at `folder`."""
    return relative_path(path, folder) if path else ""


@lru_cache(maxsize=4096)
def absolute(stored: str, folder: Path) -> str:
    return os.path.normpath(folder / stored) if stored else ""


class Row(Generic[Record]):
    """One line, and the few fields by which lines are searched, sorted and chosen."""

    __slots__ = (
        *("_file_path", "_kind", "_line", "_number", "_record"),
        *("file", "origin", "root", "source", "step", "test"),
    )
    _kind: type[Record]
    _record: Record | None
    _line: bytes | None
    _file_path: Path
    _number: int
    step: str
    origin: str
    root: str
    file: str
    test: str
    source: str
    """The pair file that it was imported from, if any. Absolute, as `root` is."""

    @classmethod
    def of(cls, record: Record, path: Path, source: str = "") -> "Row[Record]":
        """A new line for the file at `path`."""
        row = cls()
        row._kind, row._record, row._line = type(record), record, None
        row._file_path, row._number = path, 0
        row.step, row.origin = getattr(record, "step", ""), getattr(record, "origin", "mined")
        row.root, row.file, row.test, row.source = record.root, record.file, record.test, source
        return row

    @property
    def record(self) -> Record:
        if self._record is None:
            data = _decode(self.line.decode()) | {"root": self.root}
            try:
                self._record = from_json(self._kind, data)
            except ValueError as error:
                raise _damaged(self._file_path, self._number, str(error)) from None
        return self._record

    @property
    def line(self) -> bytes:
        if self._line is None:
            self._line = self._checked(to_json(self.record), self._file_path.parent)
        return self._line

    def line_in(self, folder: Path) -> bytes:
        """The line as a knowledge base in another folder would hold it."""
        data = self._data()
        return self._checked(data, folder) if self.is_intact else self._encode(data, folder)

    @property
    def is_new(self) -> bool:
        """Whether this command made it, rather than read it."""
        return not self._number

    @property
    def check(self) -> str:
        """Empty for a line that a person or the first release wrote."""
        line = self.line
        if line[-_ENDING:].startswith(_CHECK):
            return line[len(_CHECK) - _ENDING : -2].decode(errors="replace")
        return str(self._data().get("check", "")) if b'"check"' in line else ""

    @property
    def is_intact(self) -> bool:
        """Whether it is known to be as Stepsmith wrote it."""
        if not (check := self.check):
            return False
        if check[_HASH_DIGITS:] == _checksum(self.line[:-_ENDING]):
            return True
        # A tool that reformats JSON changes the bytes and not the meaning.
        again = {key: value for key, value in self._data().items() if key == "again"}
        rewritten = self._checked(to_json(self.record) | again, self._file_path.parent)
        return rewritten.endswith(f'{check}"}}'.encode())

    @property
    def is_edited(self) -> bool:
        return bool(self.check) and not self.is_intact

    @property
    def follows_source(self) -> bool:
        """Whether mining makes it and drops it, as against a pair that someone put here."""
        return self.origin in ("mined", "framework") and not self.source and not self.is_edited

    @property
    def original(self) -> str:
        """A hash of the step and the code that it had when Stepsmith wrote it."""
        return self.check[:_HASH_DIGITS]

    @property
    def content(self) -> bytes:
        """The line without its check, by which lines of any release can be compared."""
        line = self.line
        return line[:-_ENDING] + b"}" if line[-_ENDING:].startswith(_CHECK) else line

    @property
    def identity(self) -> str:
        """What a removal is recorded under. It is the same in every clone."""
        text = self.original if self.is_intact else _hash(to_json(self.record))
        again = self._data().get("again", 0) if b'"again"' in self.line else 0
        place = relative(self.location, self._file_path.parent)
        return hashlib.sha256(ascii((place, self.test, text, again)).encode()).hexdigest()[:16]

    def holding(self, record: Record) -> "Row[Record]":
        """This line with other text. If it was edited, or had no check, that stays so."""
        row = Row.of(record, self._file_path, self.source)
        row._number = self._number
        data, folder = self._data() | to_json(record), self._file_path.parent
        row._line = row._checked(data, folder) if self.is_intact else row._encode(data, folder)
        return row

    def added_again(self) -> "Row[Record]":
        row, data = self.holding(self.record), self._data()
        row._line = row._checked(data | {"again": data.get("again", 0) + 1}, row._file_path.parent)
        return row

    def as_edit_of(self, other: "Row[Record]") -> "Row[Record]":
        row = self.holding(self.record)
        row._line = row._encode(self._data() | {"check": other.check}, row._file_path.parent)
        return row

    def _data(self) -> dict[str, Any]:
        data: dict[str, Any] = _decode(self.line.decode())
        return data

    def _checked(self, data: dict[str, Any], folder: Path) -> bytes:
        data = {key: value for key, value in data.items() if key not in ("check", "source")}
        start = self._encode(data or {"root": ""}, folder)[:-1]
        return start + _CHECK + f'{_hash(data)}{_checksum(start)}"}}'.encode()

    def _encode(self, data: dict[str, Any], folder: Path) -> bytes:
        for name, path in (("root", self.root), ("source", self.source)):
            if path:
                data[name] = relative(path, folder)
        return json.dumps(data, ensure_ascii=False).encode("utf-8", "backslashreplace")

    @property
    def location(self) -> str:
        """The absolute path of the file that it came from."""
        return self.source or _join(self.root, self.file)


def _hash(data: dict[str, Any]) -> str:
    text = f"{data.get('step', '')}\0{data.get('code', '')}"
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:_HASH_DIGITS]


def _checksum(start: bytes) -> str:
    return f"{zlib.crc32(start):08x}"


@lru_cache(maxsize=65536)
def _join(root: str, file: str) -> str:
    return os.path.normpath(Path(root, file)) if root else ""


def read_rows(
    kind: type[Record],
    path: Path,
    known: Iterable[Row[Record]] = (),
    lines: Iterable[tuple[int, bytes]] | None = None,
) -> list[Row[Record]]:
    """The rows of a file, or of some of its `lines`. `known` rows are not parsed again."""
    unchanged = {row.line: row for row in known}
    is_pair = hasattr(kind, "step")
    usual_origin = "imported" if is_pair else "mined"
    located = lru_cache(maxsize=None)(lambda stored: absolute(stored, path.parent))
    rows = []
    for number, line in numbered_lines(path) if lines is None else lines:
        if same := unchanged.pop(line, None):
            same._number = number
            rows.append(same)
            continue
        try:
            data = _decode(line.decode())
        except (ValueError, RecursionError):
            conflict = line.startswith(CONFLICT_MARKS)
            cause = _CONFLICT if conflict else "it is not valid JSON"
            raise _damaged(path, number, cause) from None
        if type(data) is not dict:
            raise _damaged(path, number, "it is not a JSON object")
        row: Row[Record] = Row()
        row._kind, row._record, row._line = kind, None, line
        row._file_path, row._number = path, number
        try:
            # Interning saves memory, and refuses whatever is not text.
            row.origin = sys.intern(data.get("origin", usual_origin))
            row.root = located(sys.intern(data.get("root", "")))
            row.source = located(sys.intern(data.get("source", "")))
            row.file, row.test = sys.intern(data.get("file", "")), sys.intern(data.get("test", ""))
            row.step = sys.intern(data["step"]) if is_pair else ""
            if is_pair and type(data["code"]) is not str:
                raise TypeError
        except (TypeError, KeyError):
            raise _damaged(path, number, _fault(kind, data)) from None
        rows.append(row)
    return rows


def numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    try:
        with path.open("rb", buffering=2**20) as stream:
            for number, written in enumerate(stream, 1):
                if line := written.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error


def _fault(kind: type[Record], data: dict[str, Any]) -> str:
    try:
        from_json(kind, data)
    except ValueError as error:
        return str(error)
    return '"source" must be text'


def _damaged(path: Path, number: int, cause: str) -> InputError:
    return InputError(
        f"{path}, line {number}, is damaged: {cause}. "
        "Mend or delete that line, or restore the file from version control."
    )


def in_stored_order(rows: Iterable[Row[Record]], folder: Path) -> list[Row[Record]]:
    """By the file that each came from, then as they stand there; the same in every clone.

    Learned pairs come first, and so win every tie.
    """
    places: dict[str, str] = {}

    def key(row: Row[Record]) -> tuple[int, str, str]:
        origin = row.source or row.root
        if origin not in places:
            places[origin] = relative(origin, folder)
        rank = {"learned": 0, "framework": 2}.get(row.origin, 1)
        return rank, places[origin], "" if row.source else row.file

    return sorted(rows, key=key)
