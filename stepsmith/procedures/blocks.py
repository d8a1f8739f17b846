"""What every kind of document is reduced to before anyone looks for steps in it.

A format's reader yields these in reading order, with its own markup removed. It knows nothing
of cases or steps. `where` is a place that a person can find: "line 12".
"""

from dataclasses import dataclass

IMAGE = "[image: {}]"
"""How a picture stands in a block's text."""

MINOR_HEADING = 7
"""The level of a line that acts as a heading without being styled as one."""


@dataclass(frozen=True)
class Heading:
    text: str
    where: str
    level: int


@dataclass(frozen=True)
class Paragraph:
    text: str
    """Keeps the line breaks of the source, which may be mere wrapping."""
    where: str
    indent: int = 0
    verbatim: bool = False
    """A listing, whose every character counts."""


@dataclass(frozen=True)
class Item:
    text: str
    where: str
    indent: int = 0
    """Any measure will do in which an inner item has more than an outer one."""
    label: str = ""
    """The number or letter without its punctuation; empty for a bullet."""


@dataclass(frozen=True)
class Row:
    cells: tuple[str, ...]
    where: str


@dataclass(frozen=True)
class Table:
    rows: tuple[Row, ...]
    where: str

    @property
    def text(self) -> str:
        return "\n".join(" | ".join(row.cells) for row in self.rows)


@dataclass(frozen=True)
class Properties:
    """Named values about the document, such as front matter."""

    values: tuple[tuple[str, str], ...]
    where: str


@dataclass(frozen=True)
class Aside:
    """Text that is no part of the document as it is shown, such as a comment."""

    text: str
    where: str
    kind: str


Block = Heading | Paragraph | Item | Table | Properties | Aside


def unwrap(text: str) -> str:
    """Join wrapped lines."""
    return " ".join(line.strip() for line in text.split("\n") if line.strip())
