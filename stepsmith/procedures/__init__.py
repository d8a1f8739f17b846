"""Reading test procedures.

A format's reader reduces a file to blocks (`blocks`), and `assemble` finds the cases and steps in
the blocks of any format. The names of sections and columns are data, in `names`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.files import read_bytes, read_text
from stepsmith.procedures.assemble import assemble
from stepsmith.procedures.document import Document, document_from_json
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.text import text_blocks
from stepsmith.records import Procedure

__all__ = ["Document", "documents_in", "read_document"]

_MARKDOWN = {".md", ".markdown", ".mdown", ".mkd", ".mdx"}
# Read as text, these would yield wrong steps or a misleading message.
_UNREAD = {
    *(".doc", ".docx", ".odt", ".rtf", ".pdf", ".xls", ".xlsx", ".ods", ".csv", ".tsv"),
    *(".xml", ".html", ".htm", ".yaml", ".yml", ".jsonl", ".feature", ".py"),
}


def documents_in(paths: Iterable[str | PathLike[str]]) -> list[Path]:
    """The named files, and the documents in the named folders, each once and in a stable order."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        files = [path]
        if path.is_dir():
            files = sorted(
                file
                for file in path.rglob("*")
                if file.suffix.lower() in {*_MARKDOWN, ".txt", ".json"}
                and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
                and file.is_file()
            )
            if not files:
                raise InputError(f"{path} holds no documents. Check the path.")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def read_document(
    path: str | PathLike[str],
    *,
    encoding: str | None = None,
    columns: Sequence[str] = (),
    unvalidated: bool = False,
) -> Document:
    """The procedures in a Markdown, text or JSON file, with notes on whatever else it holds.

    Raises InputError for a file that cannot be read or has no steps.
    """
    file = Path(path)
    suffix = file.suffix.lower()
    if suffix in _UNREAD:
        read_bytes(file)  # A wrong path is the more useful thing to hear of.
        raise InputError(
            f"{file}: steps cannot be read from {suffix} files. Save it as Markdown or plain text."
        )
    text = read_text(file, encoding=encoding)
    if not text.strip():
        raise InputError(f"{file} is empty. Write the steps in it as a numbered list.")
    if suffix == ".json" or text.lstrip().startswith(('{"', "{\n")):
        document = document_from_json(text, str(file))
    else:
        notes = Notes()
        procedures = assemble(text_blocks(text, markdown=suffix in _MARKDOWN), notes)
        document = Document(tuple(procedures), notes.in_order())
    if not document.procedures:
        raise InputError(
            f'{file} has no steps. Write them as a numbered list ("1. Open the valve"), '
            'under a "Steps" heading, or in a table with an "Action" column.'
        )
    return replace(document, procedures=tuple(_from(file, each) for each in document.procedures))


def _from(file: Path, procedure: Procedure) -> Procedure:
    return replace(procedure, source=str(file), title=procedure.title or procedure.id or file.stem)
