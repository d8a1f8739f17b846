"""Markdown and plain text, as blocks.

This scans lines instead of following CommonMark, which misreads what testers type: there, `1\\.`,
`1.1` and `a)` start no item, `#Steps` is no heading, and an indented list is a listing.
"""

import re
import textwrap
from dataclasses import replace

from stepsmith.procedures.blocks import (
    MINOR_HEADING,
    Aside,
    Block,
    Heading,
    Item,
    Paragraph,
    Properties,
    Row,
    Table,
)
from stepsmith.procedures.inline import plain_text
from stepsmith.procedures.labels import split_label, starts_structure

_INVISIBLE = str.maketrans(
    dict.fromkeys("\u200b\u2060\ufeff\xad\x1a", "") | dict.fromkeys("\xa0\u202f\u2007\f\v", " ")
)
_HEADING = re.compile(r"(#{1,6})(?:\s+|(?=[^\W\d]))(.*)")
_RULE = re.compile(r"([-=~*_])(?: ?\1){2,}")
_FENCE = re.compile(r"(`{3,}(?=[^`]*$)|~{3,}(?=[\w ]*$))")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-:|+= ]+")
_BOLD_LINE = re.compile(r"\*\*[^*]+[^*:.!]\*\*")
_BULLET = re.compile(r"[-*+•◦▪‣·–](?:\s+|$)(?:\[[ xX]\]\s+)?")
_NUMBER = re.compile(
    r"""(?:\*\*(?=[\w.]+[.)]\*\*))?
    (?: \(?(?P<closed>\d{1,5}(?:\.\d{1,3}){0,5}[a-z]?|[a-zA-Z]|[ivx]{2,4}|\#)
            \\?(?:\.\)|[.)])(?:\*\*)?(?:\s+|$)
      | (?P<tight>\d{1,3})[.)](?=[A-Z][a-z])
      | (?P<loose>\d{1,3})(?:\s*[:–]\s+|\ -\ |\t)
      | (?P<dotted>\d{1,3}(?:\.\d{1,3}){1,5})\s+(?![a-z])
    )""",
    re.VERBOSE,
)
_PACKED = re.compile(r"([^:]+:)\s*1[.)]\s+(.*)")
_OPENS_A_LIST = re.compile(r"(?:.*\.)?[01]|\d*[aA]|i|#")


def text_blocks(text: str, *, markdown: bool) -> list[Block]:
    """With `markdown` off, backslashes, asterisks and tags are the text's own."""
    return _Scanner(text, markdown).scan()


class _Scanner:
    def __init__(self, text: str, markdown: bool) -> None:
        self._lines = text.translate(_INVISIBLE).split("\n")
        self._markdown = markdown
        self._next = 0
        self._blocks: list[Block] = []
        self._open: Paragraph | Item | None = None
        self._wrapped: list[str] = []
        self._indents: list[int] = []

    def scan(self) -> list[Block]:
        self._front_matter()
        while self._next < len(self._lines):
            raw = self._lines[self._next]
            self._next += 1
            self._line(raw, f"line {self._next}")
        self._close()
        return self._blocks

    def _clean(self, text: str) -> str:
        return plain_text(text) if self._markdown else text.strip()

    def _peek(self) -> str:
        return self._lines[self._next].strip() if self._next < len(self._lines) else ""

    def _add(self, block: Block) -> None:
        self._close()
        self._blocks.append(block)

    def _close(self) -> None:
        if self._open:
            text = "\n".join([self._open.text, *self._wrapped]).strip()
            self._blocks.append(replace(self._open, text=text))
        self._open, self._wrapped = None, []

    def _front_matter(self) -> None:
        marks = [number for number, line in enumerate(self._lines) if line.rstrip() == "---"]
        if len(marks) < 2 or any(line.strip() for line in self._lines[: marks[0]]):
            return
        import yaml

        source = "\n".join(self._lines[marks[0] + 1 : marks[1]])
        try:
            # The base loader keeps an id such as 007 or 1.10 as it is written.
            values = yaml.load(source, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            return
        if isinstance(values, dict) and all(_is_flat(value) for value in values.values()):
            pairs = (
                (name, item)
                for name, value in values.items()
                for item in (value if isinstance(value, list) else [value])
            )
            self._add(Properties(tuple(pairs), f"line {marks[0] + 1}"))
            self._next = marks[1] + 1
        elif isinstance(values, dict):
            self._add(Aside(source, f"line {marks[0] + 1}", "nested front matter"))
            self._next = marks[1] + 1

    def _line(self, raw: str, where: str) -> None:
        line = raw.strip()
        indent = len(raw[: len(raw) - len(raw.lstrip())].expandtabs(4))
        if self._markdown:
            line = re.sub(r"^(?:>\s?)+|(?<![\\:])\\$|(?<=\w\w:)\\$|</?br ?/?>$", "", line).strip()
        if fence := _FENCE.match(line):
            self._listing(fence[1], where, indent)
        elif not line or _RULE.fullmatch(line):
            self._close()
        elif self._markdown and line.startswith("<!--"):
            self._comment(line, where)
        elif "|" in line and (line.startswith("|") or _TABLE_RULE.fullmatch(self._peek())):
            self._table(line, where)
        elif (heading := _HEADING.fullmatch(line)) and indent < (2 if self._open else 4):
            title = re.sub(r"\s#+$", "", heading[2])
            self._add(Heading(self._clean(title), where, len(heading[1])))
        elif self._is_underlined(line):
            self._add(Heading(self._clean(line), where, "=-~".index(self._peek()[0]) + 1))
            self._next += 1
        elif item := self._item(line, where, indent):
            self._close()
            self._open = item
        elif (packed := _PACKED.fullmatch(self._clean(line))) and split_label(packed[1])[0]:
            self._add(Paragraph(packed[1], where, self._level(indent)))
            self._open = Item(packed[2], where, self._level(indent), "1")
        elif self._markdown and not self._open and not indent and _BOLD_LINE.fullmatch(line):
            text = self._clean(line)
            is_label = starts_structure(text)
            self._add(Paragraph(text, where) if is_label else Heading(text, where, MINOR_HEADING))
        elif self._open and not starts_structure(self._clean(line)):
            self._wrapped.append(self._clean(line))
        else:
            self._close()
            self._open = Paragraph(self._clean(line), where, self._level(indent))

    def _is_underlined(self, line: str) -> bool:
        below = self._peek()
        if self._open or not re.fullmatch(r"={3,}|-{3,}" + "|~{4,}" * (not self._markdown), below):
            return False
        # Dashes under a list's last item are a rule.
        return below[0] == "=" or not (_BULLET.match(line) or _NUMBER.match(line))

    def _level(self, indent: int) -> int:
        """Count as one the indents that differ by a space, such as those of " 9." and "10."."""
        near = next((known for known in self._indents if abs(known - indent) < 2), None)
        if near is None:
            self._indents.append(indent)
        return indent if near is None else near

    def _item(self, line: str, where: str, indent: int) -> Item | None:
        if line.startswith("**") and self._markdown and not _NUMBER.match(line):
            cleaned = self._clean(line)
            if number := _NUMBER.match(cleaned):
                label = number[number.lastgroup or 0]
                return Item(cleaned[number.end() :], where, self._level(indent), label)
        bullet = _BULLET.match(line)
        number = _NUMBER.match(line, bullet.end() if bullet else 0)
        if bullet and not (number and number["closed"]):
            return Item(self._clean(line[bullet.end() :]), where, self._level(indent))
        if not number:
            return None
        label = number[number.lastgroup or 0]
        inside = isinstance(self._open, Item) and indent > self._open.indent + 1
        if inside and not _OPENS_A_LIST.fullmatch(label):
            return None  # A wrapped line may begin with the number that ends its sentence.
        return Item(self._clean(line[number.end() :]), where, self._level(indent), label)

    def _listing(self, fence: str, where: str, indent: int) -> None:
        start = self._next
        for end in range(start, len(self._lines)):
            line = self._lines[end].strip()
            if line.startswith(fence) and not line.strip(fence[0]):
                code = textwrap.dedent("\n".join(self._lines[start:end])).strip("\n")
                self._add(Paragraph(code, where, indent, verbatim=True))
                self._next = end + 1
                return
        # Left open, it would swallow every later step.
        self._add(Aside(self._lines[start - 1].strip(), where, "a code fence that never closes"))

    def _comment(self, line: str, where: str) -> None:
        later = range(self._next, len(self._lines))
        if "-->" not in line:
            end = next((n + 1 for n in later if "-->" in self._lines[n]), self._next)
            line = "\n".join([line, *self._lines[self._next : end]])
            self._next = end
        comment, _, rest = line.removeprefix("<!--").partition("-->")
        self._add(Aside(comment.strip(), where, "a comment"))
        if rest.strip():
            self._lines[self._next - 1] = rest
            self._next -= 1

    def _table(self, line: str, where: str) -> None:
        lines = [(line, where)]
        while "|" in self._peek():
            lines.append((self._peek(), f"line {self._next + 1}"))
            self._next += 1
        rows = (
            Row(tuple(self._clean(cell) for cell in _cells(text)), place)
            for text, place in lines
            if not _TABLE_RULE.fullmatch(text)
        )
        self._add(Table(tuple(rows), where))


def _is_flat(value: object) -> bool:
    return all(isinstance(item, str) for item in (value if isinstance(value, list) else [value]))


def _cells(line: str) -> list[str]:
    """Split a row at each bar that is neither escaped nor inside backticks."""
    cells = [""]
    for piece in re.findall(r"\\\||`[^`]*`|[^|`\\]+|.", line.removeprefix("|")):
        if piece == "|":
            cells.append("")
        else:
            cells[-1] += piece.replace("\\|", "|")
    return cells if cells[-1] else cells[:-1]
