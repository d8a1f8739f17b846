"""The table of descriptions that goes with numbered markers such as `self.step(3)`."""

import ast
from collections.abc import Collection, Sequence

from stepsmith import pycode
from stepsmith.pycode import string_of


def refill(code: str, known: Collection[str], texts: Sequence[str]) -> str | None:
    """A donor's table with the new steps for rows, or None if the statement holds no table."""
    if not any(text[:20] in code for text in known) or pycode.parse(code) is None:
        return None
    tree = pycode.parse_source(code)
    for node in ast.walk(tree):
        rows = node.values if isinstance(node, ast.Dict) else getattr(node, "elts", [])
        template = next((row for row in rows if _describes(row, known)), None)
        if template is None:
            continue
        filled: list[ast.expr] = [
            new_row(template, number, text) for number, text in enumerate(texts, 1)
        ]
        if isinstance(node, ast.Dict):
            node.keys = [ast.Constant(number + 1) for number in range(len(texts))]
            node.values = filled
        elif isinstance(node, ast.List | ast.Tuple):
            node.elts = filled
        return ast.unparse(tree)
    return None


def _parts(row: ast.expr) -> list[ast.expr]:
    return row.args if isinstance(row, ast.Call) else getattr(row, "elts", [row])


def _describes(row: ast.expr, known: Collection[str]) -> bool:
    return any(" ".join((string_of(part) or "").split()) in known for part in _parts(row))


def new_row(template: ast.expr, number: int, text: str) -> ast.expr:
    cells: list[ast.expr] = [ast.Constant(number), ast.Constant(text)]
    parts = cells[-len(_parts(template)[:2]) :]
    if isinstance(template, ast.Call):
        return ast.Call(template.func, parts, [])
    return ast.Tuple(parts) if len(parts) > 1 else parts[0]
