"""A document as the lines and cells that can each be given a label."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from stepsmith.procedures.blocks import Block, Heading, Item, Paragraph, Properties, Table, lines_of


@dataclass(frozen=True)
class Piece:
    text: str
    where: str
    look: str = ""
    """How it is set, as a hint to whoever labels it: "heading", "item 3.", "row 2, column 1"."""
    number: str = ""
    """The printed number of an item."""
    table: Table | None = None
    row: int = 0
    """Of a cell, from 0."""

    @property
    def key(self) -> str:
        """A fingerprint of its words, which stays the same when its number or place changes."""
        words = " ".join(self.text.split())
        return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:8]


def pieces_of(blocks: Iterable[Block]) -> Iterator[Piece]:
    for block in blocks:
        if isinstance(block, Table):
            for number, row in enumerate(block.rows):
                for column, text in enumerate(row.cells, 1):
                    look = f"table row {number + 1}, column {column}"
                    yield from [Piece(text, row.where, look, "", block, number)] if text else []
        elif isinstance(block, Properties):
            values = ((name, text) for name, text in block.values if text.strip())
            yield from (Piece(text, block.where, f"front matter {name}") for name, text in values)
        elif isinstance(block, Heading):
            yield Piece(block.text, block.where, "heading")
        elif isinstance(block, Paragraph) and block.verbatim:
            yield Piece(block.text, block.where, "listing")
        elif isinstance(block, Item | Paragraph):
            yield from _lines(block)
        elif block.live and block.text.strip():
            yield Piece(block.text, block.where, block.kind)


def _lines(block: Item | Paragraph) -> Iterator[Piece]:
    """A line break may be mere wrapping, or may start the next step. A label says which."""
    for position, line in enumerate(lines_of(block.text)):
        if position:
            yield Piece(line, block.where, "next line")
        elif isinstance(block, Item):
            look = f"item {block.label}" if block.label else "bullet"
            yield Piece(line, block.where, "indented " * (block.indent > 0) + look, block.label)
        else:
            yield Piece(line, block.where)
