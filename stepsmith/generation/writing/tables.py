"""The table of descriptions that goes with numbered markers such as `self.step(3)`."""

import ast
from collections.abc import Collection, Sequence

from stepsmith import pycode
from stepsmith.kb.mining.labels import label_of
from stepsmith.kb.mining.step_tables import expectation_of, row_label
from stepsmith.marks import action_and_expected


def refill(code: str, known: Collection[str], texts: Sequence[str]) -> str | None:
    """A donor's table with the new steps for rows, or None if the statement holds no table."""
    if pycode.parse(code) is None:
        return None
    tree = pycode.parse_source(code)
    for node in ast.walk(tree):
        rows = node.values if isinstance(node, ast.Dict) else getattr(node, "elts", [])
        if not (models := [row for row in rows if text_of(row) in known]):
            continue
        filled = [new_row(models, number, text) for number, text in enumerate(texts, 1)]
        if isinstance(node, ast.Dict):
            node.keys = [ast.Constant(number + 1) for number in range(len(texts))]
            node.values = filled
        elif isinstance(node, ast.List | ast.Tuple):
            node.elts = filled
        return ast.unparse(tree)
    return None


def _cells(row: ast.expr) -> list[ast.expr]:
    if isinstance(row, ast.Call) and not label_of(row):
        return [*row.args, *(keyword.value for keyword in row.keywords)]
    return getattr(row, "elts", [row])


def text_of(row: ast.expr) -> str:
    """What a row says of its step, as the miner reads it."""
    cells = _cells(row)
    description = next(filter(label_of, cells[len(cells) > 1 :]), None)
    label = row_label(description, row)
    return label.text if label else ""


def new_row(models: Sequence[ast.expr], number: int, text: str) -> ast.expr:
    """A row like the others. If any of them has a cell for the expected result, it uses that."""
    model = next(filter(expectation_of, models), models[0])
    cell = expectation_of(model)
    action, expected = action_and_expected(text) if cell else (text, "")
    cells: list[ast.expr] = [ast.Constant(number), ast.Constant(action)]
    cells = cells[-len(_cells(model)[:2]) :]
    name = next((k.arg for k in getattr(model, "keywords", ()) if k.value is cell), None)
    # Tuples may be unpacked, so all of them have the cell.
    if cell and not name and (expected or not isinstance(model, ast.Call)):
        cells.append(ast.Constant(expected))
    if isinstance(model, ast.Call) and not label_of(model):
        keywords = [ast.keyword(name, ast.Constant(expected))] if name and expected else []
        return ast.Call(model.func, cells, keywords)
    return ast.Tuple(cells) if len(cells) > 1 else cells[0]
