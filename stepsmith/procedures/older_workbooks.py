"""Struck-out, raised, hidden, failed, merged and commented cells in .xls and .ods files."""

import io
import xml.etree.ElementTree as ET
import zipfile
from collections.abc import Iterator
from typing import Any

from stepsmith.procedures.cell_formats import NO_VALUE, Look, Run
from stepsmith.procedures.limits import STEPS, Unreadable
from stepsmith.procedures.syntax import parse_xml
from stepsmith.procedures.word_styles import whole_number
from stepsmith.tables import Merge, Sheet

_SUPERSCRIPT = 1
_SIGNS = (
    b"line-through",
    b"text-position",
    b"visibility=",
    b"formula=",
    b":annotation",
    b"-spanned",
)


def xls_looks(data: bytes, sheets: list[Sheet]) -> dict[str, Look]:
    import xlrd

    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())
        return {each.name: _xls_look(book, each) for each in sheets}
    # On a damaged file, the library lets errors of every type through.
    except Exception as error:
        raise Unreadable(
            f"has formatting that cannot be read ({error}). Save it as .xlsx."
        ) from None


def _xls_look(book: Any, values: Sheet) -> Look:
    import xlrd

    sheet = book.sheet_by_name(values.name)
    look = Look(
        hidden_rows={number + 1 for number, row in sheet.rowinfo_map.items() if row.hidden},
        hidden_columns={number for number, column in sheet.colinfo_map.items() if column.hidden},
        comments=[(number + 1, note.text) for (number, _), note in sheet.cell_note_map.items()],
    )
    rows = {row.number: row for row in values.rows}
    for number in range(sheet.nrows):
        for column, cell in enumerate(sheet.row(number)):
            bare = text = rows[number + 1].cell(column) if number + 1 in rows else ""
            changes = sheet.rich_text_runlist_map.get((number, column), [])
            if cell.ctype == xlrd.XL_CELL_ERROR:
                text = xlrd.error_text_from_code.get(cell.value, "#VALUE!")
            elif changes:
                text = cell.value
            starts = [(0, book.xf_list[cell.xf_index].font_index), *changes]
            ends = [*(start for start, _ in changes), len(text)]
            runs = [
                Run(text[start:end], bool(font.struck_out), font.escapement == _SUPERSCRIPT)
                for (start, index), end in zip(starts, ends, strict=True)
                for font in [book.font_list[index]]
            ]
            if text and runs != [Run(bare)]:
                look.cells[number + 1, column] = runs
    return look


def ods_looks(data: bytes) -> dict[str, Look]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        content = archive.read("content.xml") if "content.xml" in archive.namelist() else b""
    if not any(sign in content for sign in _SIGNS):
        return {}
    root = parse_xml(content)
    fonts = {
        style.get("name"): font.attrib
        for style in root.iter("style")
        for font in style.iter("text-properties")
    }
    return {table.get("name", ""): _ods_look(table, fonts) for table in root.iter("table")}


def _repeated(elements: list[ET.Element], unit: str) -> Iterator[tuple[range, ET.Element]]:
    start = 0
    for element in elements:
        end = start + whole_number(element.get(f"number-{unit}-repeated"), 1)
        yield range(start, min(end, 2 * STEPS)), element
        start = end


def _ods_look(table: ET.Element, fonts: dict[str | None, dict[str, str]]) -> Look:
    look = Look()
    columns = list(_repeated(list(table.iter("table-column")), "columns"))
    for places, column in columns:
        look.hidden_columns.update(
            places if column.get("visibility", "visible") != "visible" else ()
        )
    for numbers, row in _repeated(list(table.iter("table-row")), "rows"):
        if row.get("visibility", "visible") != "visible":
            look.hidden_rows.update(number + 1 for number in numbers)
        for places, cell in _repeated(list(row), "columns"):
            top, down = numbers.start + 1, whole_number(cell.get("number-rows-spanned"), 1)
            left, across = places.start, whole_number(cell.get("number-columns-spanned"), 1)
            if down * across > 1:
                look.merges.append(Merge(range(top, top + down), range(left, left + across)))
            usual = (c.get("default-cell-style-name") for at, c in columns if places.start in at)
            font = fonts.get(cell.get("style-name") or next(usual, None), {})
            runs = [
                run
                for line in cell.findall("p")
                for run in (Run("\n"), *_ods_runs(line, font, fonts))
            ][1:]
            remarks = ["".join(line.itertext()) for line in cell.iterfind("annotation/p")]
            look.comments += [(numbers.start + 1, "\n".join(remarks))] if remarks else []
            if cell.get("formula") and not runs and not cell.get("value-type"):
                runs = [Run(NO_VALUE)]
            if cell.get("formula") or any(run.struck or run.raised for run in runs):
                look.cells |= {(n + 1, place): runs for n in numbers for place in places}
    return look


def _ods_runs(
    element: ET.Element, font: dict[str, str], fonts: dict[str | None, dict[str, str]]
) -> Iterator[Run]:
    font = font | fonts.get(element.get("style-name"), {})
    struck = font.get("text-line-through-style", "none") != "none"
    raised = not font.get("text-position", "0").startswith(("0", "-", "sub"))
    spacing = {"s": " ", "tab": "\t", "line-break": "\n"}
    yield Run(element.text or spacing.get(element.tag, ""), struck, raised)
    for child in element:
        yield from _ods_runs(child, font, fonts)
        yield Run(child.tail or "", struck, raised)
