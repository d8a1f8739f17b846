"""Workbooks and CSV files: each sheet is a table, and may be a case of its own."""

import re
from dataclasses import replace
from pathlib import Path

from stepsmith.procedures import limits
from stepsmith.procedures.assemble import assemble
from stepsmith.procedures.blocks import Row, Table, tidy
from stepsmith.procedures.cell_formats import as_shown
from stepsmith.procedures.columns import Choices, header_score
from stepsmith.procedures.labels import split_case_id
from stepsmith.procedures.limits import Unreadable
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.parameters import with_table
from stepsmith.procedures.tables import is_header
from stepsmith.records import Procedure
from stepsmith.tables import HEADER_SEARCH_ROWS, ZIP, Sheet, read_sheets

_UNNAMED = re.compile(r"(?i)(sheet|tabelle|feuil|hoja|blad|foglio|planilha|лист)? ?\d*")


def read_spreadsheet(
    path: Path, data: bytes, encoding: str | None, notes: Notes, choices: Choices
) -> list[Procedure]:
    sheets = read_sheets(path, lambda cells: header_score(cells, choices), encoding=encoding)
    limits.check(sum(len(sheet.rows) for sheet in sheets), limits.STEPS * 2, "rows")
    sheets = as_shown(sheets, data, notes) if data.startswith(ZIP) else sheets
    procedures: list[Procedure] = []
    others: list[Table] = []
    for sheet in sheets:
        table = _table(sheet)
        if not table.rows:
            continue
        if sheet.hidden:
            notes.left_out(table.where, "a hidden sheet", table.text)
            continue
        _refuse_spilled_rows(sheet, table, choices)
        found = assemble([table], notes, choices)
        if not found:
            others.append(table)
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
