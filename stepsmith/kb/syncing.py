"""`kb sync`: following the mined sources as they change, and mending what a git merge left."""

import json
import logging
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from stepsmith.credentials import tool_environment
from stepsmith.errors import InputError
from stepsmith.files import read_bytes
from stepsmith.kb import store
from stepsmith.kb.codec import Record
from stepsmith.kb.keeping import finish, recognise_old_edits, warn_of_history
from stepsmith.kb.rows import Row, numbered_lines, read_rows
from stepsmith.kb.sources import Change, change_of, mine_again, shown
from stepsmith.kb.store import Contents, Manifest
from stepsmith.records import Pair, Progress, Shape, no_progress

log = logging.getLogger(__name__)

_Line = tuple[int, bytes]
_Entry = TypeVar("_Entry")


@dataclass(frozen=True, kw_only=True)
class Sync:
    change: Change
    pairs: int
    changed: tuple[str, ...]
    """The test files whose pairs or shapes are not what was stored."""
    mended: tuple[str, ...]
    """The knowledge base's files that held a conflict."""

    @property
    def was_current(self) -> bool:
        return not (self.changed or self.mended or self.change.added or self.change.removed)


def sync(path: Path, *, check: bool = False, progress: Progress = no_progress) -> Sync:
    """With `check`, say what would change and leave the folder as it is."""
    folder = path.resolve()
    if not (folder / store.MANIFEST).is_file():
        store.read_manifest(folder)
    with nullcontext() if check else store.locked(folder):
        mended: list[str] = []
        contents = Contents(folder, _manifest(folder, mended))
        if not (folder / store.PAIRS).exists():
            store.read_pairs(folder)
        pairs = _rows(Pair, folder / store.PAIRS, mended)
        shapes = _rows(Shape, folder / store.SHAPES, mended)
        contents.pairs, contents.shapes = _distinct(pairs), _distinct(shapes)
        manifest = contents.manifest
        contents.pairs = store.without_removed(contents.pairs, manifest.removed)
        before = list(contents.pairs)
        files, skipped = mine_again(contents, progress)
        recognise_old_edits(contents, before)
        finish(contents, before, thorough=True)
        # A removed line of the first release is recognised only once its secrets are replaced.
        contents.pairs = store.without_removed(contents.pairs, contents.manifest.removed)
        _warn_of_rivals(contents.pairs)
        _warn_of_outdated_edits(contents.pairs)
        changed = {*_changed(pairs, contents.pairs), *_changed(shapes, contents.shapes)}
        if contents.manifest.excluded != manifest.excluded:
            changed.add(str(folder / store.MANIFEST))
        done = Sync(
            change=change_of(pairs, contents, files=files, skipped=skipped),
            pairs=len(contents.pairs),
            changed=tuple(sorted(shown(Path(file)) for file in changed if file)),
            mended=tuple(mended),
        )
        if not (check or done.was_current):
            store.write(contents, folder)
            warn_of_history(contents, pairs, shapes)
    return done


def _sided(lines: Iterable[_Line]) -> Iterator[tuple[str, _Line]]:
    """Each line with its side of a conflict: "ours", "theirs", or "" outside one."""
    side = ""
    sides = {b"<<<<<<<": "ours", b"|||||||": "base", b"=======": "theirs", b">>>>>>>": ""}
    for number, line in lines:
        if line[:7] in sides:
            side = sides[line[:7]]
            yield "mark", (number, line)
        elif side != "base":
            yield side, (number, line)


def _rows(kind: type[Record], path: Path, mended: list[str]) -> list[Row[Record]]:
    """Both sides of every conflict. Mining again then settles those that came from tests."""
    sided = list(_sided(numbered_lines(path))) if path.exists() else []
    if any(side for side, _ in sided):
        mended.append(path.name)
    ours = {line for side, (_, line) in sided if side == "ours"}
    lines = [
        item
        for side, item in sided
        if side != "mark" and not (side == "theirs" and item[1] in ours)
    ]
    return read_rows(kind, path, lines=lines)


def _distinct(rows: list[Row[Record]]) -> list[Row[Record]]:
    """Git keeps a line twice if two branches added it. A pair file may mean its repetitions."""
    distinct = {id(row) if row.origin == "imported" else row.content: row for row in rows}
    return list(distinct.values())


def _warn_of_rivals(pairs: list[Row[Pair]]) -> None:
    """Mining settles a mined step that both branches changed. A learned one takes a person."""
    learned = (row for row in pairs if row.origin == "learned" and not row.source)
    places = Counter((row.location, row.test, row.record.position, row.step) for row in learned)
    for file in sorted({place[0] for place, count in places.items() if count > 1 and place[0]}):
        log.warning(
            "two versions of a step of %s were learned, and both are kept. "
            "Run `stepsmith kb learn` on it.",
            shown(Path(file)),
        )


def _warn_of_outdated_edits(pairs: list[Row[Pair]]) -> None:
    """An edited line normally replaces the mined one. Both stand if the test has changed too."""
    mined = {(row.location, row.test, row.record.position, row.step) for row in pairs if row.is_new}
    for row in pairs:
        is_mined = not row.is_new and row.origin == "mined"
        if is_mined and (row.location, row.test, row.record.position, row.step) in mined:
            log.warning(
                'the step "%s" was edited in %s and has also changed in %s. Both are kept; '
                "delete the edited line if the test is right.",
                row.step,
                store.PAIRS,
                shown(Path(row.location)),
            )


def _changed(old: list[Row[Record]], new: list[Row[Record]]) -> set[str]:
    differing = {row.content for row in old} ^ {row.content for row in new}
    return {row.location for row in (*old, *new) if row.content in differing}


def _manifest(folder: Path, mended: list[str]) -> Manifest:
    lines = read_bytes(folder / store.MANIFEST).splitlines()
    sided = list(_sided(enumerate(lines)))
    if not any(side for side, _ in sided):
        return store.read_manifest(folder)
    base, ours, theirs = _versions_in_git(folder) or (
        # Without the version before the branches, every entry counts as added.
        Manifest(embedder=""),
        _parsed(folder, b"\n".join(line for side, (_, line) in sided if side in ("", "ours"))),
        _parsed(folder, b"\n".join(line for side, (_, line) in sided if side in ("", "theirs"))),
    )
    mended.append(store.MANIFEST)
    embedder = theirs.embedder if ours.embedder == base.embedder else ours.embedder
    if theirs.embedder not in (embedder, base.embedder):
        log.warning(
            "the branches use different embedders. Kept %s; for the other, run: "
            "stepsmith kb embedder %s",
            ours.embedder,
            json.dumps(theirs.embedder),
        )
    return replace(
        ours,
        embedder=embedder,
        sources=_merged(base.sources, ours.sources, theirs.sources),
        excluded=_merged(base.excluded, ours.excluded, theirs.excluded),
        framework=_merged(base.framework, ours.framework, theirs.framework),
        program=_merged(base.program, ours.program, theirs.program),
        markers=_merged(base.markers, ours.markers, theirs.markers),
        other=theirs.other | ours.other,
    )


def _versions_in_git(folder: Path) -> list[Manifest]:
    """The common ancestor, ours and theirs, whether the conflict is open, staged or committed."""

    def git(*arguments: str) -> bytes:
        command = ["git", "-C", str(folder), *arguments]
        done = subprocess.run(command, env=tool_environment(), capture_output=True, check=True)
        return done.stdout

    def with_base(*branches: str) -> list[str]:
        return [git("merge-base", *branches).decode().strip(), *branches]

    def last_merge() -> list[str]:
        parents = git("log", "-1", "--format=%P", "--", store.MANIFEST).decode().split()
        return with_base(*parents[:2])

    def open_conflict() -> list[str]:
        return [":1", ":2", ":3"]

    def open_merge() -> list[str]:
        return with_base("HEAD", "MERGE_HEAD")

    for versions in (open_conflict, open_merge, last_merge):
        with suppress(OSError, subprocess.CalledProcessError, InputError):
            texts = (git("cat-file", "blob", f"{v}:./{store.MANIFEST}") for v in versions())
            return [_parsed(folder, text) for text in texts]
    return []


def _parsed(folder: Path, content: bytes) -> Manifest:
    return store.read_manifest(folder, content.decode("utf-8-sig", "replace"))


def _merged(
    base: Sequence[_Entry], ours: Sequence[_Entry], theirs: Sequence[_Entry]
) -> tuple[_Entry, ...]:
    """What either branch added, without what either removed."""
    removed = set(base) - (set(ours) & set(theirs))
    return tuple(entry for entry in dict.fromkeys([*ours, *theirs]) if entry not in removed)
