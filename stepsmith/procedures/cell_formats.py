"""What a workbook shows that its bare values do not: 50% for 0.5, struck-out text, an error."""

import html
import io
import posixpath
import re
import xml.etree.ElementTree as ET
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from stepsmith.procedures.blocks import UNSURE
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.syntax import parse_xml
from stepsmith.tables import Merge, Row, Sheet, column_number

_BUILT_IN = {"2": "0.00", "4": "0.00", "9": "0%", "10": "0.00%"}
_LITERAL = r'(?:"[^"]*"|\\.|[ $£€¥])*'
_NUMBER_FORMAT = re.compile(rf"({_LITERAL})[#,]*(0+)(?:\.(0+))?(%?)({_LITERAL})")
_CELL = re.compile(
    rb'<(?:\w+:)?c(?=[^>]* r="([A-Z]{1,3})(\d{1,9})")( [^>]*)(?<!/)>(.*?)</(?:\w+:)?c>', re.DOTALL
)
_RICH = re.compile(rb"[<:](?:strike|vertAlign)\b")
_UNUSUAL = re.compile(rb' t="e"|[<:](?:f|strike|vertAlign)[ />]')
_HIDDEN = re.compile(rb'[<:](row|col)( [^>]*\bhidden="(?:1|true)"[^>]*)>')
_THREAD_NOTICE = re.compile(r"(?s)^\[Threaded comment\].*?Comment:")
_RAISED = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
NO_VALUE = UNSURE.format("a formula has no stored value; open the workbook and save it again")


@dataclass(frozen=True)
class Run:
    """A stretch of a cell's text in one font."""

    text: str
    struck: bool = False
    raised: bool = False


@dataclass
class Look:
    """How a sheet differs from its bare values. Rows count from 1, and columns from 0."""

    cells: dict[tuple[int, int], list[Run]] = field(default_factory=dict)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    comments: list[tuple[int, str]] = field(default_factory=list)
    """Each after its row."""
    merges: list[Merge] = field(default_factory=list)
    """Those that the reader of the bare values does not report."""


def as_shown(sheet: Sheet, look: Look, notes: Notes) -> Sheet:
    for number, comment in look.comments:
        notes.aside(sheet.where(Row(number, ())), "a comment", comment)
    rows = {row.number: row for row in sheet.rows}
    for (number, column), runs in look.cells.items():
        row = rows.get(number, Row(number, ()))
        struck = " ".join(run.text for run in runs if run.struck)
        notes.left_out(sheet.where(row), "struck-out text", struck)
        text = "".join(_written(run) for run in runs if not run.struck)
        cells = (*map(row.cell, range(column)), text, *row.cells[column + 1 :])
        rows[number] = Row(number, cells)
    shown = tuple(rows[number] for number in sorted(rows))
    return replace(sheet, rows=shown, merges=(*sheet.merges, *look.merges))


def _written(run: Run) -> str:
    """2 with a raised 3 is not 23. The raised letters of "1st" are only type."""
    if not run.raised or run.text.strip() in ("", "st", "nd", "rd", "th", "®", "™"):
        return run.text
    return run.text.translate(_RAISED) if re.fullmatch(r"[-+−\d ]+", run.text) else f"^{run.text}"


@dataclass(frozen=True)
class _Style:
    struck: bool = False
    number: re.Match[str] | None = None


def xlsx_looks(data: bytes, sheets: Iterable[Sheet]) -> dict[str, Look]:
    """By the sheet's name."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = archive.namelist()

            def part(name: str) -> bytes:
                return archive.read(name) if name in names else b"<absent/>"

            styles = dict(_styles(parse_xml(part("xl/styles.xml"))))
            strings = part("xl/sharedStrings.xml")
            items = parse_xml(strings) if _RICH.search(strings) else ()
            rich = {n: item for n, item in enumerate(items) if item.find("r") is not None}
            parts = _parts(archive)
            return {
                sheet.name: replace(
                    _look(sheet, part(parts[sheet.name]), styles, rich),
                    comments=list(_comments(parts[sheet.name], part)),
                )
                for sheet in sheets
            }
    except (KeyError, zipfile.BadZipFile, zlib.error):
        return {}  # Other kinds of workbook keep their formatting in other ways.


def _is_struck(font: ET.Element) -> bool:
    return any(mark.get("val") not in ("0", "false") for mark in font.iter("strike"))


def _styles(root: ET.Element) -> Iterator[tuple[int, _Style]]:
    """Only those that change what a cell says."""
    codes = _BUILT_IN | {
        f.get("numFmtId", ""): f.get("formatCode", "") for f in root.iter("numFmt")
    }
    struck = {str(n) for n, font in enumerate(root.iterfind("fonts/font")) if _is_struck(font)}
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


def _comments(sheet: str, part: Callable[[str], bytes]) -> Iterator[tuple[int, str]]:
    """Excel keeps a copy of each threaded comment among these."""
    folder, name = posixpath.split(sheet)
    for link in parse_xml(part(f"{folder}/_rels/{name}.rels")):
        if link.get("Type", "").endswith("/comments"):
            target = posixpath.normpath(posixpath.join(folder, link.get("Target", "")))
            for comment in parse_xml(part(target.lstrip("/"))).iter("comment"):
                row = re.search(r"\d{1,9}", comment.get("ref", ""))
                text = "".join(run.text or "" for run in comment.iter("t"))
                yield int(row[0]) if row else 1, _THREAD_NOTICE.sub("", text)


def _number(name: bytes, attributes: bytes) -> int:
    found = re.search(rb' %s="(\d{1,9})"' % name, attributes)
    return int(found[1]) if found else 0


def _look(sheet: Sheet, xml: bytes, styles: dict[int, _Style], rich: dict[int, ET.Element]) -> Look:
    look = Look()
    for kind, attributes in _HIDDEN.findall(xml) if b"hidden=" in xml else ():
        if kind == b"row":
            look.hidden_rows.add(_number(b"r", attributes))
        else:
            last = min(_number(b"max", attributes), 2**14)
            look.hidden_columns.update(range(_number(b"min", attributes) - 1, last))
    rows = {row.number: row for row in sheet.rows}
    for cell in _CELL.finditer(xml) if styles or rich or _UNUSUAL.search(xml) else ():
        number, column, attributes, body = (
            int(cell[2]),
            column_number(cell[1]) - 1,
            cell[3],
            cell[4],
        )
        text = rows[number].cell(column) if number in rows else ""
        style = styles.get(_number(b"s", attributes), _Style())
        value = found[1] if (found := re.search(rb"[<:]v>([^<]+)<", body)) else b""
        runs = [Run(text, style.struck)]
        if b' t="e"' in attributes:
            runs = [Run(html.unescape(value.decode(errors="replace")), style.struck)]
        elif b' t="s"' in attributes and value.isdigit() and int(value) in rich:
            runs = list(_runs(rich[int(value)], style))
        elif _RICH.search(body):
            runs = list(_runs(parse_xml(re.sub(rb"(</?)\w+:", rb"\1", cell[0])), style))
        elif not (value or text) and re.search(rb"[<:]f[ />]", body):
            # A formula that gave empty text has a value, and is marked as text.
            is_empty = b' t="str"' in attributes and re.search(rb"[<:]v[ />]", body)
            runs = runs if is_empty else [Run(NO_VALUE, style.struck)]
        elif style.number and not re.search(rb' t="(?!n")', attributes):
            runs = [Run(_formatted(text, style.number), style.struck)]
        if runs != [Run(text)]:
            look.cells[number, column] = runs
    return look


def _runs(text: ET.Element, style: _Style) -> Iterator[Run]:
    """A run with no font of its own has the cell's."""
    for run in text.iter("r"):
        font = run.find("rPr")
        raised = run.find("rPr/vertAlign[@val='superscript']") is not None
        yield Run(run.findtext("t", ""), style.struck if font is None else _is_struck(font), raised)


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
