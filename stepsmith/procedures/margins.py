"""Indents on a page, as indents in a list."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from stepsmith.procedures.blocks import Block, Heading, Item, Paragraph, Table


def from_the_margin(blocks: Iterable[Block]) -> Iterator[Block]:
    """Word processors indent a whole list. Measure from its outermost items, as typed text does."""
    margin: int | None = None
    after_prose = False
    for block in blocks:
        if isinstance(block, Heading | Table):
            margin = None
        elif isinstance(block, Item):
            restarts = after_prose and block.label in ("", "0", "1", "a")
            margin = block.indent if margin is None or restarts else min(margin, block.indent)
            after_prose = False
        if isinstance(block, Item | Paragraph):
            depth = 0 if margin is None else block.indent - margin
            after_prose |= isinstance(block, Paragraph) and depth < 2
            block = replace(block, indent=depth if depth > 1 else 0)
        yield block
