"""Reading test procedures.

A document is reduced to blocks (`blocks`), in which `assemble` finds the cases and steps. A table
(`rows`) or an export (`trees`) yields cases directly. The names of sections and columns are data,
in `names`. `formats` picks the reader.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.procedures import limits
from stepsmith.procedures.accounting import account_for
from stepsmith.procedures.columns import Choices
from stepsmith.procedures.document import Document
from stepsmith.procedures.formats import SUFFIXES, Reader
from stepsmith.procedures.limits import Unreadable
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.settled import Settled
from stepsmith.records import Procedure, texts_of

__all__ = ["Document", "documents_in", "read_document"]


def documents_in(paths: Iterable[str | PathLike[str]]) -> list[Path]:
    """The named files, and the documents in the named folders, each once and in a stable order."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        files = [path]
        if path.is_dir():
            files = [
                file
                for file in sorted(path.rglob("*"), key=lambda file: file.parts)
                if file.suffix.lower() in SUFFIXES
                and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
                and file.is_file()
            ]
            if not files:
                raise InputError(f"{path} holds no documents. Check the path.")
        for file in files:
            # A shell's *.xlsx also matches the lock file of a workbook that is open.
            if not (file.name.startswith("~$") and file.is_file()):
                found.setdefault(file.resolve(), file)
    return list(found.values())


def read_document(
    path: str | PathLike[str],
    *,
    encoding: str | None = None,
    columns: Sequence[str] = (),
    unvalidated: bool = False,
) -> Document:
    """The procedures in a file, with notes on whatever else it holds.

    `columns` says which column is which, as in ["action=What to do,expected=Check"].
    `unvalidated` keeps the entries of a handoff file that are not validated.
    Raises InputError for a file that cannot be read or has no steps.
    """
    file = Path(path)
    settled = Settled.for_document(file)
    choices = Choices.parse(texts_of(columns), settled)
    try:
        document = Reader(file, encoding, choices, unvalidated, Notes(settled)).read()
        document = account_for(document, settled)
        procedures = document.procedures
        limits.check(sum(len(each.steps) for each in procedures), limits.STEPS, "steps")
        if not any(each.steps for each in procedures):
            raise Unreadable(
                'has no steps. Write them as a numbered list ("1. Open the valve"), '
                'under a "Steps" heading, or in a table with an "Action" column.'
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
