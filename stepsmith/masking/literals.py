"""Reading string literals and argument lists in text that need not be whole Python."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

STRING = (
    r"""[rRbBuUfF]{0,2}(?:\"\"\"[^\0]*?\"\"\"|'''[^\0]*?'''"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
)
_LITERAL = re.compile(STRING)
_NEXT_LITERAL = re.compile(rf"\s*({STRING})")
_PIECE = re.compile(rf"{STRING}|#.*|[][(){{}},\0]")
_OPENING = re.compile(r"""(\w*)(\"\"\"|'''|"|')""")
# An unclosed bracket in prose must not make every search run to the end of the text.
_LONGEST_LIST = 4000
_LONGEST_LINE = 400


def opening_of(literal: str) -> tuple[str, str]:
    """A literal's prefix, in lower case, and its quote."""
    found = _OPENING.match(literal)
    return (found[1].lower(), found[2]) if found else ("", "")


def content_at(text: str, start: int) -> Iterator[Span]:
    """Each line inside the literal at `start`, and inside those that Python joins to it."""
    is_bracketed = text[max(start - 80, 0) : start].rstrip().endswith("(")
    found = _NEXT_LITERAL.match(text, start)
    while found:
        prefix, quote = opening_of(found[1])
        first, last = found.start(1) + len(prefix + quote), found.end() - len(quote)
        if "f" not in prefix or "{" not in found[1]:
            for line in re.finditer(r"\S(?:.*\S)?", text[first:last]):
                yield first + line.start(), first + line.end()
        found = _NEXT_LITERAL.match(text, found.end()) if is_bracketed else None


def items_at(text: str, start: int) -> list[Span]:
    """The comma-separated items from `start`, which follows a bracket, to the closing one."""
    items, depth = [], 0
    for piece in _PIECE.finditer(text, start, start + _LONGEST_LIST):
        if (mark := piece[0]) == "\0":
            break
        depth += (mark in ("(", "[", "{")) - (mark in (")", "]", "}"))
        if depth < 0 or (depth == 0 and mark == ","):
            items.append((start, piece.start()))
            start = piece.end()
        elif mark[0] == "#" and not text[start : piece.start()].strip():
            start = piece.end()
        if depth < 0:
            break
    return items


def literals_in(text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    return _LITERAL.finditer(text, start, end)


def line_around(text: str, place: int) -> Span:
    """The line that holds a place, or as much of a very long one as lies near it."""
    first, last = max(place - _LONGEST_LINE, 0), min(place + _LONGEST_LINE, len(text))
    end = text.find("\n", place, last)
    return text.rfind("\n", first, place) + 1 or first, last if end < 0 else end


def literal_around(text: str, place: int) -> str:
    """The literal on this line that holds a place, if one does."""
    found = literals_in(text, *line_around(text, place))
    return next((each[0] for each in found if each.start() < place < each.end()), "")
