"""Word documents, as blocks: the text as it reads with every tracked change accepted."""

import io
import re
import xml.etree.ElementTree as ET
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from stepsmith.procedures import limits
from stepsmith.procedures.blocks import (
    IMAGE,
    MINOR_HEADING,
    Aside,
    Block,
    Heading,
    Item,
    Paragraph,
    Row,
    Table,
    tidy,
    unwrap,
)
from stepsmith.procedures.columns import Choices
from stepsmith.procedures.labels import starts_structure
from stepsmith.procedures.limits import Unreadable
from stepsmith.procedures.margins import from_the_margin
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.syntax import parse_xml
from stepsmith.procedures.tables import is_header
from stepsmith.procedures.text import starts_item, typed_blocks
from stepsmith.procedures.word_styles import Marker, Styles, value_at, whole_number

_TWIPS_PER_INDENT = 120
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOT_TEXT = ("del", "moveFrom", "pPr", "rPr", "sdtPr", "Fallback", "instrText")
_SYMBOLS = {
    **{"B1": "±", "B0": "°", "A3": "≤", "B3": "≥", "B9": "≠", "B4": "×", "BB": "≈"},
    **{"6D": "µ", "57": "Ω", "44": "Δ", "AE": "→", "2D": "-"},
}
_SIDE_PARTS = {"comments": "a comment", "footnotes": "a footnote", "endnotes": "an endnote"}
_PART = rf"word/(document\d?|styles|numbering|{'|'.join(_SIDE_PARTS)})\.xml"


def word_blocks(data: bytes, notes: Notes, choices: Choices) -> list[Block]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = [e for e in archive.infolist() if re.fullmatch(_PART, e.filename)]
            size = sum(entry.file_size for entry in entries)
            limits.check(size, limits.WORD_XML_BYTES, "bytes of unpacked text")
            parts = {
                entry.filename[5:-4].rstrip("0123456789"): parse_xml(archive.read(entry))
                for entry in entries
            }
    except (zipfile.BadZipFile, zlib.error, OSError, RuntimeError, EOFError, ValueError) as error:
        raise Unreadable(f"is damaged ({error}). Open it in Word and save it again.") from None
    body = parts["document"].find("body") if "document" in parts else None
    if body is None:
        raise Unreadable("is not a Word document. Save it as .docx.")
    absent = ET.Element("absent")
    reader = _Reader(
        Styles(parts.get("styles", absent), parts.get("numbering", absent)),
        _usual_size(body),
        choices,
    )
    blocks = list(from_the_margin(reader.blocks(body)))
    if changes := sum(e.tag in ("ins", "del", "moveTo", "moveFrom") for e in body.iter()):
        notes.add("the document", f"has tracked changes ({changes}); read as if all were accepted")
    for name, kind in _SIDE_PARTS.items():
        for note in parts.get(name, ()):
            leave_out = notes.left_out if name == "comments" else notes.aside
            leave_out("the document", kind, " ".join(map(reader.text, note.iter("p"))))
    return [*blocks, *reader.asides]


def _children(parent: ET.Element, *tags: str) -> Iterator[ET.Element]:
    """Those of the given tags, through the content controls and revisions that wrap them."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in _NOT_TEXT:
            yield from _children(child, *tags)


def _is_on(element: ET.Element, path: str) -> bool:
    return value_at(element, path) not in (None, "0", "false", "off")


class _Reader:
    def __init__(self, styles: Styles, usual_size: int, choices: Choices) -> None:
        self._usual_size = usual_size
        self._styles = styles
        self._choices = choices
        self._paragraphs = self._tables = 0
        self._where = "the document"
        self.asides: list[Aside] = []

    def blocks(self, parent: ET.Element) -> Iterator[Block]:
        for element, text in self._content(parent):
            if element.tag == "tbl":
                yield from self._table(element)
            else:
                yield from self._paragraph(element, text)
            yield from self.asides
            self.asides = []

    def _content(self, parent: ET.Element, where: str = "") -> Iterator[tuple[ET.Element, str]]:
        """Tables, and paragraphs with their text. A deleted paragraph mark joins two of them."""
        carried = ""
        for element in _children(parent, "p", "tbl"):
            if element.tag == "tbl":
                yield element, ""
                continue
            self._paragraphs += not where
            self._where = where or f"paragraph {self._paragraphs}"
            carried += self.text(element)
            if not any(_is_on(element, f"pPr/rPr/{change}") for change in ("del", "moveFrom")):
                yield element, carried
                carried = ""
        if carried:
            yield ET.Element("p"), carried

    def text(self, element: ET.Element) -> str:
        if element.tag == "t":
            return element.text or ""
        if element.tag in _CHARACTERS:
            return _CHARACTERS[element.tag]
        if element.tag == "sym":
            known = element.get("font") == "Symbol" and _SYMBOLS.get(element.get("char", "")[-2:])
            return known or "\ufffd"
        if element.tag in ("drawing", "pict", "object"):
            return self._picture(element)
        text = "".join(self.text(child) for child in element if child.tag not in _NOT_TEXT)
        if element.tag != "r" or element.find("rPr") is None:
            return text
        for mark, kind in (
            ("strike", "struck-out"),
            ("dstrike", "struck-out"),
            ("vanish", "hidden"),
        ):
            if self._styles.run_has(element, mark):
                self.asides.append(Aside(text, self._where, f"{kind} text", kind == "hidden"))
                return ""
        # 10 with a raised 3 is not 103.
        raised = self._styles.of_run(element, "vertAlign") == "superscript" and re.match(
            r"-?\d", text
        )
        return f"^{text}" if raised else text

    def _picture(self, element: ET.Element) -> str:
        if boxed := [self.text(p) for box in element.iter("txbxContent") for p in box.iter("p")]:
            self.asides.append(Aside(" ".join(boxed), self._where, "a text box", live=True))
            return ""
        if any(shape.get("hr") for shape in element.iter("rect")):
            return ""
        about = next(element.iter("docPr"), element)
        name = about.get("descr") or about.get("name") or "picture"
        return IMAGE.format(unwrap(name).replace("]", ")"))

    def _paragraph(self, element: ET.Element, text: str) -> Iterator[Block]:
        where, marker = self._where, self._styles.count(element)
        text, style = tidy(text), self._styles.name(element)
        if not text:
            return
        if style.startswith(("toc", "table of figures", "contents", "caption")):
            yield Aside(text, where, "a caption" if style == "caption" else "contents")
            return
        if level := self._styles.heading_level(element):
            yield Heading(unwrap(f"{marker.text if marker else ''} {text}"), where, level)
            return
        indent = self._indent(element, marker)
        if re.search(r"code|preformatted|verbatim", style) and not marker:
            yield Paragraph(text, where, indent, verbatim=True)
            return
        if (self._is_large(element) and _may_be_title(text, numbered=True)) or (
            not marker and _is_bold(element) and _may_be_title(text)
        ):
            yield Heading(f"{marker.text if marker else ''} {text}".strip(), where, MINOR_HEADING)
            return
        yield from (_indented(block, indent) for block in _typed(text, marker, where))

    def _indent(self, element: ET.Element, marker: Marker | None) -> int:
        """Where the first line starts: the paragraph's own setting, its list's, or its style's."""
        own, *styles = self._styles.chain(element)
        sources = [own, *([marker.format] if marker else []), *styles]

        def twips(*names: str) -> int:
            values = (value_at(source, "pPr/ind", name) for source in sources for name in names)
            return whole_number(next(filter(None, values), None))

        start = max(twips("left", "start") - twips("hanging"), 0) // _TWIPS_PER_INDENT
        return start + (2 * marker.level if marker else 0)

    def _is_large(self, element: ET.Element) -> bool:
        sizes = [whole_number(value_at(run, "rPr/sz")) for run in _runs(element)]
        return min(sizes, default=0) > self._usual_size + 2

    def _table(self, table: ET.Element) -> Iterator[Block]:
        self._tables += 1
        name = f"table {self._tables}"
        written = [row for row in _children(table, "tr") if not _is_on(row, "trPr/del")]
        if len(written) == 1 and len(only := list(_children(written[0], "tc"))) == 1:
            yield from self.blocks(only[0])  # A frame around ordinary text.
            return
        rows: list[Row] = []
        for number, row in enumerate(written, 1):
            inner: list[Block] = []
            rows.append(self._row(row, f"{name} row {number}", inner))
            if inner:
                yield from (Table(tuple(rows), name), *inner)
                rows = []
        if rows:
            yield Table(tuple(rows), name)

    def _row(self, row: ET.Element, where: str, inner: list[Block]) -> Row:
        cells = [""] * min(max(whole_number(value_at(row, "trPr/gridBefore")), 0), 63)
        continued = []
        written = list(_children(row, "tc"))
        for cell in written:
            if value_at(cell, "tcPr/vMerge") in ("", "continue"):
                continued.append(len(cells))
            span = min(whole_number(value_at(cell, "tcPr/gridSpan"), 1), 63)
            cells += [self._cell(cell, where, inner), *[""] * (span - 1)]
        return Row(tuple(cells), where, len(written) == 1 < len(cells), tuple(continued))

    def _cell(self, cell: ET.Element, where: str, inner: list[Block]) -> str:
        """The cell's text. A table of steps inside it goes to `inner`."""
        lines = []
        for element, text in self._content(cell, where):
            if element.tag == "tbl":
                for block in self._table(element):
                    rows = block.rows if isinstance(block, Table) else ()
                    if any(is_header(row, self._choices, again=True) for row in rows):
                        inner.append(block)
                    else:
                        lines.append(getattr(block, "text", ""))
            elif (marker := self._styles.count(element)) and (text.strip() or not lines):
                number = marker.text or "-" * bool(text.strip())
                lines.append(f"{'   ' * marker.level}{number} {text}")
            else:
                lines.append(text)
        return tidy("\n".join(lines))


def _runs(parent: ET.Element) -> list[ET.Element]:
    return [run for run in parent.iter("r") if run.findtext("t", "").strip()]


def _is_bold(paragraph: ET.Element) -> bool:
    return all(_is_on(run, "rPr/b") for run in _runs(paragraph) or [paragraph])


def _usual_size(body: ET.Element) -> int:
    """In half-points. Text that sets none is taken for 12 points."""
    sizes: Counter[int] = Counter()
    for run in _runs(body):
        sizes[whole_number(value_at(run, "rPr/sz"), 24)] += len(run.findtext("t", ""))
    return max(sizes, key=sizes.__getitem__, default=24)


def _may_be_title(text: str, *, numbered: bool = False) -> bool:
    plain = "\n" not in text and len(text) < 120 and text[-1] not in ".:!"
    return plain and (numbered or not starts_item(text)) and not starts_structure(text)


def _typed(text: str, marker: Marker | None, where: str) -> list[Item | Paragraph]:
    """One paragraph may hold a whole case, its lines parted by mere line breaks."""
    first, *later = text.split("\n")
    if marker and re.match(r"(?i)(test|case|tc)\b", marker.text):
        first, marker = f"{marker.text} {first}", None
    if not marker:
        return typed_blocks([(line, where) for line in (first, *later)])
    label = re.sub(r"(?i)^step|[^\w.]", "", marker.text).strip(".")
    # A bare bullet stands in for the first line, which is the item whatever it begins with.
    item, *rest = typed_blocks([(line, where) for line in ("-", *later)])
    own = Item(f"{first}\n{item.text}".strip(), where, 0, label)
    return [own, *(_indented(block, 2 * bool(label)) for block in rest)]


def _indented(block: Item | Paragraph, indent: int) -> Item | Paragraph:
    return replace(block, indent=block.indent + indent)
