"""What every change must keep: hand edits, removals, and pairs of which there is no other copy."""

import logging
import re
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from stepsmith.credentials import tool_environment
from stepsmith.errors import InputError
from stepsmith.files import ignored_folder, write_atomic
from stepsmith.kb import store
from stepsmith.kb.codec import Record
from stepsmith.kb.exclusions import plain
from stepsmith.kb.rows import CONFLICT_MARKS, Row, numbered_lines, read_rows
from stepsmith.kb.secrets import NOWHERE, Secrets, secrets_of
from stepsmith.kb.store import Contents
from stepsmith.records import Pair, Shape

log = logging.getLogger(__name__)


def finish(contents: Contents, before: Sequence[Row[Pair]], *, thorough: bool = False) -> None:
    """Make changed contents fit to be stored. `before` are the pairs as they were read.

    The new lines lose their secrets; with `thorough`, so do those that an earlier release or a
    person wrote.
    """
    secrets = secrets_of(contents)
    staying = set(contents.pairs)
    gone = [row for row in before if row not in staying and not row.follows_source]
    cleaned = _without_secrets(contents.pairs, secrets, thorough)
    for old, new in zip(contents.pairs, cleaned, strict=True):
        if old is not new and NOWHERE.encode() in new.line and not new.follows_source:
            log.warning(
                'no source holds the secret in the pair "%s", so it cannot be read back. '
                "Let that pair use a constant.",
                new.step,
            )
    contents.pairs = _with_edits(cleaned)
    contents.shapes = _with_edits(_without_secrets(contents.shapes, secrets, thorough))
    if thorough:
        excluded = tuple(map(secrets.hidden_step, contents.manifest.excluded))
        contents.manifest = replace(contents.manifest, excluded=excluded)
    # A removed step that holds a secret can be recognised only now that it has its placeholder.
    if steps := {(str(e.path), plain(e.step)) for e in contents.manifest.excluded if e.step}:
        contents.pairs = [r for r in contents.pairs if (r.location, plain(r.step)) not in steps]
    _record_removals(contents, _without_secrets(gone, secrets, thorough=True))


def _without_secrets(
    rows: list[Row[Record]], secrets: Secrets, thorough: bool
) -> list[Row[Record]]:
    hidden = secrets.hidden([row for row in rows if row.is_new or (thorough and not row.is_intact)])
    return [row.holding(hidden[row]) if row in hidden else row for row in rows]


def _with_edits(rows: list[Row[Record]]) -> list[Row[Record]]:
    """A line that was edited by hand takes the place of the line that it was made from."""
    new = [row for row in rows if row.is_new]
    files = {row.location for row in new}
    edited = [row for row in rows if not row.is_new and row.location in files and row.is_edited]
    if not edited:
        return rows
    originals: dict[tuple[str, str, str], list[Row[Record]]] = {}
    for row in new:
        originals.setdefault((row.location, row.test, row.original), []).append(row)
    replaced = {}
    for row in edited:
        if twins := originals.get((row.location, row.test, row.original)):
            replaced[twins.pop(0)] = row
    moved = set(replaced.values())
    return [replaced.get(row, row) for row in rows if row not in moved]


def _record_removals(contents: Contents, gone: Sequence[Row[Pair]]) -> None:
    """Git's merge can bring a deleted line back, so what mining would not drop again is listed."""
    removed = set(contents.manifest.removed)
    if gone or removed:
        files = {row.location for row in gone}
        # A pair that is added after its removal is another pair, which that removal does not cover.
        contents.pairs = [_unremoved(row, removed) for row in contents.pairs]
        present = {row.identity for row in contents.pairs if row.location in files}
        removed |= {row.identity for row in gone} - present
        contents.manifest = replace(contents.manifest, removed=frozenset(removed))


def _unremoved(row: Row[Pair], removed: set[str]) -> Row[Pair]:
    while row.is_new and not row.follows_source and row.identity in removed:
        row = row.added_again()
    return row


def recognise_old_edits(contents: Contents, stored: Iterable[Row[Pair]]) -> None:
    """Keep hand edits to the lines of the first release, which have no checksum to show them.

    Such a line was edited if it has text that its test lacks, though the test is the older file.
    """
    from stepsmith.kb.symbols.paths import text_or_nothing

    by_file: dict[str, list[Row[Pair]]] = {}
    for row in stored:
        if not row.check and row.origin == "mined" and not row.source:
            by_file.setdefault(row.location, []).append(row)
    fresh = {
        (row.location, row.test, row.record.position): row
        for row in contents.pairs
        if row.is_new and row.location in by_file
    }
    pairs = contents.folder / store.PAIRS
    for file, rows in by_file.items():
        text = text_or_nothing(Path(file))
        twins = ((row, fresh.get((file, row.test, row.record.position))) for row in rows)
        edits = [
            (r, twin) for r, twin in twins if twin and _departs_from(r.record, twin.record, text)
        ]
        if edits and not _is_older(Path(file), pairs):
            # In a clone, the files' times say nothing, and the commits do.
            past = _history_if_older(Path(file), pairs)
            edits = [
                e for e in edits if past and _departs_from(e[0].record, e[1].record, text + past)
            ]
        for row, twin in edits:
            masked = secrets_of(contents).hidden([twin]).get(twin, twin.record)
            contents.pairs.append(row.as_edit_of(twin.holding(masked)))


def _history_if_older(path: Path, other: Path) -> str:
    """Every line that a file has had in git, unless a commit changed it after the other file."""

    def git_log(*arguments: str) -> str:
        command = ["git", "-C", str(other.parent), "log", "--no-show-signature", *arguments]
        with suppress(OSError):
            done = subprocess.run(command, env=tool_environment(), capture_output=True)
            return done.stdout.decode(errors="replace")
        return ""

    last = git_log("-1", "--format=%H", "--", other.name).strip()
    if not last or git_log("--format=%H", f"{last}..", "--", str(path)):
        return ""
    return git_log("--patch", "--format=", "--no-ext-diff", "--no-textconv", "--", str(path))


def _is_older(path: Path, other: Path) -> bool:
    with suppress(OSError):
        return path.stat().st_mtime_ns < other.stat().st_mtime_ns
    return False


def _departs_from(stored: Pair, mined: Pair, source: str) -> bool:
    if stored.code != mined.code and any(n.strip() not in source for n in stored.code.split("\n")):
        return True
    return stored.step != mined.step and any(
        w not in source for w in re.findall(r"\w+", stored.step)
    )


def carry_over(contents: Contents) -> int:
    """Take what a rebuild cannot make again from the knowledge base that it replaces.

    Returns how many pairs that is.
    """
    folder = contents.folder
    removed = store.read_removed(folder)
    old = store.without_removed(_salvaged(Pair, folder / store.PAIRS), removed)
    contents.manifest = replace(contents.manifest, removed=removed)
    imported = {(row.source, row.step) for row in contents.pairs if row.source}
    tests = {(row.location, row.test) for row in contents.pairs if not row.source}
    known = {(row.step, row.record.code, row.file, row.test) for row in contents.pairs}

    def is_made_again(row: Row[Pair]) -> bool:
        if row.follows_source:
            return True
        if row.is_edited:
            return False
        if row.source:
            same = (row.step, row.record.code, row.file, row.test)
            return (row.source, row.step) in imported or same in known
        return row.origin == "learned" and (row.location, row.test) in tests

    kept = [row for row in old if not is_made_again(row)]
    taught = {(row.location, row.test) for row in kept if row.origin == "learned"} - tests
    contents.pairs += kept
    shapes = _salvaged(Shape, folder / store.SHAPES)
    contents.shapes += (r for r in shapes if r.is_edited or (r.location, r.test) in taught)
    recognise_old_edits(contents, old)
    finish(contents, old, thorough=True)
    warn_of_history(contents, old, shapes)
    return len(kept)


def _salvaged(kind: type[Record], path: Path) -> list[Row[Record]]:
    """Rebuilding is the cure for a damaged knowledge base, so a bad line must not stop it."""
    rows: list[Row[Record]] = []
    damaged: list[bytes] = []
    for number, line in numbered_lines(path) if path.is_file() else ():
        try:
            rows += (row for row in read_rows(kind, path, lines=[(number, line)]) if row.record)
        except InputError:
            if not line.startswith(CONFLICT_MARKS):
                damaged.append(line)
    if damaged:
        copy = ignored_folder(path.parent / store.CACHE) / f"damaged-{path.name}"
        write_atomic(copy, b"\n".join([*damaged, b""]))
        log.warning("moved %d damaged line(s) of %s to %s.", len(damaged), path.name, copy)
    return rows


def warn_of_history(contents: Contents, *stored: Sequence[Row[Any]]) -> None:
    """Say so if the lines that were read held secrets."""
    secrets = secrets_of(contents)
    unchecked = ([row for row in rows if not row.is_intact] for rows in stored)
    files = {Path(row.location).name for rows in unchecked for row in secrets.hidden(rows)}
    if files:
        log.warning(
            "the stored lines held secrets from %s. They are gone from the knowledge base, but "
            "git's history still has them if it was committed. Change those secrets.",
            ", ".join(sorted(file or "no file" for file in files)[:5]),
        )
