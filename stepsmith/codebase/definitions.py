"""Cutting a Python file into the definitions that can be quoted, by its indentation.

Parsing a large program takes several seconds, and a brief needs only to know where each
definition begins and ends. This also reads files that are written for a newer Python.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Role = Literal["tests", "framework", "program"]
Kind = Literal["import", "class", "function", "statements"]

# Strings and comments are matched only so that nothing inside them is taken for code.
_SCAN = re.compile(
    r'''"""(?:[^"\\]++|\\.|"(?!""))*+"""|\'\'\'(?:[^'\\]++|\\.|'(?!''))*+\'\'\''''
    r"""|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|\#[^\n]*+"""
    r"|\n(?P<margin>[ \t]*+)(?:(?P<opens>@|(?:async +)?def +|class +)(?P<name>\w*)"
    r"|(?<=\n)(?P<word>\w+))",
    re.DOTALL,
)
_ASSIGNED = re.compile(r"(\w+) *(?::[^=\n]+)?=(?!=)")
_FIXTURE = re.compile(r"(?m)^\s*@[\w.]*fixture\b")
_CLAUSES = frozenset({"else", "elif", "except", "finally"})


@dataclass(eq=False, slots=True)
class Definition:
    """A function, a method, an import, a top-level statement, or a class up to its first member."""

    file: "SourceFile" = field(repr=False)
    kind: Kind
    name: str
    """For a statement, the name that it assigns, if any."""
    owner: "Definition | None"
    first: int
    """Its first line, counted from 0."""
    end: int = 0
    """The line after its last."""
    header: int = 0
    """The line of its `def` or `class`, below any decorators."""

    @property
    def qualified_name(self) -> str:
        return f"{self.owner.qualified_name}.{self.name}" if self.owner else self.name

    @property
    def text(self) -> str:
        return "\n".join(self.file.lines[self.first : self.end])

    @property
    def decorators(self) -> str:
        return "\n".join(self.file.lines[self.first : self.header])

    @property
    def is_fixture(self) -> bool:
        return self.kind == "function" and bool(_FIXTURE.search(self.decorators))


class SourceFile:
    def __init__(self, path: Path, role: Role, source: str) -> None:
        self.path = path
        self.role = role
        self.source = source
        self.lines = source.split("\n")
        self.definitions = list(self._scan())
        ends = [*(definition.first for definition in self.definitions[1:]), len(self.lines)]
        for definition, end in zip(self.definitions, ends, strict=False):
            while end > definition.header + 1 and self.lines[end - 1].strip()[:1] in ("", "#"):
                end -= 1
            definition.end = end

    def members(self, owner: Definition | None) -> list[Definition]:
        """What a class holds, or with None what stands at the top of the file."""
        return [definition for definition in self.definitions if definition.owner is owner]

    def _scan(self) -> Iterator[Definition]:
        text = f"\n{self.source}"
        line, counted = -1, 0
        # The definitions that the scan is inside of, each with the width of its margin.
        around: list[tuple[int, Definition]] = []
        decorated: int | None = None
        for match in _SCAN.finditer(text):
            if match["margin"] is None or match["word"] in _CLAUSES:
                continue
            line += text.count("\n", counted, match.end())
            counted, width = match.end(), len(match["margin"])
            while around and around[-1][0] >= width:
                around.pop()
            if around and around[-1][1].kind == "function":
                continue
            if match["opens"] == "@":
                decorated = line if decorated is None else decorated
            elif match["opens"]:
                kind: Kind = "class" if match["opens"].startswith("class") else "function"
                owner = around[-1][1] if around else None
                first = line if decorated is None else decorated
                around.append((width, Definition(self, kind, match["name"], owner, first, 0, line)))
                decorated = None
                yield around[-1][1]
            elif match["word"] in ("import", "from"):
                yield Definition(self, "import", "", None, line, 0, line)
            else:
                assigned = _ASSIGNED.match(self.lines[line])
                name = assigned[1] if assigned else ""
                yield Definition(self, "statements", name, None, line, 0, line)
