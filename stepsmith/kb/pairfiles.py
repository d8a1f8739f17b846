"""Pairs that people wrote or exported: JSON Lines, JSON, CSV, TSV and workbooks."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.files import check_format, read_text
from stepsmith.kb.codec import from_json
from stepsmith.kb.rows import absolute
from stepsmith.kb.symbols.paths import is_file
from stepsmith.records import Pair
from stepsmith.tables import HEADER_SEARCH_ROWS, TABLE_SUFFIXES, Sheet, header_key, read_sheets

log = logging.getLogger(__name__)

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PAIR_SUFFIXES = JSON_SUFFIXES + TABLE_SUFFIXES

# Best first: beside "Action", a column named "Step" may hold only the step's number.
_NAMES = {
    "step": (
        "step steps teststep teststeps steptext stepdescription action instruction description "
        "english text"
    ),
    "code": "code testcode stepcode pythoncode python codesnippet snippet implementation script",
    "file": "file filename filepath testfile path",
    "test": "test testname testcase function",
}
_SYNONYMS = {field: names.split() for field, names in _NAMES.items()}
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_SPACE_OR_COMMA = re.compile(r"[\s,]*")
_FENCED = re.compile(r"```\w*\n(.*)```", re.DOTALL)
_STEP_NUMBER = re.compile(r"[\d.)\s]*")

# Where an entry is in its file, and its fields.
Entry = tuple[str, dict[str, Any]]


def read_pair_file(path: Path, *, quietly: bool = False) -> list[Pair]:
    """Every pair in the file. One bad entry refuses the file, so that none is lost unseen."""
    is_json = path.suffix.lower() in JSON_SUFFIXES
    folder = path.parent.resolve()
    pairs, unparsed = [], []
    positions: dict[tuple[str, str], int] = {}
    for where, fields in _json_entries(path) if is_json else _table_entries(path):
        try:
            pair = _pair(fields, folder)
        except ValueError as error:
            raise InputError(f"{path}, {where}: {error}. Mend or remove that entry.") from None
        if pair.test and "position" not in fields and "origin" not in fields:
            position = positions[pair.file, pair.test] = (
                positions.get((pair.file, pair.test), -1) + 1
            )
            pair = replace(pair, position=position)
        if not pycode.is_python(pair.code):
            unparsed.append(where)
        pairs.append(pair)
    if not pairs:
        raise InputError(f'{path} holds no pairs. Each needs a "step" and a "code".')
    if unparsed and not quietly:
        more = f" and {len(unparsed) - 1} more" if len(unparsed) > 1 else ""
        log.warning(
            "%s, %s%s: the code is not valid Python; kept as it is.", path, unparsed[0], more
        )
    return pairs


def _pair(fields: dict[str, Any], folder: Path) -> Pair:
    fields = {name: value for name, value in fields.items() if value is not None}
    if isinstance(lines := fields.get("code"), list) and all(isinstance(x, str) for x in lines):
        fields["code"] = "\n".join(line.removesuffix("\n") for line in lines)
    if type(fields.get("test")) is int:
        fields["test"] = str(fields["test"])
    pair = from_json(Pair, fields)
    for name, text in (("step", pair.step), ("code", pair.code)):
        if not text.strip():
            raise ValueError(f'"{name}" is empty')
    # An export's paths start at the folder that it was run in, wherever it was saved.
    if pair.root:
        beside, here = absolute(pair.root, folder), absolute(pair.root, Path.cwd())
        is_here = is_file(Path(here, pair.file)) and not is_file(Path(beside, pair.file))
        pair = replace(pair, root=here if is_here else beside)
    if pair.origin != "imported":
        return pair
    return replace(
        pair,
        step=pair.step.replace("\xa0", " ").strip(),
        code=_tidy(pair.code),
        file=pair.file.strip().replace("\\", "/"),
        test=pair.test.strip(),
    )


def _tidy(code: str) -> str:
    """Undo what pasting does to code, but only where that is what keeps it from parsing."""
    code = code.replace("\r\n", "\n")
    bare = fenced[1] if (fenced := _FENCED.fullmatch(code.strip())) else code
    repairs = (pycode.dedent(text) for text in (bare, bare.replace("\xa0", " ")))
    return next((text for text in chain([code], repairs) if pycode.is_python(text)), code).strip()


def _columns(names: Iterable[str]) -> dict[str, list[int]]:
    """For each field, the places of the names that may stand for it, best first."""
    keys = [header_key(name) for name in names]
    found = {
        field: [place for synonym in synonyms for place, key in enumerate(keys) if key == synonym]
        for field, synonyms in _SYNONYMS.items()
    }
    return {field: places for field, places in found.items() if places}


def _header_score(cells: Sequence[str]) -> int:
    return len(_columns(cells).keys() & {"step", "code"})


def _json_entries(path: Path) -> Iterator[Entry]:
    text = read_text(path)
    columns = cache(_columns)
    line, counted = 1, 0
    for offset, value in _json_values(text, path):
        line, counted = line + text.count("\n", counted, offset), offset
        if not isinstance(value, dict):
            raise InputError(
                f'{path}, line {line}: a pair must look like {{"step": "…", "code": "…"}}.'
            )
        names = tuple(value)
        fields = dict(value)
        if "origin" not in value:
            for field, places in columns(names).items():
                values = [value[names[place]] for place in places]
                fields[field] = next((v for v in values if not _is_number(v)), values[0])
        yield f"line {line}", fields


def _is_number(value: object) -> bool:
    return _STEP_NUMBER.fullmatch(str(value)) is not None


def _json_values(text: str, path: Path) -> Iterator[tuple[int, object]]:
    """Each entry and its offset, whether they stand one a line, in a list, or under a key."""
    decoder = json.JSONDecoder(strict=False)
    start = _skip(_SPACE, text, 0)
    while start < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            at_line = path.suffix.lower() != ".json" and not text.startswith("[", start)
            offset = start if at_line else getattr(error, "pos", start)
            line = text.count("\n", 0, offset) + 1
            cause = getattr(error, "msg", "too large").removesuffix(" at").removesuffix(" starting")
            raise InputError(f"{path}, line {line}: not valid JSON ({cause}). Mend it.") from None
        if keys := _keys_of_entries(value):
            check_format(value, path)
            for key in keys:
                opening = re.compile(rf'"{re.escape(key)}"\s*:\s*\[').search(text, start)
                if opening:
                    yield from _items(value[key], text, opening.end(), decoder)
                else:  # The key is written with escapes.
                    yield from ((start, item) for item in value[key])
        elif isinstance(value, list):
            yield from _items(value, text, start + 1, decoder)
        else:
            yield start, value
        start = _skip(_SPACE, text, end)


def _items(
    items: list[object], text: str, start: int, decoder: json.JSONDecoder
) -> Iterator[tuple[int, object]]:
    for item in items:
        start = _skip(_SPACE_OR_COMMA, text, start)
        yield start, item
        start = decoder.raw_decode(text, start)[1]


def _keys_of_entries(value: object) -> list[str]:
    """The keys under which an object that is no pair itself holds the pairs."""
    if not isinstance(value, dict) or "code" in _columns(value):
        return []
    if isinstance(value.get("pairs"), list):
        return ["pairs"]
    scores = {
        key: max((_header_score(list(item)) for item in items if isinstance(item, dict)), default=0)
        for key, items in value.items()
        if isinstance(items, list)
    }
    return [key for key, score in scores.items() if score == max(1, *scores.values())]


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _table_entries(path: Path) -> Iterator[Entry]:
    sheets = [sheet for sheet in read_sheets(path, _header_score) if sheet.rows]
    headers = [(sheet, _find_header(sheet)) for sheet in sheets]
    if sheets and all(header is None for _, header in headers):
        rows = (row for sheet in sheets for row in sheet.rows[:HEADER_SEARCH_ROWS])
        best = max(rows, key=lambda row: _header_score(row.cells))
        lacking = " and no ".join(
            f'"{f}"' for f in ("step", "code") if f not in _columns(best.cells)
        )
        shown = ", ".join(cell.strip() for cell in best.cells if cell.strip())[:120]
        raise InputError(
            f"{path} has no {lacking} column (row {best.number} reads: {shown}). "
            'Give it a header row with "step" and "code".'
        )
    for sheet, header in headers:
        if header is None or sheet.hidden:
            cause = "is hidden" if sheet.hidden else 'has no "step" and "code" columns'
            log.warning("%s: left out the sheet %s, which %s.", path, sheet.name, cause)
        else:
            yield from _sheet_entries(sheet, header, path)


def _find_header(sheet: Sheet) -> int | None:
    head = sheet.rows[:HEADER_SEARCH_ROWS]
    return next((i for i, row in enumerate(head) if _header_score(row.cells) == 2), None)


def _sheet_entries(sheet: Sheet, header: int, path: Path) -> Iterator[Entry]:
    names = sheet.rows[header].cells
    body = [row for row in sheet.rows[header + 1 :] if row.cells != names]
    columns = {
        field: next(
            (p for p in places if not all(_is_number(row.cell(p)) for row in body)), places[0]
        )
        for field, places in _columns(names).items()
    }
    by_number = {row.number: row for row in body}
    merged = {
        (number, merge.columns.start): by_number[merge.rows.start]
        for merge in sheet.merges
        if merge.rows.start in by_number
        for number in merge.rows
    }
    for row in body:
        if not sheet.name and any(cell.strip() for cell in row.cells[len(names) :]):
            raise InputError(
                f"{path}, {sheet.where(row)}: it has more fields than the header. "
                'Put a "step" or "code" that holds the separator in double quotes.'
            )
        yield (
            sheet.where(row),
            {field: merged.get((row.number, p), row).cell(p) for field, p in columns.items()},
        )
