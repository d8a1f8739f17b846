"""Rewriting a table of steps, or of named values, as the list that it stands for."""

import re
from collections.abc import Iterator, Sequence

from stepsmith.procedures.blocks import MINOR_HEADING, Heading, Item, Paragraph, Row, Table
from stepsmith.procedures.labels import Label, split_step
from stepsmith.procedures.names import column_role, is_filler, section_role
from stepsmith.procedures.notes import Notes

Token = Heading | Paragraph | Item | Label

_STEP_NUMBER = re.compile(
    r"(?:step\s*)?#?(\d{1,6}(?:\.\d+)*[a-z]?|(?-i:[a-z])|[A-Z](?=[.)]))[.):]?", re.IGNORECASE
)
_NUMBERED_LINE = re.compile(r"^\s*(\d{1,4})[.)]\s+", re.MULTILINE)
_HEADER_SEARCH_ROWS = 10


def expand_table(table: Table, notes: Notes) -> Iterator[Token]:
    rows = [row for row in table.rows if any(row.cells)]
    if _is_form(rows):
        for row in rows:
            name, value = row.cells
            whole = Paragraph(f"{name}: {value}", row.where)
            role = section_role(name) or "remark"
            yield from _labelled(role, value, whole)
        return
    for position, header in enumerate(rows[:_HEADER_SEARCH_ROWS]):
        body = rows[position + 1 :]
        columns = _columns(header, body)
        if _holds_steps(columns, header):
            for row in rows[:position]:
                notes.left_out(row.where, "a row above the header", " | ".join(row.cells))
            yield from _step_rows(header, body, columns, notes)
            return
    yield Paragraph(table.text, table.where, verbatim=True)


def _is_form(rows: Sequence[Row]) -> bool:
    """Whether the names run down the first column: `| ID | TC-1 |`, `| Title | Log in |`."""
    if not rows or any(len(row.cells) != 2 for row in rows):
        return False
    roles = {section_role(row.cells[0]) for row in rows}
    has_header = all(column_role(cell)[0] for cell in rows[0].cells)
    return not has_header and bool(roles & {"id", "preconditions", "steps"})


def _cell(row: Row, column: int | None) -> str:
    return row.cells[column] if column is not None and column < len(row.cells) else ""


def _columns(header: Row, body: Sequence[Row]) -> dict[str, int]:
    columns: dict[str, int] = {}
    ranked = sorted(enumerate(map(column_role, header.cells)), key=lambda entry: entry[1][1])
    for column, (role, _) in ranked:
        values = [value for row in body if (value := _cell(row, column))]
        # "Step" heads the numbers in one table and the actions in the next.
        may_count = role == "action" or not header.cells[column]
        if may_count and values and all(_STEP_NUMBER.fullmatch(value) for value in values):
            role = "number"
        if role:
            columns.setdefault(role, column)
    if "id" in columns and not {"title", "number"} & columns.keys():
        ids = [_cell(row, columns["id"]) for row in body]
        packed = any(_NUMBERED_LINE.match(_cell(row, columns.get("action"))) for row in body)
        if all(ids) and len(set(ids)) == len(ids) and not packed:
            columns["number"] = columns.pop("id")
    return columns


def _holds_steps(columns: dict[str, int], header: Row) -> bool:
    if "action" not in columns:
        return False
    # A "Description" alone may as well describe a revision or a setting.
    named = section_role(header.cells[columns["action"]]) != "description"
    counts_steps = "step" in _cell(header, columns.get("number")).casefold()
    return named or counts_steps or "expected" in columns


def _step_rows(
    header: Row, body: Sequence[Row], columns: dict[str, int], notes: Notes
) -> Iterator[Token]:
    for column in range(max(len(row.cells) for row in (header, *body))):
        if column not in columns.values():
            values = "; ".join(value for row in body if (value := _cell(row, column)))
            name = _cell(header, column) or column + 1
            notes.left_out(header.where, f'the column "{name}"', values)
    case = {"id": "", "title": ""}
    count = 0
    for row in body:
        if row.cells == header.cells:
            continue
        cells = {role: _cell(row, column) for role, column in columns.items()}
        named = {role: cells[role] for role in case if cells.get(role)}
        if any(case[role] != value for role, value in named.items()):
            case, count = {"id": "", "title": ""} | named, 0
            yield Heading(case["title"] or case["id"], row.where, MINOR_HEADING + 1)
            if case["id"]:
                yield Label("id", case["id"], Paragraph(case["id"], row.where))
        for role in ("preconditions", "requirements"):
            if cells.get(role):
                yield Label(role, cells[role], Paragraph(cells[role], row.where))
        if not any(cells.get(role) for role in ("action", "expected", "data")):
            if not _STEP_NUMBER.fullmatch(cells.get("number", "")):
                notes.left_out(row.where, "a row with no action", cells.get("number", ""))
            continue
        if named and "number" not in columns and _NUMBERED_LINE.match(cells["action"]):
            for name in ("steps", "expected", "data"):
                text = cells.get("action" if name == "steps" else name, "")
                yield from _labelled(name, text, Paragraph(text, row.where))
            continue
        printed = cells.get("number", "")
        if cells["action"] or printed or not count:
            count += 1
            number = _STEP_NUMBER.fullmatch(printed)
            label = number[1] if number else printed or str(count)
            yield Item(split_step(cells["action"])[1], row.where, label=label)
        for role in ("data", "expected"):
            if not is_filler(text := cells.get(role, "")):
                yield Label(role, text, Paragraph(text, row.where, indent=1))


def _labelled(role: str, text: str, whole: Paragraph) -> Iterator[Token]:
    """A cell as a section. Only explicit numbers split it: a line break alone does not."""
    lead, *numbered = _NUMBERED_LINE.split(text)
    yield Label(role, lead.strip(), whole)
    for label, item in zip(numbered[::2], numbered[1::2], strict=True):
        yield Item(item.strip(), whole.where, label=label)
