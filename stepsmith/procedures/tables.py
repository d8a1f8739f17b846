"""Rewriting a table as the cases, the steps or the named values that it stands for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stepsmith.procedures import cells
from stepsmith.procedures.blocks import (
    MINOR_HEADING,
    Heading,
    Paragraph,
    Row,
    Table,
    TableText,
    Unplaced,
)
from stepsmith.procedures.columns import Choices, Columns, map_columns
from stepsmith.procedures.labels import (
    Label,
    Token,
    opens_list,
    split_case_id,
    split_label,
    step_number,
)
from stepsmith.procedures.names import VAGUE_ACTIONS, fold, section_role
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.rows import (
    CASE_FIELDS,
    read_cases,
    report_columns,
    steps_in_rows,
    with_merged_results,
)
from stepsmith.procedures.sections import STEP_ROLES, Case

_OPENING_ROLES = ("id", "title", "description", "preconditions")


@dataclass(frozen=True, kw_only=True)
class TableCase(Heading):
    """A whole case from a table of cases."""

    case: Case


class Break(Heading):
    """Where a new case begins, if steps came before it and their numbers start again after it."""


def expand_table(table: Table, notes: Notes, choices: Choices) -> Iterator[Token]:
    rows = [row for row in table.rows if any(row.cells)]
    parts = _parts(rows, choices)
    if not any(columns for columns, _ in parts):
        if _is_form(rows):
            yield from _form(rows)
        elif rows:
            yield TableText(table.text, table.where, verbatim=True, rows=tuple(rows))
        return
    of_cases = any(columns and columns.has_cases for columns, _ in parts)
    # Where one table holds several cases, the names above its first header come round again.
    form_names = {
        row.filled[0]
        for row in parts[0][1]
        if len(row.filled[0]) > 3 and not step_number(row.filled[0])
    }
    for columns, body in parts:
        if columns and columns.has_cases:
            report_columns(columns, body, notes)
            for case in read_cases(columns, body, notes):
                yield TableCase(case.title, case.where, MINOR_HEADING + 1, case=case)
        elif columns:
            yield from _steps_and_forms(columns, body, form_names, notes)
        elif of_cases:
            for row in body:
                notes.aside(row.where, "a row above the header", " | ".join(row.filled))
        else:
            yield from _form(list(_without_steps(body)))


def _without_steps(rows: Sequence[Row]) -> Iterator[Row]:
    """Above a header of steps, "Procedure | Log in" is a title and "Steps" a mere banner."""
    for row in rows:
        first, *values = row.filled
        if section_role(first) != "steps" or any(map(opens_list, values)):
            yield row
        elif values:
            yield row.with_cell(row.cells.index(first), "Title")


def continues(table: Table, above: Table, choices: Choices) -> bool:
    """Whether a table is only more rows of the table of steps directly above it."""
    rows = [row for row in table.rows if any(row.cells)]
    if not rows or not above.rows or len(rows[0].cells) != len(above.rows[-1].cells):
        return False
    if _is_form(rows) or all(map(choices.candidates, rows[0].filled)):
        return False
    if any(is_header(row, choices, again=True) for row in rows):
        return False
    return any(is_header(row, choices, again=True) for row in above.rows[:10])


def is_header(row: Row, choices: Choices, *, again: bool = False) -> bool:
    """Whether a row names the columns of steps. Below a first header, it takes more to say so."""
    names = row.filled
    roles = [choices.candidates(name) for name in names]
    actions = [name for name, options in zip(names, roles, strict=True) if "action" in options]
    known = sum(map(bool, roles))
    if not actions:
        return False
    if again:
        return known >= max(2, 0.6 * len(names)) and len(set(names)) > 1
    # In "Steps | 1. Open it", the second cell is a value.
    values = [name for name, options in zip(names, roles, strict=True) if not options]
    if len(values) >= known and any(opens_list(value) or len(value) > 60 for value in values):
        return False
    return known > 1 or fold(actions[0]) not in VAGUE_ACTIONS or bool(choices.role(actions[0]))


def _parts(rows: Sequence[Row], choices: Choices) -> list[tuple[Columns | None, list[Row]]]:
    """The rows under each header, and those under none."""
    strict = _is_form(rows) or any(is_header(row, choices, again=True) for row in rows)
    wide = any(len(row.filled) > 1 for row in rows)
    runs: list[tuple[Row | None, list[Row]]] = [(None, [])]
    for row in rows:
        header = runs[-1][0]
        if header and _names(row) == _names(header):
            continue
        if is_header(row, choices, again=bool(header) or strict) and (
            len(row.filled) > 1 or not wide
        ):
            runs.append((row, []))
        else:
            runs[-1][1].append(row)
    parts: list[tuple[Columns | None, list[Row]]] = []
    for header, body in runs:
        columns = map_columns(header, body, choices) if header and body else None
        if columns or not parts:
            parts.append((columns, body))
        elif header and not parts[-1][0]:
            parts[-1][1].extend([header, *body])
        elif header:
            parts.append((None, [header, *body]))
    return parts


def _names(row: Row) -> list[str]:
    return [name.casefold() for name in row.filled]


def _is_form(rows: Sequence[Row]) -> bool:
    """Whether names stand beside their values: `| ID | TC-1 |`, `| Title | Log in |`."""
    roles = set()
    for row in rows:
        first, *others = row.filled
        if len(others) % 2 and not section_role(others[0]):
            roles.add(section_role(first))
        elif ":" in first:
            roles.add(split_label(first)[0])
        elif not others:
            roles.add(section_role(first).replace("steps", ""))
    if len(rows) == 2 and all(map(section_role, rows[0].filled)):
        return {"id", "title"} <= set(map(section_role, rows[0].filled))
    if rows and len(rows[0].filled) > 1 and all(map(section_role, rows[0].filled)):
        return False
    return bool(roles & {"id", "preconditions"}) or ("steps" in roles and len(roles - {""}) > 1)


def _steps_and_forms(
    columns: Columns, body: Sequence[Row], form_names: set[str], notes: Notes
) -> Iterator[Token]:
    runs: list[tuple[bool, list[Row]]] = []
    for row in with_merged_results(columns, body):
        above = runs[-1][1][-1] if runs and not runs[-1][0] else None
        is_step = row.filled[0] not in form_names and _is_step(columns, row, above)
        restarts = is_step and step_number(columns.value(row, "number")) == "1"
        if not runs or runs[-1][0] != is_step or restarts:
            runs.append((is_step, []))
        runs[-1][1].append(row)
    report_columns(columns, [row for is_step, rows in runs if is_step for row in rows], notes)
    count = 0
    for is_step, rows in runs:
        if not is_step:
            tokens = list(_form(rows))
            count = 0 if any(isinstance(token, Heading) for token in tokens) else count
            yield from tokens
            continue
        if steps := cells.labelled_steps(steps_in_rows(columns, rows, notes), count + 1):
            unread = tuple(text for row in rows for text in columns.unread(row))
            yield Break("", rows[0].where, MINOR_HEADING)
            yield from (replace(steps[0], unread=unread), *steps[1:])
            count = int(steps[-1].label) if steps[-1].label.isdecimal() else count + len(steps)
        for role in CASE_FIELDS:
            found = {value: row.where for row in rows for value in columns.values(row, role)}
            for value, where in found.items():
                yield from _labelled(role, role.replace("postconditions", "expected"), value, where)


def _is_step(columns: Columns, row: Row, above: Row | None) -> bool:
    printed = columns.value(row, "number")
    if step_number(printed):
        return True
    first, alone = row.filled[0], len(row.filled) == 1
    if row.is_banner or (above and _awaits_values(above) and (alone or "number" in columns.places)):
        return False
    if first == columns.value(row, "action"):
        case_id, title = split_case_id(first)
        titled = bool(case_id and title) and first.casefold().startswith(("test", "tc"))
        named = section_role(first) and (first.endswith(":") or "number" in columns.places)
        return not (
            (alone and (titled or named)) or (section_role(first) in ("id", "title") and named)
        )
    if first == printed and alone:
        return False
    return (
        first in (columns.value(row, "expected"), columns.value(row, "data"))
        or not (split_label(first)[0])
    )


def _awaits_values(row: Row) -> bool:
    """Whether a row is only names, whose values stand below them."""
    roles = [section_role(name) for name in row.filled]
    return all(roles) and not (len(roles) == 1 and roles[0] in STEP_ROLES)


def _form(rows: Sequence[Row]) -> Iterator[Token]:
    position = 0
    while position < len(rows):
        row, below = rows[position], rows[position + 1 : position + 2]
        position += 1
        names = row.filled
        stacked = below and all(map(section_role, names)) and not split_label(below[0].filled[0])[0]
        if stacked and len(names) == 1:
            names, position = [names[0], "\n".join(below[0].filled)], position + 1
        elif stacked:
            columns = range(max(len(row.cells), len(below[0].cells)))
            names, position = [r.cell(n) for n in columns for r in (row, below[0])], position + 1
            names = list(filter(None, names))
        yield from _form_row(names, row.where)


def _form_row(texts: Sequence[str], where: str) -> Iterator[Token]:
    fields: list[tuple[str, list[str]]] = [("", [])]
    for text in texts:
        name, values = fields[-1]
        # Directly after a name stands its value, even if that reads like a name: "Title | Setup".
        if name and not values and not (text.endswith(":") and section_role(text)):
            values.append(text)
        elif section_role(text):
            fields.append((text, []))
        elif split_label(text)[0]:
            fields.extend([*_fields_in(text), ("", [])])
        elif name or (len(values) == 2 and not len(texts) % 2):
            fields.append(("", [text]))
        else:
            values.append(text)
    for name, values in fields:
        if name:
            yield from _labelled(
                name,
                split_label(f"{name}:")[0] or section_role(name),
                "\n".join(values).strip(),
                where,
            )
        elif len(texts) == 1 and values and split_case_id(values[0])[0]:
            yield Heading(" ".join(values[0].split()), where, MINOR_HEADING)
        elif len(values) == 2 and len(values[0]) < 40:
            yield Unplaced(
                values[1], where, kind="a row that is not a step", name=values[0].rstrip(": ")
            )
        elif values:
            yield Unplaced(" | ".join(values), where, kind="a row that is not a step")


def _fields_in(cell: str) -> list[tuple[str, list[str]]]:
    """The "Name: value" lines of one cell. A name that is unknown and has no value is no field."""
    fields: list[tuple[str, list[str]]] = []
    lines = cell.split("\n")
    for line in lines:
        role, rest = split_label(line)
        if role and (":" in line or not fields):
            fields.append((line.removesuffix(rest).strip(" :-–—"), [rest]))
        elif all(each.endswith(":") for each in lines):
            fields.append(("", [line]))
        else:
            fields[-1][1].append(line)
    return fields


def _labelled(name: str, role: str, text: str, where: str) -> Iterator[Token]:
    """A cell as a section."""
    whole = Paragraph(f"{name.rstrip(': ')}: {text}", where)
    if role in _OPENING_ROLES:
        yield Break("", where, MINOR_HEADING)
    if role in ("id", "title", "remark"):
        if text:
            yield Label(role, text, whole)
    elif text or role in STEP_ROLES:
        yield Label(role, "", replace(whole, text=f"{name.rstrip(': ')}:"))
        yield from cells.field_tokens(role, text, where) if text else ()
