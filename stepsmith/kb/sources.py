"""What adding or removing a source does to a knowledge base's contents."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stepsmith.errors import InputError
from stepsmith.files import check_exists
from stepsmith.kb import store
from stepsmith.kb.exclusions import admitted, covers, files_to_mine, is_in, plain, readmitted
from stepsmith.kb.keeping import finish, recognise_old_edits
from stepsmith.kb.rows import Row
from stepsmith.kb.secrets import secrets_of
from stepsmith.kb.store import Contents, Exclusion, Source
from stepsmith.records import Pair, Progress, Shape

if TYPE_CHECKING:
    from stepsmith.kb.mining import Mined

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Change:
    """A pair that was altered counts as one removed and one added."""

    added: int = 0
    removed: int = 0
    files: int = 0
    """How many were read."""
    tests: int = 0
    """How many whole tests those files hold, with or without steps."""
    unknown_marker: str = ""
    """A function that seems to mark steps in those files, and that no setting names."""
    skipped: tuple[tuple[str, str], ...] = ()
    """Each file that could not be read, and why."""

    def to_json(self) -> dict[str, Any]:
        skipped = [{"file": file, "reason": reason} for file, reason in self.skipped]
        return vars(self) | {"skipped": skipped}


def add_sources(
    contents: Contents,
    sources: Sequence[Path],
    framework: Sequence[Path],
    program: Sequence[Path],
    markers: Iterable[str],
    framework_pairs: bool,
    progress: Progress,
) -> Change:
    from stepsmith.kb.pairfiles import PAIR_SUFFIXES

    if not (sources or framework or framework_pairs or (program and contents.manifest.seen)):
        raise InputError(
            "there is nothing to read. Name test files, folders of them or pair files, "
            "or the framework's source with --framework."
        )
    check_exists(*sources, *framework, *program)
    tests = [path for path in sources if path.is_dir() or path.suffix.lower() == ".py"]
    pair_files = [path for path in sources if path not in tests]
    for path in pair_files:
        if path.suffix.lower() not in PAIR_SUFFIXES:
            raise InputError(
                f"{path} is neither Python nor a pair file. "
                "Name .py files, folders of them, or .jsonl, .json, .csv, .tsv or .xlsx files."
            )
    manifest = contents.manifest
    contents.manifest = replace(
        readmitted(manifest, set(map(resolved, [*tests, *framework]))),
        framework=tuple(dict.fromkeys([*manifest.framework, *map(resolved, framework)])),
        program=tuple(dict.fromkeys([*manifest.program, *map(resolved, program)])),
        markers=tuple(dict.fromkeys([*manifest.markers, *markers])),
    )
    before = list(contents.pairs)
    reader = _Reader(contents, progress)
    for path in {resolved(path): path for path in pair_files}.values():
        reader.import_pairs(path)
    reader.mine_tests([resolved(path) for path in tests])
    origins = {row.origin for row in contents.pairs}
    only_framework = origins <= {"framework"} and contents.manifest.framework
    if framework_pairs or only_framework or (framework and "framework" in origins):
        reader.mine_framework()
    recognise_old_edits(contents, before)
    finish(contents, before)
    change = change_of(
        before,
        contents,
        files=reader.files,
        tests=reader.tests,
        unknown_marker=reader.unknown_marker,
        skipped=tuple(reader.skipped),
    )
    named = [resolved(path) for path in tests]
    left_out = sorted({e.path for e in contents.manifest.excluded if is_in(e.path, named)})
    if left_out:
        log.info(
            "Left out what was removed from %s%s. To bring it back, name that path.",
            shown(left_out[0]),
            f" and {len(left_out) - 1} more" * (len(left_out) > 1),
        )
    had_content = bool(before or manifest.sources)
    found = reader.found or reader.tests or change.removed
    if not (found or (had_content and (left_out or not sources))):
        raise InputError(_nothing_found([*sources, *framework], reader))
    return change


def mine_again(contents: Contents, progress: Progress) -> tuple[int, tuple[tuple[str, str], ...]]:
    """Read every mined source as it is now. Returns how many files were read, and the skipped."""
    manifest = contents.manifest
    reader = _Reader(contents, progress)
    gone = [source.path for source in manifest.sources if not source.path.exists()]
    for path in gone:
        log.warning("%s is gone. If it has moved, add it with `stepsmith kb add`.", shown(path))
    present = [source.path for source in manifest.sources if source.path not in gone]
    # Git's merge also brings back lines of a source that one branch removed.
    is_followed = _under(present)
    reader.drop_mined(lambda row: bool(row.location) and not is_followed(row))
    reader.mine_tests(present)
    is_framework = _under(manifest.framework)
    contents.drop(lambda r: r.origin == "framework" and r.follows_source and not is_framework(r))
    has_framework_pairs = any(
        row.origin == "framework" and not row.source for row in contents.pairs
    )
    if has_framework_pairs and manifest.framework and all(map(Path.exists, manifest.framework)):
        reader.mine_framework()
    return reader.files, tuple(reader.skipped)


class _Reader:
    def __init__(self, contents: Contents, progress: Progress) -> None:
        self.contents = contents
        self.progress = progress
        self.found = 0
        self.files = 0
        self.tests = 0
        self.drafts = 0
        self.unknown_marker = ""
        self.skipped: list[tuple[str, str]] = []

    def import_pairs(self, path: Path) -> None:
        from stepsmith.kb.pairfiles import read_pair_file

        contents, source = self.contents, str(resolved(path))
        if Path(source) == contents.folder / store.PAIRS:
            raise InputError(f"{path} is this knowledge base's own file. Name another --kb.")
        pairs = read_pair_file(path)
        steps = {pair.step for pair in pairs}
        # The file may be a scratch pad that is used again, so the only copy of a pair stays.
        own = [row for row in contents.pairs if row.source == source]
        # The stored pairs are compared with their secrets in place, as the new ones have them.
        whole = secrets_of(contents).restored
        again = {row for row in own if whole(row).step in steps and not row.is_edited}
        if left := sum(row not in again and not row.is_edited for row in own):
            log.warning(
                "kept %d earlier pair(s) that %s no longer holds. To drop them, run "
                "`stepsmith kb remove` on the file and add it again.",
                left,
                path,
            )
        contents.drop(again.__contains__)
        alike = (row for row in contents.pairs if row.step in steps or "<secret:" in row.step)
        known = {_essence(whole(row)) for row in alike}
        contents.add((pair for pair in pairs if _essence(pair) not in known), source=source)
        self.found += len(pairs)
        self.files += 1

    def mine_tests(self, paths: Sequence[Path]) -> None:
        if not paths:
            return
        from stepsmith.kb.mining import mine
        from stepsmith.kb.symbols.ignored import ignored_by_git

        manifest = self.contents.manifest
        sources = set(manifest.sources)
        holes = [entry.path for entry in manifest.excluded if not entry.step]
        # Mining a folder passes over these too, so each stays a source of its own.
        holes += ignored_by_git([*paths, *(source.path for source in sources)])
        by_root: dict[Path, list[Path]] = {}
        for path in sorted(paths, key=lambda path: (len(path.parts), path.is_file(), path)):
            covering = [source.root for source in sources if covers(source.path, path, holes)]
            above = [source.root for source in sources if path.is_relative_to(source.root)]
            # These lie on one line of folders, so the greatest is the nearest.
            root = max(covering or above, default=path if path.is_dir() else path.parent)
            by_root.setdefault(root, []).append(path)
            # What lies below takes this root, and stays listed only inside an excluded folder.
            below = {s for s in sources if s.path != path and s.path.is_relative_to(path)}
            sources -= below
            sources |= {Source(s.path, root) for s in below if not covers(path, s.path, holes)}
            if not covering:
                sources.add(Source(path, root))
        self.contents.manifest = replace(manifest, sources=tuple(sorted(sources)))
        for root, chosen in by_root.items():
            mined = mine(
                root,
                files_to_mine(self.contents.manifest, chosen),
                markers=manifest.markers,
                framework=[path for path in manifest.framework if path.exists()],
                progress=self.progress,
            )
            self._replace_mined(mined, root, chosen)

    def _replace_mined(self, mined: "Mined", root: Path, paths: Sequence[Path]) -> None:
        # A file that is broken just now keeps the pairs that it had.
        broken = _under([root / file for file, _ in mined.skipped])
        read = _under(paths)
        self.drop_mined(lambda row: read(row) and not broken(row))
        # What was learned of a test stands until it is learned again.
        taught = self._taught()

        def is_new(record: Pair | Shape) -> bool:
            return not taught or (os.path.normpath(root / record.file), record.test) not in taught

        self.found += sum(not is_new(pair) for pair in mined.pairs)
        pairs, shapes = list(filter(is_new, mined.pairs)), list(filter(is_new, mined.shapes))
        self._take(replace(mined, pairs=pairs, shapes=shapes), root)

    def _taught(self) -> set[tuple[str, str]]:
        return {(row.location, row.test) for row in self.contents.pairs if row.origin == "learned"}

    def drop_mined(self, chosen: Callable[[Row[Any]], bool]) -> None:
        taught = self._taught()
        self.contents.drop(
            lambda row: (
                row.origin == "mined"
                and chosen(row)
                and row.follows_source
                # The shape of a learned test stays with its pairs.
                and (bool(row.step) or (row.location, row.test) not in taught)
            )
        )

    def mine_framework(self) -> None:
        from stepsmith.kb.mining import mine_framework

        if not self.contents.manifest.framework:
            raise InputError(
                "--framework-pairs needs the framework's source: add --framework PATH."
            )
        mined = mine_framework(self.contents.manifest.framework)
        self.contents.drop(lambda row: row.origin == "framework" and row.follows_source)
        self._take(mined, None)

    def _take(self, mined: "Mined", root: Path | None) -> None:
        self.contents.add(*admitted(self.contents.manifest, mined))
        self.found += len(mined.pairs)
        self.files += len(mined.files)
        self.tests += mined.tests
        self.drafts += mined.drafts
        self.unknown_marker = self.unknown_marker or mined.unknown_marker
        for file, reason in mined.skipped:
            name = shown(root / file) if root else file
            log.warning("skipped %s: %s", name, reason)
            self.skipped.append((name, reason))


def _nothing_found(paths: Sequence[Path], reader: _Reader) -> str:
    where = ", ".join(map(str, paths[:3])) + (", …" if len(paths) > 3 else "")
    if reader.skipped and not reader.files:
        return f"found no steps in {where}: no file could be read. Mend {reader.skipped[0][0]}."
    if reader.drafts:
        return (
            f"found only drafts that no one has accepted in {where}. "
            "Review them, and take them in with `stepsmith kb learn`."
        )
    if not reader.files:
        return f"found no Python files in {where}. Name a folder of tests, or each pair file."
    return (
        f"found no tests and no steps in {where}. If your tests mark steps in a way of their own, "
        "name it with --marker NAME. With no tests, --framework PATH makes pairs from docstrings."
    )


def remove_sources(contents: Contents, sources: Sequence[Path], steps: Sequence[str]) -> Change:
    if not (sources or steps):
        raise InputError("there is nothing to remove. Name files or folders, or use --step TEXT.")
    before = list(contents.pairs)
    manifest = contents.manifest
    paths = [resolved(path) for path in sources]
    listed = [*manifest.framework, *(source.path for source in manifest.sources)]
    for given, path in zip(sources, paths, strict=True):
        named = (*listed, *manifest.program, *(entry.path for entry in manifest.excluded))
        is_listed = any(known.is_relative_to(path) for known in named)
        is_mined = path.exists() and (path.is_dir() or path.suffix == ".py") and is_in(path, listed)
        if not (is_listed or is_mined or any(map(_under([path]), before))):
            raise InputError(
                f"no pair comes from {given}. Name a file or folder that was added; "
                "`stepsmith kb export` shows where each pair is from."
            )
    known_steps = {plain(row.step) for row in before} if steps else set()
    for step in steps:
        if plain(step) not in known_steps:
            raise InputError(
                f'no pair has the step "{step}". `stepsmith kb search` shows the exact wording.'
            )
    contents.drop(_under(paths))
    excluded = {entry for entry in manifest.excluded if not is_in(entry.path, paths)}
    if unwanted := set(map(plain, steps)):
        excluded |= {
            Exclusion(Path(row.location), row.step)
            for row in contents.pairs
            if row.location and not row.source and plain(row.step) in unwanted
        }
        contents.pairs = [row for row in contents.pairs if plain(row.step) not in unwanted]
        tests = {(row.root, row.file, row.test) for row in contents.pairs}
        contents.shapes = [r for r in contents.shapes if (r.root, r.file, r.test) in tests]
    staying = [known for known in listed if not is_in(known, paths)]
    holes = [entry.path for entry in excluded if not entry.step]
    # Only what a remaining source would bring back has to be remembered.
    excluded |= {
        Exclusion(path)
        for path in paths
        if (path.is_dir() or (path.suffix == ".py" and path.exists()))
        and any(covers(known, path, holes) for known in staying)
    }
    contents.manifest = replace(
        manifest,
        sources=tuple(source for source in manifest.sources if source.path in staying),
        excluded=tuple(sorted(excluded)),
        framework=tuple(path for path in manifest.framework if path in staying),
        program=tuple(path for path in manifest.program if not is_in(path, paths)),
    )
    finish(contents, before)
    return Change(removed=len(before) - len(contents.pairs))


def change_of(before: list[Row[Pair]], contents: Contents, **report: Any) -> Change:
    old, new = set(before), set(contents.pairs)
    gone = Counter(row.content for row in before if row not in new)
    come = Counter(row.content for row in contents.pairs if row not in old)
    return Change(added=(come - gone).total(), removed=(gone - come).total(), **report)


def _under(paths: Iterable[Path]) -> Callable[[Row[Any]], bool]:
    """A test of whether a row came from one of these files or folders."""
    prefixes = tuple(os.path.normcase(path).rstrip(os.sep) + os.sep for path in paths)
    return lambda row: (
        bool(place := row.location) and (os.path.normcase(place) + os.sep).startswith(prefixes)
    )


def resolved(path: Path) -> Path:
    # A linked file belongs to the folder that holds the link, as it does when that is mined.
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def shown(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _essence(pair: Pair) -> tuple[object, ...]:
    return pair.step, pair.code, pair.file, pair.test, pair.position
