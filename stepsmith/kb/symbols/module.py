"""One parsed file: its text, and the names that it binds."""

import ast
import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.files import decode, read_bytes
from stepsmith.pycode import (
    Import,
    blocks_of,
    bound_by,
    callee,
    first_line,
    imported_name,
    strings_in,
)

_CODING = re.compile(
    rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#"
    # A ledger is always UTF-8, whatever the title in it says.
    rb"(?! stepsmith:)[^\r\n]*?coding[:=][ \t]*([-\w.]+)"
)


@dataclass(eq=False)
class Module:
    path: Path
    """For a package without `__init__.py`, where that file would be."""
    name: str
    source: str = field(repr=False)
    tree: ast.Module = field(repr=False)

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines(): Python does not end a line at a form feed or U+2028.
        return self.source.split("\n")

    @cached_property
    def bindings(self) -> dict[str, list[ast.stmt]]:
        """The statements that bind each top-level name, also those under `if` and `try`."""
        found: dict[str, list[ast.stmt]] = {}
        for statement in _flatten(self.tree.body):
            for name in bound_by(statement):
                found.setdefault(name, []).append(statement)
        return found

    @cached_property
    def stars(self) -> list[ast.ImportFrom]:
        return [
            statement
            for statement in _flatten(self.tree.body)
            if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*"
        ]

    @cached_property
    def exported(self) -> frozenset[str] | None:
        """`__all__`, where it is spelled out."""
        values = [getattr(node, "value", None) for node in self.bindings.get("__all__", ())]
        if not values or not all(isinstance(value, ast.List | ast.Tuple) for value in values):
            return None
        if "__all__." in self.source or "*" in "".join(ast.unparse(v) for v in values if v):
            return None
        return frozenset(text for value in values if value for text in strings_in(value))

    def segment(self, node: ast.expr | ast.arg | ast.stmt) -> str:
        """A node as written. Its later lines keep their indentation."""
        lines = self.lines[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1].encode()[: node.end_col_offset].decode()
        lines[0] = lines[0].encode()[node.col_offset :].decode()
        return "\n".join(lines)

    def code(self, statements: Sequence[ast.stmt], start: int = 0) -> str:
        """Neighbouring statements as written, dedented; from line `start` if that is earlier."""
        first, last = statements[0], statements[-1]
        lines = self.lines[first_line(first) - 1 : last.end_lineno]
        end = lines[-1].encode()
        if end[last.end_col_offset :].lstrip().startswith(b";"):
            lines[-1] = end[: last.end_col_offset].decode()
        head = lines[0].encode()
        if first_line(first) == first.lineno and head[: first.col_offset].strip():
            lines[0] = head[first.col_offset :].decode()
        elif start:
            lines[:0] = self.lines[start - 1 : first_line(first) - 1]
        return pycode.dedent("\n".join(lines)).rstrip()


@dataclass(frozen=True, slots=True)
class Symbol:
    kind: Literal["module", "class", "function", "variable", "external"]
    name: str
    """As defined: `Cache`, or `Cache.stop` for a method. Dotted for a module or an external."""
    module: Module
    """Where it is defined; for an external, the module that imports it."""
    node: ast.AST

    @property
    def qualified_name(self) -> str:
        if self.kind in ("module", "external"):
            return self.name
        return f"{self.module.name}.{self.name}"


def read_module(path: Path, name: str = "") -> Module:
    """Read a file as Python does. Raises InputError or SyntaxError."""
    return parse_module(read_source(path), path, name or path.stem)


def read_source(path: Path) -> str:
    """A Python file's text, with every line end as a newline. Raises InputError."""
    data = read_bytes(path)
    coding = _CODING.match(data)
    try:
        text = decode(data, str(path), encoding=coding[1].decode() if coding else None)
    except InputError:
        if not coding or _is_codec(coding[1].decode()):
            raise
        text = decode(data, str(path))
    return _with_newlines(text)


def _with_newlines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def saved_like(original: bytes, source: str) -> bytes:
    """A file's new text, with the encoding and the line ends that it had."""
    coding = _CODING.match(original)
    codec = coding[1].decode() if coding and _is_codec(coding[1].decode()) else "utf-8"
    if 2 * original.count(b"\r\n") > original.count(b"\n"):
        source = source.replace("\n", "\r\n")
    mark = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""
    return mark + source.encode(codec, "backslashreplace")


def _is_codec(name: str) -> bool:
    try:
        codecs.lookup(name)
    except LookupError:
        return False
    return True


def parse_module(text: str, path: Path, name: str) -> Module:
    source = _with_newlines(text)
    if "\f" in source:
        source = re.sub(r"(?m)^\f+", "", source)
    return Module(path, name, source, pycode.parse_source(source))


def is_main_guard(statement: ast.stmt) -> bool:
    """`if __name__ == "__main__":`, or a runner's `if main():`."""
    return isinstance(statement, ast.If) and (
        "__main__" in strings_in(statement.test) or callee(statement.test).endswith("main")
    )


def _flatten(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        if isinstance(statement, ast.If | ast.Try):
            if not is_main_guard(statement):
                for inner in blocks_of(statement):
                    yield from _flatten(inner)
        else:
            yield statement


def alias_of(statement: Import, name: str) -> list[ast.alias]:
    """The parts of an import that bind `name`."""
    return [alias for alias in statement.names if imported_name(alias) == name]
