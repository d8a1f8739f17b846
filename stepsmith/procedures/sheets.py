"""Workbooks and CSV files: each sheet is a table, and may be a case of its own."""

import re
from dataclasses import replace
from pathlib import Path

from stepsmith.procedures import limits
from stepsmith.procedures.accounting import with_nearby
from stepsmith.procedures.assemble import assemble
from stepsmith.procedures.blocks import Row, Table, tidy
from stepsmith.procedures.cell_formats import Look, as_shown, xlsx_looks
from stepsmith.procedures.columns import Choices, header_score
from stepsmith.procedures.labels import split_case_id
from stepsmith.procedures.limits import Unreadable
from stepsmith.procedures.notes import Notes, unread_text
from stepsmith.procedures.older_workbooks import ods_looks, xls_looks
from stepsmith.procedures.parameters import with_table
from stepsmith.procedures.tables import is_header
from stepsmith.records import Procedure, Unread
from stepsmith.tables import HEADER_SEARCH_ROWS, OLD_OFFICE, ZIP, Sheet, read_sheets

_HIDDEN_ROWS = "hidden rows"
_UNNAMED = re.compile(r"(?i)(sheet|tabelle|feuil|hoja|blad|foglio|planilha|лист)? ?\d*")


def read_spreadsheet(
    path: Path, data: bytes, encoding: str | None, notes: Notes, choices: Choices
) -> list[Procedure]:
    sheets = read_sheets(path, lambda cells: header_score(cells, choices), encoding=encoding)
    limits.check(sum(len(sheet.rows) for sheet in sheets), limits.STEPS * 2, "rows")
    looks = _looks(data, sheets)
    procedures: list[Procedure] = []
    others: list[Table] = []
    for sheet in sheets:
        look = looks.get(sheet.name, Look())
        sheet, hidden = _without_hidden_rows(as_shown(sheet, look, notes), look, notes)
        table = _table(sheet)
        if not table.rows:
            continue
        if sheet.hidden or notes.settled.of_name(sheet.name) == "ignore":
            what = "a hidden sheet" if sheet.hidden else "an ignored sheet"
            notes.left_out(table.where, what, table.text)
            continue
        _refuse_spilled_rows(sheet, table, choices)
        outside: list[Unread] = []
        with notes.collecting(outside):
            found = assemble([table], notes, choices)
        if not found:
            others.append(table)
            outside = [
                unread_text(t.where, f'the sheet "{sheet.name}"', t.text, sheet.name)
                for t in outside
            ]
        else:
            found = with_nearby(found, hidden, _HIDDEN_ROWS)
            found = _with_hidden_columns(found, table, look, choices)
        if len(found) == 1:
            found = [replace(found[0], unread=(*found[0].unread, *outside))]
        else:
            notes.outside += outside
        procedures.extend(_named(found, sheet.name))
    if others and not procedures:
        rows = (row for table in others for row in table.rows[:HEADER_SEARCH_ROWS])
        best = max(rows, key=lambda row: (header_score(row.cells, choices), len(row.filled)))
        if is_header(best, choices, again=True):
            raise Unreadable(f"has no steps below its header ({best.where}). Add some.")
        missing = "".join(f' No column is headed "{name}".' for name in choices.missing())
        raise Unreadable(
            f"has no steps under a column of actions ({best.where} reads: "
            f"{' | '.join(best.filled)[:300]}).{missing} "
            'Name that column with --columns "action=HEADER", or head it "Action".'
        )
    return [with_table(procedure, [table.rows for table in others]) for procedure in procedures]


def _looks(data: bytes, sheets: list[Sheet]) -> dict[str, Look]:
    if data.startswith(OLD_OFFICE):
        return xls_looks(data, sheets)
    return (xlsx_looks(data, sheets) or ods_looks(data)) if data.startswith(ZIP) else {}


def _without_hidden_rows(
    sheet: Sheet, look: Look, notes: Notes
) -> tuple[Sheet, list[tuple[str, str, str]]]:
    """A hidden row may be retired, or only filtered from view. A person has to say which."""
    if notes.settled.of_name(_HIDDEN_ROWS) not in ("", "ignore") or not look.hidden_rows:
        return sheet, []
    hidden = [
        (sheet.where(row), "a hidden row", " | ".join(filter(None, row.cells)))
        for row in sheet.rows
        if row.number in look.hidden_rows and any(row.cells)
    ]
    if hidden:
        notes.left_out_values(hidden[0][0], _HIDDEN_ROWS, [text for _, _, text in hidden])
    shown = tuple(row for row in sheet.rows if row.number not in look.hidden_rows)
    return replace(sheet, rows=shown), hidden


def _with_hidden_columns(
    procedures: list[Procedure], table: Table, look: Look, choices: Choices
) -> list[Procedure]:
    """A hidden column of actions, results or data is read, and needs a person to confirm it."""
    header = next((row for row in table.rows if is_header(row, choices)), None)
    unread = [
        unread_text(header.where, f'the hidden column "{name}"', name, name)
        for place in sorted(look.hidden_columns)
        if header
        and not choices.role(name := header.cell(place))
        and {"action", "expected", "data"} & set(choices.candidates(name))
    ]
    return [replace(each, unread=(*each.unread, *unread)) for each in procedures]


def _table(sheet: Sheet) -> Table:
    banners = {merge.rows.start for merge in sheet.merges if len(merge.columns) > 2}
    continued: dict[int, list[int]] = {}
    last = sheet.rows[-1].number if sheet.rows else 0
    for merge in sheet.merges:
        for number in range(merge.rows.start + 1, min(merge.rows.stop, last + 1)):
            continued.setdefault(number, []).append(merge.columns.start)
    rows = (
        Row(
            tuple(cell and tidy(cell) for cell in row.cells),
            sheet.where(row),
            spans=row.number in banners,
            continued=tuple(continued.get(row.number, ())),
        )
        for row in sheet.rows
    )
    return Table(tuple(row for row in rows if any(row.cells)), sheet.name or "line 1")


def _refuse_spilled_rows(sheet: Sheet, table: Table, choices: Choices) -> None:
    """An unquoted separator shifts the rest of its row, so that half an action becomes a result."""
    head = [] if sheet.name else table.rows[:HEADER_SEARCH_ROWS]
    headers = [row for row in head if is_header(row, choices)]
    if not headers:
        return
    header = max(headers, key=lambda row: len(row.cells))
    for row in table.rows[table.rows.index(header) :]:
        if any(row.cells[len(header.cells) :]) and not is_header(row, choices, again=True):
            raise Unreadable(
                f"has more fields on {row.where} than in its header. "
                "Put text that holds the separator in double quotes."
            )


def _named(procedures: list[Procedure], name: str) -> list[Procedure]:
    if len(procedures) != 1 or _UNNAMED.fullmatch(name.strip()):
        return procedures
    (procedure,) = procedures
    case_id, title = split_case_id(name.strip())
    if procedure.id and not case_id:
        return procedures
    return [replace(procedure, id=procedure.id or case_id, title=procedure.title or title)]
