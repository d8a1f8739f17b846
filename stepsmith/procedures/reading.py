"""From a reader's findings to a finished document."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.procedures import limits
from stepsmith.procedures.accounting import account_for
from stepsmith.procedures.columns import Choices
from stepsmith.procedures.document import Document
from stepsmith.procedures.formats import Reader
from stepsmith.procedures.labelling.store import Labels, labels_path
from stepsmith.procedures.limits import Unreadable
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.settled import Settled
from stepsmith.records import Procedure


def reader_of(
    file: Path,
    encoding: str | None,
    columns: Sequence[str],
    unvalidated: bool,
    labels: Labels | None,
) -> Reader:
    settled = Settled.for_document(file)
    choices = Choices.parse(columns, settled)
    return Reader(file, encoding, choices, unvalidated, Notes(settled), labels)


def read_with(reader: Reader) -> Document:
    file = reader.file
    try:
        document = account_for(reader.read(), reader.notes.settled)
        procedures = document.procedures
        limits.check(sum(len(each.steps) for each in procedures), limits.STEPS, "steps")
        if not any(each.steps for each in procedures):
            raise Unreadable(
                'has no steps. Write them as a numbered list ("1. Open the valve"), under a '
                '"Steps" heading, or in a table with an "Action" column; or let a model find '
                "them, with `stepsmith steps --model`."
                if reader.labels is None
                else f"has no steps by its labels. Correct or delete {labels_path(file)}."
            )
    except Unreadable as error:
        raise InputError(f"{file} {error}") from None
    return replace(document, procedures=tuple(_titled(procedures, file)))


def _titled(procedures: Sequence[Procedure], file: Path) -> Iterable[Procedure]:
    """Give each a title, and tell apart those that have neither an id nor a title of their own."""
    titles = [
        each.title or each.id or _summary(each, len(procedures)) or file.stem for each in procedures
    ]
    uses = Counter(title for title, each in zip(titles, procedures, strict=True) if not each.id)
    seen: Counter[str] = Counter()
    for title, procedure in zip(titles, procedures, strict=True):
        seen[title] += 1
        if uses[title] > 1 and not procedure.id and not procedure.title:
            title = f"{title} {seen[title]}"
        yield replace(procedure, source=str(file), title=title)


def _summary(procedure: Procedure, cases: int) -> str:
    first = procedure.description.partition("\n")[0]
    return first if cases > 1 and len(first) <= 120 else ""
