"""The file of labels beside a document: a line for each piece, which a person can correct."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.files import FORMAT, check_format, read_text, write_atomic
from stepsmith.procedures.labelling.pieces import Piece

ROLES = (
    *("id", "title", "description", "precondition", "requirements", "setup", "step", "expected"),
    *("data", "cleanup", "outcome", "more", "ignore"),
)
COLUMN = "column:"
"""Before a role, it makes a cell the header of a column, whose cells need no labels."""
COLUMN_ROLES = (*(role for role in ROLES if role != "more"), "number")
UNKNOWN = "?"

_MOST_QUOTED = 70
_LINE = re.compile(r"([0-9a-f]{8})\s+(\S+)\s+(\d{1,6})(?:\s+#.*)?")
_HEAD = f"""\
# What each piece of the document is. Correct a role or a case here, and commit this file.
# Delete it to have the rules read the document again.
# A line is: fingerprint, role, case (0 is every case), and the start of the text.
# Roles: {", ".join(ROLES)}.
# "more" goes on with the piece above. "outcome" is an expected result of the whole case.
# "{COLUMN}ROLE" heads a column. "{UNKNOWN}" is still unaccounted for.
format {FORMAT}
"""


@dataclass(frozen=True)
class Labelled:
    key: str
    role: str
    case: int


def is_role(role: str) -> bool:
    return role in ROLES or (role.startswith(COLUMN) and role.removeprefix(COLUMN) in COLUMN_ROLES)


def labels_path(document: Path) -> Path:
    return document.with_name(f"{document.name}.labels")


def load_labels(document: Path) -> list[Labelled] | None:
    if not document.name or not (path := labels_path(document)).is_file():
        return None
    labels = []
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if version := re.fullmatch(r"format (\d{1,9})", line):
            check_format({"format": int(version[1])}, path)
        elif (match := _LINE.fullmatch(line.lower())) and (
            is_role(match[2]) or match[2] == UNKNOWN
        ):
            labels.append(Labelled(match[1], match[2], int(match[3])))
        elif line and not line.startswith("#"):
            raise InputError(
                f"{path}, line {number} should be a fingerprint, a role and a case, as in "
                f'"0a1b2c3d step 1". The roles are {", ".join(ROLES)}.'
            )
    return labels


def save_labels(document: Path, pieces: Sequence[Piece], labels: Sequence[Labelled]) -> None:
    texts = {piece.key: piece.text for piece in pieces}
    lines = (
        f"{each.key} {each.role:<12} {each.case:>2}  # "
        + " ".join(texts[each.key].split())[:_MOST_QUOTED].rstrip()
        for each in labels
    )
    write_atomic(labels_path(document), _HEAD + "".join(f"{line}\n" for line in lines))


def matched(pieces: Sequence[Piece], labels: Sequence[Labelled]) -> dict[int, Labelled]:
    """The label of each piece that is unchanged. One that has moved may be in another case now."""
    keys, known = [piece.key for piece in pieces], {each.key for each in labels}
    places = [place for place, key in enumerate(keys) if key in known]
    old, new = [each.key for each in labels], [keys[place] for place in places]
    runs = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    found = {places[b + n]: labels[a + n] for a, b, size in runs for n in range(size)}
    return {place: label for place, label in found.items() if label.role != UNKNOWN}


def headers(pieces: Sequence[Piece], labels: Mapping[int, Labelled]) -> dict[int, int]:
    """For each table whose columns are labelled, by its `id`, the row of its first header."""
    rows: dict[int, int] = {}
    for place in sorted(labels):
        if labels[place].role.startswith(COLUMN) and pieces[place].table:
            rows.setdefault(id(pieces[place].table), pieces[place].row)
    return rows


def in_need_of_labels(pieces: Sequence[Piece], labels: Mapping[int, Labelled]) -> list[int]:
    """The places of all pieces but the cells below a labelled header."""
    rows = headers(pieces, labels)
    return [
        n for n, piece in enumerate(pieces) if piece.row <= rows.get(id(piece.table), piece.row)
    ]
