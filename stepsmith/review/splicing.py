"""Changing some spans of a text, and nothing around them."""

import ast
from collections.abc import Iterable
from itertools import accumulate

# A line counted from 1 and a column in bytes, as `ast` gives them.
Point = tuple[int, int]
Edit = tuple[Point, Point, str]
Located = ast.expr | ast.stmt | ast.arg


def start_of(node: Located) -> Point:
    return node.lineno, node.col_offset


def end_of(node: Located) -> Point:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def replacing(node: Located, text: str) -> Edit:
    return start_of(node), end_of(node), text


def inserting(point: Point, text: str) -> Edit:
    return point, point, text


def replacing_lines(first: int, last: int, text: str = "") -> Edit:
    return (first, 0), (last + 1, 0), f"{text}\n" if text else ""


def splice(source: str, edits: Iterable[Edit]) -> str:
    """Edits must not overlap. Insertions at one point keep their order."""
    data = source.encode()
    starts = [0, *accumulate(len(line) + 1 for line in data.split(b"\n"))]
    parts, done = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        parts += [data[done : starts[start[0] - 1] + start[1]].decode(), text]
        done = starts[end[0] - 1] + end[1]
    return "".join([*parts, data[done:].decode()])
