"""What an .xlsx file's formatting adds to its cells: 0.5 is shown as 50%, a step is struck out."""

import io
import re
import xml.etree.ElementTree as ET
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from stepsmith.procedures.notes import Notes
from stepsmith.procedures.syntax import parse_xml
from stepsmith.tables import Sheet, column_number

_BUILT_IN = {"2": "0.00", "4": "0.00", "9": "0%", "10": "0.00%"}
_LITERAL = r'(?:"[^"]*"|\\.|[ $£€¥])*'
_NUMBER_FORMAT = re.compile(rf"({_LITERAL})[#,]*(0+)(?:\.(0+))?(%?)({_LITERAL})")
_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^>]*? s="(\d{1,9})"([^>]*)(?<!/)>')


@dataclass(frozen=True)
class _Style:
    struck: bool
    number: re.Match[str] | None


def as_shown(sheets: list[Sheet], data: bytes, notes: Notes) -> list[Sheet]:
    """The sheets with their numbers as Excel shows them, and without the struck-out cells."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            styles = dict(_styles(parse_xml(archive.read("xl/styles.xml"))))
            strings = "xl/sharedStrings.xml"
            if strings in archive.namelist() and b"<strike" in archive.read(strings):
                notes.add("the document", "some cells are partly struck out; read those in full")
            parts = _parts(archive) if styles else {}
            return [
                _restyled(sheet, archive.read(parts[sheet.name]), styles, notes)
                if sheet.name in parts
                else sheet
                for sheet in sheets
            ]
    except (KeyError, zipfile.BadZipFile, zlib.error):
        return sheets  # Other kinds of workbook keep their formatting in other ways.


def _styles(root: ET.Element) -> Iterator[tuple[int, _Style]]:
    """Only those that change what a cell says."""
    codes = _BUILT_IN | {
        f.get("numFmtId", ""): f.get("formatCode", "") for f in root.iter("numFmt")
    }
    struck = {
        str(number)
        for number, font in enumerate(root.iterfind("fonts/font"))
        if any(mark.get("val") not in ("0", "false") for mark in font.iter("strike"))
    }
    for number, style in enumerate(root.iterfind("cellXfs/xf")):
        code = codes.get(style.get("numFmtId", ""), "").partition(";")[0]
        found = _Style(style.get("fontId") in struck, _NUMBER_FORMAT.fullmatch(code))
        if found.struck or found.number:
            yield number, found


def _parts(archive: zipfile.ZipFile) -> dict[str, str]:
    links = parse_xml(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "").removeprefix("/xl/") for link in links}
    listed = parse_xml(archive.read("xl/workbook.xml")).iter("sheet")
    return {sheet.get("name", ""): f"xl/{targets[sheet.get('id')]}" for sheet in listed}


def _restyled(sheet: Sheet, xml: bytes, styles: dict[int, _Style], notes: Notes) -> Sheet:
    rows = {row.number: row for row in sheet.rows}
    for cell in _CELL.finditer(xml):
        style, row = styles.get(int(cell[3])), rows.get(int(cell[2]))
        column = column_number(cell[1]) - 1
        if not style or not row or not (text := row.cell(column)):
            continue
        if style.struck:
            notes.left_out(sheet.where(row), "struck-out text", text)
            text = ""
        elif style.number and not re.search(rb' t="(?!n")', cell[0]):
            text = _formatted(text, style.number)
        rows[row.number] = replace(row, cells=(*row.cells[:column], text, *row.cells[column + 1 :]))
    return replace(sheet, rows=tuple(rows.values()))


def _formatted(text: str, form: re.Match[str]) -> str:
    if not re.fullmatch(r"-?\d+(\.\d+)?", text):
        return text
    before, whole, decimals, percent, after = (part or "" for part in form.groups())
    number = float(text) * (100 if percent else 1)
    width = len(whole) + len(decimals) + bool(decimals)
    shown = f"{number:0{width}.{len(decimals)}f}"
    if abs(float(shown) - number) > 1e-9:
        shown = f"{number:.15g}"  # Rounding would change a limit.
    return re.sub(r'["\\]', "", f"{before}{shown}{percent}{after}")
