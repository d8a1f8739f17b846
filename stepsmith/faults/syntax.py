"""A source file as the statements that can run, each with its place."""

import ast
import copy
import io
import re
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from stepsmith.pycode import Definition, Function, dotted_name, parse_source

Clause = ast.stmt | ast.ExceptHandler | ast.match_case

_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


@dataclass(frozen=True, eq=False)
class Statement:
    """A simple statement, or the header of a compound one."""

    node: Clause
    scope: str
    """The dotted name of the definition that holds it; empty at the top of a module."""
    function: Function | None
    """The innermost function that holds it."""
    parent: "Statement | None"
    block: str
    """The parent's field that holds it, such as `orelse`."""

    @cached_property
    def parts(self) -> list[tuple[str, ast.AST]]:
        """Its own children, by field: none from the blocks under it."""
        return [
            (name, child)
            for name, value in ast.iter_fields(self.node)
            if name not in _BLOCKS
            for child in (value if isinstance(value, list) else [value])
            if isinstance(child, ast.AST)
        ]

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return [node for _, part in self.parts for node in ast.walk(part)]

    @cached_property
    def lines(self) -> range:
        """Python reports one of these whenever it runs the statement."""
        own = [node for node in (self.node, *self.nodes) if hasattr(node, "lineno")]
        first = min(node.lineno for node in own)
        ends = [getattr(node, "end_lineno", 0) for node in self.nodes]
        return range(first, max([first, getattr(self.node, "lineno", 0), *ends]) + 1)

    @cached_property
    def text(self) -> str:
        """Free of layout and comments."""
        header = copy.copy(self.node)
        for name in _BLOCKS:
            if hasattr(header, name):
                setattr(header, name, [])
        return " ".join(ast.unparse(header).split("\n")).strip()

    @cached_property
    def mentions(self) -> frozenset[str]:
        return frozenset(
            node.id if isinstance(node, ast.Name) else node.attr
            for node in self.nodes
            if isinstance(node, ast.Name | ast.Attribute)
        )

    @cached_property
    def binds(self) -> tuple[str, ...]:
        if isinstance(self.node, Definition):
            return (self.node.name,)
        return tuple(
            (node.asname or node.name).partition(".")[0] if isinstance(node, ast.alias) else node.id
            for node in self.nodes
            if isinstance(node, ast.alias)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        )

    def qualified(self, name: str) -> str:
        return f"{self.scope}.{name}" if self.scope else name


class SourceFile:
    """Raises SyntaxError for what Python could not read."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path, self.content = path, content
        try:
            self.encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
            self.text = content.decode(self.encoding)
        except UnicodeDecodeError as error:
            raise SyntaxError(str(error)) from error
        self.tree = parse_source(self.text)
        self.statements = list(_statements(self.tree, None, "", None))
        self._starts = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", self.text))]

    def line(self, number: int) -> str:
        end = self._starts[number] if number < len(self._starts) else len(self.text)
        return self.text[self._starts[number - 1] : end]

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        """Offsets in `text`. The tree counts columns in bytes of UTF-8."""

        def offset(line: int, column: int) -> int:
            return self._starts[line - 1] + len(self.line(line).encode()[:column].decode())

        return (
            offset(node.lineno, node.col_offset),
            offset(node.end_lineno or node.lineno, node.end_col_offset or 0),
        )


def _statements(
    owner: ast.AST, parent: Statement | None, scope: str, function: Function | None
) -> Iterator[Statement]:
    for block in _BLOCKS:
        if block == "body" and isinstance(owner, ast.If) and _for_type_checkers(owner):
            continue
        for node in getattr(owner, block, ()):
            if _does_nothing(node, function):
                continue
            statement = Statement(node, scope, function, parent, block)
            yield statement
            inner = statement.qualified(node.name) if isinstance(node, Definition) else scope
            holder = node if isinstance(node, Function) else function
            yield from _statements(node, statement, inner, holder)


def _for_type_checkers(node: ast.If) -> bool:
    return dotted_name(node.test).rpartition(".")[2] == "TYPE_CHECKING"


def _does_nothing(node: Clause, function: Function | None) -> bool:
    """No test can be seen to run these."""
    if isinstance(node, ast.AnnAssign):
        return node.value is None and function is not None
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    return isinstance(node, ast.Pass)
