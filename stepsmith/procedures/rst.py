"""reStructuredText, as blocks.

This extends the tolerant scanner of plain text. A strict parser would end a list at the first
listing or wrapped line that a tester left unindented.
"""

import re
import textwrap
from itertools import pairwise, takewhile

from stepsmith.procedures.blocks import (
    IMAGE,
    Aside,
    Block,
    Heading,
    Item,
    Paragraph,
    Row,
    Table,
    lines_of,
)
from stepsmith.procedures.names import section_role
from stepsmith.procedures.text import Scanner, indent_of, starts_item

_ADORNMENT = re.compile(r"([-=~^\"'`#*+_.:])\1{2,}")
_DIRECTIVE = re.compile(r"\.\.(?:\s+([\w:-]+)::\s*|\s+|$)(.*)")
_FIELD = re.compile(r":([^:`\s][^:`]*):(?:\s+(.*))?")
_LAYOUT_OPTION = re.compile(r":(header-rows|widths?|height|scale|align|linenos|class):")
_GRID_RULE = re.compile(r"\+(?:[-=]+\+)+")
_SIMPLE_RULE = re.compile(r"=+(?: +=+)+")
_INLINE = re.compile(
    r"``(?P<literal>.+?)``|(?P<quoted>\"[^\"`]*\")"
    r"|`(?P<text>[^`<]+?)\s*<(?P<url>[^`<>]+)>`__?|:[\w:-]{1,40}:`(?P<role>[^`]+)`|`(?P<link>[^`]+)`__?"
    r"|(?<![\w*/])(?P<stars>\*\*?)(?P<starred>[^\s*./][^*]*?)(?<![\s/])(?P=stars)(?![\w*/])"
    r"|\\(?P<escaped>[*`_|])"
)
_LISTINGS = ("code", "code-block", "sourcecode", "parsed-literal")
# Pylatest's directives for the parts of a case.
_PYLATEST = {"test_action": "step", "test_step": "step", "test_result": "result"}


def rst_blocks(text: str) -> list[Block]:
    return _RstScanner(text.split("\n")).scan()


def _unmark(match: re.Match[str]) -> str:
    if match["url"]:
        return f"{match['text']} ({match['url']})"
    return f"`{match['literal']}`" if match["literal"] else match[match.lastindex or 0]


class _RstScanner(Scanner):
    def scan(self) -> list[Block]:
        self._styles: list[str] = []
        self._actions = 0
        return super().scan()

    def _front_matter(self) -> None:
        """Dashes at the top are a title's overline."""

    def _clean(self, text: str) -> str:
        return _INLINE.sub(_unmark, text).strip()

    def _line(self, raw: str, where: str) -> None:
        line, indent = raw.strip(), indent_of(raw)
        if _GRID_RULE.fullmatch(line):
            self._grid_table(where)
        elif _SIMPLE_RULE.fullmatch(line):
            self._simple_table(raw, where)
        elif line and self._heading(line, where):
            pass
        elif not line or _ADORNMENT.fullmatch(line):
            self._close(is_rule=bool(line))
        elif directive := _DIRECTIVE.fullmatch(line):
            self._directive(directive[1] or "", directive[2], where, indent)
        elif field := _FIELD.fullmatch(line):
            self._field(field[1], field[2] or "", where, indent)
        elif line.endswith("::"):
            if line != "::":
                self._prose(re.sub(r"\s+::$|:$", "", line), where, indent)
            if self._open and isinstance(self._open, Item):
                indent = max(indent, self._open.indent + 2)
            self._verbatim(self._body(indent), where, indent)
        else:
            self._prose(line, where, indent)

    def _heading(self, line: str, where: str) -> bool:
        after = [text.strip() for text in self._lines[self._next : self._next + 2]]
        if _ADORNMENT.fullmatch(line):
            if len(after) < 2 or not after[0] or after[1] != line:
                return False
            title, style = after[0], line[0] * 2
        elif after and _ADORNMENT.fullmatch(after[0]):
            if (self._open or starts_item(line)) and not 0 <= len(after[0]) - len(line) < 3:
                return False
            title, style = line, after[0][0]
        else:
            return False
        self._next += len(style)
        if style not in self._styles:
            self._styles.append(style)
        self._add(Heading(self._clean(title), where, min(self._styles.index(style) + 1, 9)))
        return True

    def _body(self, indent: int) -> list[str]:
        """Take the following lines that are indented further."""
        start = self._next
        while self._next < len(self._lines) and (
            not self._peek() or indent_of(self._lines[self._next]) > indent
        ):
            self._next += 1
        return textwrap.dedent("\n".join(self._lines[start : self._next])).split("\n")

    def _verbatim(self, lines: list[str], where: str, indent: int) -> None:
        self._close()
        if text := "\n".join(map(str.rstrip, lines)).strip("\n"):
            self._add(Paragraph(text, where, indent, verbatim=True))

    def _field(self, name: str, value: str, where: str, indent: int) -> None:
        self._close()
        if section_role(name) or (self._blocks and isinstance(self._blocks[-1], Item)):
            self._prose(f"{name}:" if starts_item(value) else f"{name}: {value}", where, indent)
            if starts_item(value):
                self._prose(value, where, self._next_indent(indent))
        else:
            self._add(
                Aside(" ".join([f"{name}: {value}", *self._body(indent)]), where, "a field", True)
            )

    def _next_indent(self, default: int) -> int:
        return indent_of(self._lines[self._next]) if self._peek() else default

    def _directive(self, name: str, argument: str, where: str, indent: int) -> None:
        self._close()
        if name in ("table", "container", "only"):
            self._add(Aside(argument, where, "a caption"))
            return
        body = self._body(indent)
        options = list(takewhile(_FIELD.fullmatch, body))
        content = body[len(options) :]
        if name in (*_LISTINGS, "image", "figure", "list-table"):
            told = (line for line in options if not _LAYOUT_OPTION.match(line))
            self._add(Aside(" ".join(told), where, "a directive's option"))
        if name in _LISTINGS:
            self._verbatim(content, where, indent)
        elif name in ("image", "figure"):
            self._verbatim([IMAGE.format(argument), *content], where, indent)
        elif name == "list-table":
            self._add(Aside(argument, where, "a caption"))
            rows = re.split(r"(?m)^\* ", "\n".join(content))
            cells = (re.split(r"(?m)^ {0,2}-(?: |$)", row)[1:] for row in rows[1:])
            self._add(Aside(rows[0], where, "text in a table"))
            self._add(Table(tuple(self._row(row, where) for row in cells), where))
        elif name in _PYLATEST:
            self._pylatest(f":{_PYLATEST[name]}:\n" + "\n".join(body), argument, where)
        else:
            text = " ".join([argument, *body])
            self._add(
                Aside(text, where, f"the directive {name}" if name else "a comment", bool(name))
            )

    def _pylatest(self, body: str, label: str, where: str) -> None:
        _, *parts = re.split(r"(?m)^:(step|result):", body)
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            if (text := self._clean(text)) and name == "step":
                self._actions += 1
                self._add(Item(text, where, 0, label or str(self._actions)))
            elif text:
                self._add(Paragraph(f"Expected: {text}", where, 4))

    def _row(self, cells: list[str], where: str) -> Row:
        """A cell's lines are wrapped, unless they are the items of a list."""
        texts = []
        for cell in cells:
            joined = "".join(("\n" if starts_item(line) else " ") + line for line in lines_of(cell))
            texts.append(self._clean(joined))
        return Row(tuple(texts), where)

    def _grid_table(self, where: str) -> None:
        rows: list[tuple[list[str], str]] = []
        rule = self._lines[self._next - 1].strip()
        edges = [place for place, mark in enumerate(rule) if mark == "+"]
        fresh = True
        while (line := self._peek()).startswith(("+", "|")):
            self._next += 1
            if not line.strip("+-=| "):
                fresh = fresh or "+" in line
                continue
            bars = [edge for edge in edges[:-1] if line[edge : edge + 1] in ("|", "+")]
            cells = [line[a + 1 : b].strip(" |") for a, b in pairwise([*bars, len(line)])]
            if line.count("|") == len(edges):
                cells = line.split("|")[1:-1]  # Wide characters throw the columns off.
            self._extend(rows, cells, fresh)
            fresh = False
        self._add(Table(tuple(self._row(cells, place) for cells, place in rows), where))

    def _simple_table(self, rule: str, where: str) -> None:
        starts = [0, *(match.start() for match in re.finditer("=+", rule))][2:]
        rows: list[tuple[list[str], str]] = []
        while self._next < len(self._lines):
            raw = self._lines[self._next]
            self._next += 1
            if _SIMPLE_RULE.fullmatch(raw.strip()) and not self._peek():
                break
            if raw.strip(" =-"):
                # A word that strays over a column's edge stays whole.
                edges = [
                    len(raw[: start + 1].rpartition(" ")[0]) if raw[start:] else start
                    for start in starts
                ]
                cells = [raw[a:b] for a, b in pairwise([0, *edges, len(raw)])]
                self._extend(rows, cells, bool(cells[0].strip()))
        self._add(Table(tuple(self._row(cells, place) for cells, place in rows), where))

    def _extend(self, rows: list[tuple[list[str], str]], cells: list[str], fresh: bool) -> None:
        if fresh or not rows or len(rows[-1][0]) != len(cells):
            rows.append((cells, f"line {self._next}"))
        else:
            rows[-1][0][:] = [f"{a}\n{b}" for a, b in zip(rows[-1][0], cells, strict=True)]
