"""Signs that the rest of some code rests on a value that has just been replaced."""

import ast
import re
from collections.abc import Iterator

from stepsmith import pycode
from stepsmith.english.wording import Term, Wording, number_of, pieces

_PATTERN_SYNTAX = re.compile(r"[+*?()\[\]{}|^$\\]")
_CASES = {"lower": str.lower, "casefold": str.casefold, "upper": str.upper}
_NEIGHBOURING = 0.25


def leftovers(old: Term, new: Term, known: Wording, code: str) -> Iterator[str]:
    """`code` is the known step's, before the change."""
    nodes = list(pycode.walk(code))
    if old.kind == "number":
        yield from _other_bounds(number_of(old), known, nodes)
    elif old.kind == "text":
        yield from _text_leftovers(old.text, new, nodes)


def _other_bounds(value: float, known: Wording, nodes: list[ast.AST]) -> Iterator[str]:
    """ "Stable at 24 V" may be `24 <= volts < 25`."""
    said = {number_of(term) for term in known.values if term.kind == "number"}
    bounds = {
        side.value
        for node in nodes
        if isinstance(node, ast.Compare)
        for side in (node.left, *node.comparators)
        if isinstance(side, ast.Constant) and isinstance(side.value, int | float)
    }
    for bound in sorted(bounds - said):
        if abs(bound - value) <= _NEIGHBOURING * abs(value):
            yield f"the {bound} in the code may go with the known step's {value}"


def _text_leftovers(old: str, new: Term, nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.Name(id=name) if name.isupper() and pieces(old) and pieces(old) < pieces(name):
                yield f'`{name}` may go with the known step\'s "{old}"'
            case ast.Attribute(attr=case) if case in _CASES and _CASES[case](old) == old:
                if new.kind == "hole" or _CASES[case](new.text) != new.text:
                    yield f'"{new.text}" may never match text that went through {case}()'
            case ast.Call(args=arguments, keywords=keywords):
                name = pycode.dotted_name(node.func)
                is_regex = name.startswith("re.") or "Regex" in name
                patterns = [
                    *(arguments if is_regex else ()),
                    *(k for k in keywords if k.arg == "match"),
                ]
                is_there = any(old in ast.unparse(pattern) for pattern in patterns)
                if is_there and _PATTERN_SYNTAX.search(new.text):
                    yield f'"{new.text}" would be read as a regular expression'
