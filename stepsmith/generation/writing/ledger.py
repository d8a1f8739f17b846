"""What a test's ledger records of its procedure and of its drafts."""

import os
from dataclasses import replace
from pathlib import Path

from stepsmith import pycode
from stepsmith.files import digest
from stepsmith.generation.outline import Draft
from stepsmith.generation.plan import plan, steps_to_write
from stepsmith.generation.scope import Scope
from stepsmith.marks import Entry, step_text, text_print
from stepsmith.records import Procedure


def case_of(procedure: Procedure) -> str:
    return procedure.id or procedure.title


def document_of(procedure: Procedure, test_file: Path) -> str:
    """The procedure's document as seen from the test's folder, which holds in any clone."""
    if not procedure.source:
        return ""
    document = Path(procedure.source).absolute()
    document = document.parent.resolve() / document.name
    try:
        return Path(os.path.relpath(document, test_file.resolve().parent)).as_posix()
    except ValueError:  # On another drive.
        return document.as_posix()


def about_print(procedure: Procedure) -> str:
    parts = (procedure.id, procedure.title, procedure.description)
    return text_print(" | ".join([*parts, *procedure.preconditions, "", *procedure.requirements]))


def rows_print(procedure: Procedure) -> str:
    rows = [list(row.items()) for row in procedure.parameters]
    return text_print(digest(rows)) if rows else ""


def repeated_by(procedure: Procedure) -> list[list[int]]:
    """For each step to write, the places of the earlier steps whose code it takes in."""
    whole = plan(procedure, Scope(), is_taken=lambda _: False, as_a_whole=lambda _: True)
    tokens = [
        Draft(code=f"step_{place}()", status="reused")
        for place, tasks in enumerate(whole.tasks_of)
        for _ in tasks
    ]
    found = (pycode.names(draft.code).free for draft in whole.combine(tokens))
    return [
        [int(name.removeprefix("step_")) for name in names if name != f"step_{place}"]
        for place, names in enumerate(found)
    ]


def blank_entries(procedure: Procedure) -> list[Entry]:
    """An entry for each step to write, with all that the procedure alone decides."""
    steps = steps_to_write(procedure)
    texts = [step_text(step) for step in steps]
    return [
        Entry(
            text=text_print(text),
            context=text_print(" | ".join(texts[n] for n in places), 4) if places else "",
            cleanup=step.phase == "cleanup",
        )
        for step, text, places in zip(steps, texts, repeated_by(procedure), strict=True)
    ]


def entry_of(blank: Entry, draft: Draft, body: str) -> Entry:
    return replace(blank, status=draft.status, confidence=draft.confidence).with_code(body)
