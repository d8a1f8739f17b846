"""From blocks to procedures: the half of reading that every format shares."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from stepsmith.procedures.blocks import Block, Item, Paragraph, unwrap
from stepsmith.procedures.expected import assign_expected
from stepsmith.procedures.labels import Label, split_case_id, split_step
from stepsmith.procedures.names import is_filler, section_role
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.outline import Case, find_cases
from stepsmith.procedures.sections import Section
from stepsmith.procedures.steplist import read_steps
from stepsmith.records import Phase, Procedure, Step

_PHASES: dict[str, Phase] = {"": "test", "steps": "test", "setup": "setup", "cleanup": "cleanup"}
_REQUIREMENT_ID = re.compile(r"[\w.#/-]*\d[\w.-]*")


def assemble(blocks: Sequence[Block], notes: Notes) -> list[Procedure]:
    procedures = []
    for case in find_cases(blocks, notes):
        procedure = _procedure(case, notes)
        if procedure.steps:
            procedures.append(procedure)
        else:
            text = " ".join([case.id, case.title, *(section.text for section in case.sections)])
            notes.left_out(case.where, "a case with no steps", text)
    for case_id, count in Counter(procedure.id for procedure in procedures).items():
        if case_id and count > 1:
            notes.add("the document", f"{count} cases have the id {case_id}")
    return procedures


def _procedure(case: Case, notes: Notes) -> Procedure:
    steps: list[Step] = []
    results: list[Item] = []
    texts: dict[str, list[str]] = {"description": [], "preconditions": [], "requirements": []}
    names = {"id": case.id, "title": case.title}
    labelled = any(section.role == "steps" and section.tokens for section in case.sections)
    for section in case.sections:
        role = _role(section, labelled)
        if role in _PHASES:
            found, introduction = read_steps(section.tokens, _PHASES[role], notes)
            used = {(step.phase, step.label) for step in steps if step.label}
            if found and (found[0].phase, found[0].label) in used:
                notes.add(found[0].where, "the numbers start again; a new case needs a heading")
            steps.extend(found)
            texts["description"].extend(introduction)
            continue
        entries = _entries(section)
        values = [entry.text for entry in entries]
        if role == "expected":
            results.extend(entries)
        elif role == "requirements":
            for value in values:
                ids = re.split(r"[,;\s]+", value)
                are_ids = all(_REQUIREMENT_ID.fullmatch(each) for each in ids)
                # "Requirements" also heads a list of what the test needs.
                texts[role if are_ids else "preconditions"].extend(ids if are_ids else [value])
        elif role in texts:
            texts[role].extend(values)
        elif role in names and values:
            _name(names, role, entries[0], notes)
            texts["description"].extend(values[1:])
        elif values or not section_role(section.name):
            notes.left_out(section.where, "a section", section.text)
    steps, general = assign_expected(results, _with_labels(steps), notes)
    return Procedure(
        id=names["id"],
        title=names["title"],
        steps=tuple(steps),
        description="\n".join(texts["description"]),
        preconditions=tuple(dict.fromkeys(texts["preconditions"])),
        expected=tuple(general),
        requirements=tuple(dict.fromkeys(texts["requirements"])),
    )


def _role(section: Section, labelled: bool) -> str:
    items = [token for token in section.tokens if isinstance(token, Item)]
    if section.role == "setup" and not items:
        return "preconditions"
    if not section.role and not (any(item.label for item in items) or (items and not labelled)):
        return "description"
    return section.role


def _name(names: dict[str, str], role: str, entry: Item, notes: Notes) -> None:
    value = entry.text
    if role == "title" and not names["id"]:
        names["id"], value = split_case_id(value)
    if role == "title" and names["title"] not in ("", value):
        notes.left_out(entry.where, "a second title", value)
    elif role == "id" and names["id"] not in ("", value):
        notes.left_out(entry.where, "a second id", value)
    else:
        names[role] = value


def _entries(section: Section) -> list[Item]:
    """One for each outermost item or paragraph, with its listings and inner items."""
    entries: list[Item] = []
    for token in section.tokens:
        block = token.block if isinstance(token, Label) else token
        verbatim = isinstance(block, Paragraph) and block.verbatim
        text = block.text if verbatim else unwrap(block.text)
        indent = getattr(block, "indent", 0)
        label = block.label if isinstance(block, Item) else ""
        if indent < 0:
            text, label, indent = f"Step {label}: {text}".strip(), "", 0
        last = entries[-1] if entries else None
        awaited = last and split_step(last.text)[0] and not split_step(last.text)[1]
        if last and (verbatim or indent > last.indent or awaited):
            entries[-1] = replace(last, text=f"{last.text}\n{text}")
        else:
            entries.append(Item(text, block.where, indent, label))
    # "N/A" holds a step's place in a numbered list.
    kept = [replace(entry, text="") if is_filler(entry.text) else entry for entry in entries]
    holds_places = section.role == "expected" and len(kept) > 1
    return [entry for entry in kept if entry.text or holds_places]


def _with_labels(steps: list[Step]) -> list[Step]:
    """Count the steps that have no printed number, avoiding the numbers of the others."""
    taken = {step.label for step in steps}
    labelled = []
    number = 0
    for step in steps:
        if step.label:
            leading = re.match(r"\d{1,9}", step.label)
            number = int(leading[0]) if leading else number
        else:
            number += 1
            prefix = f"{step.phase}-" if str(number) in taken else ""
            step = replace(step, label=f"{prefix}{number}")
            taken.add(step.label)
        labelled.append(step)
    return labelled
