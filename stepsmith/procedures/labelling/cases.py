"""The cases that labels make of a document. Every word in them is the document's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from stepsmith.procedures import cells
from stepsmith.procedures.blocks import Aside, Block, FullStep, Item, Paragraph, Table
from stepsmith.procedures.bookkeeping import states_a_claim
from stepsmith.procedures.columns import Choices, Columns, holds_scripts
from stepsmith.procedures.features import looks_like_gherkin
from stepsmith.procedures.labelling.pieces import Piece, pieces_of
from stepsmith.procedures.labelling.store import COLUMN, Labelled, in_need_of_labels, matched
from stepsmith.procedures.labels import opens_list, split_case_id, split_label, split_step
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.packed import as_list
from stepsmith.procedures.rows import read_cases, report_columns
from stepsmith.procedures.sections import STEP_ROLES, Case, Section

_SECTION_OF = {"step": "steps", "precondition": "preconditions", "outcome": "expected"}
_COLUMN_OF = {"step": "action", "precondition": "preconditions", "outcome": "postconditions"}
_ACTIONS = ("step", "setup", "cleanup")
_EVERY_CASE = 0


@dataclass
class _Entry:
    """A piece, with those that go on with it."""

    role: str
    piece: Piece
    text: str


def labelled_cases(
    blocks: Sequence[Block], labels: Sequence[Labelled], notes: Notes, choices: Choices
) -> list[Case]:
    for block in blocks:
        if isinstance(block, Aside) and not block.live:
            notes.left_out(block.where, block.kind, block.text)
    notes.add("the document", "read by its file of labels, and not by the rules")
    pieces = list(pieces_of(blocks))
    found = matched(pieces, labels)
    entries: dict[int, list[_Entry]] = {}
    number = _EVERY_CASE
    for place in in_need_of_labels(pieces, found):
        piece, label = pieces[place], found.get(place)
        number = label.case if label else number
        own = entries.setdefault(number, [])
        if label and label.role == "more" and own and own[-1].role and place - 1 in found:
            own[-1].text += f"{' ' if piece.look in ('', 'next line') else chr(10)}{piece.text}"
        else:
            own.append(
                _Entry(label.role if label and label.role != "more" else "", piece, piece.text)
            )
    shared, *listed = _cases(entries.pop(_EVERY_CASE, []), notes, choices)
    cases = listed
    for own in entries.values():
        case, *listed = _cases(own, notes, choices)
        if len(listed) == 1 and not (listed[0].id or listed[0].title):
            case.sections += listed[0].sections
            case.unread += listed.pop().unread
        if listed and not any(section.role == "steps" for section in case.sections):
            notes.left_out(case.where, "a heading above the cases", f"{case.id} {case.title}")
            cases += [_within(case, each) for each in listed]
        else:
            cases += [case, *listed]
    notes.left_out(shared.where, "a heading above the cases", f"{shared.id} {shared.title}")
    notes.outside += shared.unread
    return [_within(replace(shared, unread=[]), case) for case in cases]


def _within(outer: Case, case: Case) -> Case:
    if not any(section.role in (*STEP_ROLES, "expected") for section in case.sections):
        # With only the shared steps, an empty case would pass for a whole test.
        outer = replace(outer, sections=[s for s in outer.sections if s.role not in STEP_ROLES])
    before = [section for section in outer.sections if section.role != "cleanup"]
    after = [section for section in outer.sections if section.role == "cleanup"]
    sections = [*before, *case.sections, *after]
    return replace(case, sections=sections, unread=[*outer.unread, *case.unread])


def _cases(entries: Sequence[_Entry], notes: Notes, choices: Choices) -> list[Case]:
    """The case of these pieces, and then those in the rows below the headers among them."""
    case = Case("", "", entries[0].piece.where if entries else "the document", [])
    listed: list[Case] = []
    with notes.collecting(case.unread):
        for _, run in groupby(entries, key=lambda e: (id(e.piece.table), e.piece.row)):
            row = list(run)
            if (table := row[0].piece.table) and any(e.role.startswith(COLUMN) for e in row):
                listed += _table_cases(table, row, notes, choices)
            else:
                for entry in row:
                    _add(case, entry, notes)
    return [replace(case, sections=list(map(_recounted, case.sections))), *listed]


def _add(case: Case, entry: _Entry, notes: Notes) -> None:
    role, where = entry.role, entry.piece.where
    named, rest = split_label(entry.text)
    text = rest if named and rest else entry.text
    last = case.sections[-1] if case.sections else None
    step = last.tokens[-1] if last and last.tokens else None
    if not role or role.startswith(COLUMN):
        notes.unread(where, "text with no label", entry.text)
    elif role == "ignore":
        # A model's word is not enough to drop something that must hold.
        is_claim = states_a_claim(text) and bool(case.sections) and entry.piece.look != "heading"
        is_doubtful = is_claim and not entry.piece.table
        (notes.unread if is_doubtful else notes.left_out)(where, "text labelled ignore", entry.text)
    elif role == "id" and not case.id:
        case_id, title = split_case_id(entry.text)
        case.id, case.title = case_id or " ".join(text.split()), case.title or title * bool(case_id)
    elif role == "title" and not case.title:
        case_id, title = split_case_id(" ".join(text.split()))
        case.id, case.title = case.id or case_id, title
    elif role == "step" and looks_like_gherkin(text):
        cells.add_script(case, FullStep(text, where), notes)
    elif role in _ACTIONS and opens_list(as_list(text) if entry.piece.table else text):
        section = _SECTION_OF.get(role, role)
        case.sections.append(
            Section(section, section, where, cells.field_tokens(section, as_list(text), where))
        )
    elif role in _ACTIONS:
        section = _SECTION_OF.get(role, role)
        number, rest = split_step(text)
        step = cells.full_step(rest or text, where, number or entry.piece.number)
        if last and last.role == section and isinstance(last.tokens[-1], FullStep):
            last.tokens.append(step)
        else:
            cells.add_steps(case, [step], where, section)
    elif role in ("expected", "data") and last and isinstance(step, FullStep):
        joined = f"{getattr(step, role)}\n{text}".strip()
        last.tokens[-1] = (
            replace(step, expected=joined) if role == "expected" else replace(step, data=joined)
        )
    elif role in ("id", "title", "description"):
        case.sections.insert(0, Section("description", "", where, [Paragraph(text, where)]))
    elif entry.piece.table:
        cells.add_field(case, _SECTION_OF.get(role, role), text, where)
    else:
        section, item = _SECTION_OF.get(role, role), Item(text, where, label=entry.piece.number)
        if last and last.role == section:
            last.tokens.append(item)
        else:
            case.sections.append(Section(section, section, where, [item]))


def _recounted(section: Section) -> Section:
    """Printed numbers are kept only if they tell all the steps of a section apart."""
    steps = [token for token in section.tokens if isinstance(token, FullStep)]
    if len({step.label for step in steps} - {""}) == len(steps):
        return section
    return replace(section, tokens=[replace(step, label="") for step in steps])


def _table_cases(table: Table, row: Sequence[_Entry], notes: Notes, choices: Choices) -> list[Case]:
    header = table.rows[row[0].piece.row]
    places: dict[str, list[int]] = {}
    filled = [place for place, text in enumerate(header.cells) if text]
    for place, entry in zip(filled, row, strict=False):
        role = entry.role.removeprefix(COLUMN) if entry.role.startswith(COLUMN) else ""
        role = choices.role(header.cells[place]) or _COLUMN_OF.get(role, role)
        role = "detail" if role == "action" and "action" in places else role
        places.setdefault(role, []).append(place)
    places.pop("", None)
    ignored = set(places.pop("ignore", ()))
    body = [
        each
        for each in table.rows[row[0].piece.row + 1 :]
        if each.filled not in ([], header.filled)
    ]
    if "action" not in places and "title" in places:
        places["action"] = places["title"]
    if "action" not in places:
        text = Table((header, *body), header.where).text
        (notes.unread if places or not ignored else notes.left_out)(header.where, "a table", text)
        return []
    columns = Columns(header, places, ignored)
    if "number" in places and holds_scripts(columns, body):
        places.setdefault("id", places.pop("number"))  # It counts the cases.
    report_columns(columns, body, notes)
    return list(read_cases(columns, body, notes))
