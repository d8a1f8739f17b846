"""`kb learn`: taking reviewed tests into the knowledge base."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from stepsmith.errors import InputError
from stepsmith.files import read_bytes, write_atomic
from stepsmith.kb.base import KnowledgeBase
from stepsmith.kb.mining import Mined, mine
from stepsmith.kb.mining.generated import FoundTest, find_tests
from stepsmith.kb.sources import Change, change_of, resolved, shown
from stepsmith.kb.store import Contents
from stepsmith.kb.symbols import python_files, read_module
from stepsmith.kb.symbols.module import saved_like
from stepsmith.marks import (
    Ledger,
    is_unresolved,
    line_prints,
    read_ledgers,
    text_print,
    with_ledgers,
)
from stepsmith.records import Need, Pair, Progress, no_progress


@dataclass
class Acceptance:
    """How much of what was drafted people kept. Layout and comments do not count as edits."""

    steps: int = 0
    steps_accepted: int = 0
    lines: int = 0
    """The lines that were drafted, and those that a person had to add or write instead."""
    lines_accepted: int = 0

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "step_share": self.steps_accepted / self.steps if self.steps else None,
            "line_share": self.lines_accepted / self.lines if self.lines else None,
        }


@dataclass
class Lesson:
    change: Change = field(default_factory=Change)
    learned: int = 0
    acceptance: Acceptance = field(default_factory=Acceptance)
    unresolved: list[str] = field(default_factory=list)
    """Each step that was left out, as `file:line: text`."""


def learn(kb: KnowledgeBase, paths: Sequence[Path], *, progress: Progress = no_progress) -> Lesson:
    """Learn the steps of these tests, in place of any pairs that came from the same files."""
    files = _files_in(paths)
    lesson = Lesson()
    with kb.edit(progress=progress) as contents:
        before = list(contents.pairs)
        mined = _mine(contents, files, progress)
        read = {os.path.normpath(file) for file in mined.files}
        reviews = [_Review(file, contents.manifest.markers) for file in files if str(file) in read]
        for review in reviews:
            review.count(lesson)
        if not mined.pairs and not lesson.unresolved:
            raise InputError(_nothing_to_learn(paths, mined))
        contents.drop(
            lambda row: (
                row.origin in ("mined", "learned") and not row.source and row.location in read
            )
        )
        # A correction also takes back an earlier lesson that taught the very draft it corrects.
        corrected = {key for review in reviews for key in review.corrected()}
        texts = {text for text, _ in corrected}
        contents.pairs = [
            row
            for row in contents.pairs
            if row.origin != "learned"
            or text_print(row.step) not in texts
            or _key(row.record) not in corrected
        ]
        pairs = _with_fixture_files([p for p in mined.pairs if _key(p) not in corrected], kb)
        # A generated test has the shape of its donor, which is the better one to copy.
        generated = {str(review.path) for review in reviews if review.tests and contents.shapes}
        shapes = [
            s for s in mined.shapes if os.path.normpath(Path(s.root, s.file)) not in generated
        ]
        contents.add(pairs, shapes)
        lesson.learned = len(pairs)
        lesson.change = change_of(before, contents, files=len(read), skipped=tuple(mined.skipped))
    for review in reviews:
        review.accept()
    return lesson


def _files_in(paths: Sequence[Path]) -> list[Path]:
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if not path.is_dir() and path.suffix != ".py":
            raise InputError(f"{path} is not a test file. Add a pair file with `stepsmith kb add`.")
    return sorted({file for path in paths for file in python_files(resolved(path))})


def _mine(contents: Contents, files: Sequence[Path], progress: Progress) -> Mined:
    """Here the files that were read are named in full, since they may have different roots."""
    manifest = contents.manifest
    by_root: dict[Path, list[Path]] = {}
    for file in files:
        above = (source.root for source in manifest.sources if file.is_relative_to(source.root))
        by_root.setdefault(max(above, default=file.parent), []).append(file)
    whole = Mined()
    framework = [path for path in manifest.framework if path.exists()]
    for root, chosen in by_root.items():
        mined = mine(
            root,
            chosen,
            markers=manifest.markers,
            framework=framework,
            reviewed=True,
            progress=progress,
        )
        whole.pairs += mined.pairs
        whole.shapes += mined.shapes
        whole.files += (str(root / file) for file in mined.files)
        whole.skipped += ((shown(root / file), reason) for file, reason in mined.skipped)
    return whole


def _nothing_to_learn(paths: Sequence[Path], mined: Mined) -> str:
    if mined.skipped:
        file, reason = mined.skipped[0]
        return f"cannot learn from {file}: {reason}"
    return f"found no steps with code in {', '.join(map(str, paths[:3]))}. Name reviewed tests."


def _key(pair: Pair) -> tuple[str, tuple[str, ...]]:
    return text_print(pair.step), line_prints(pair.code)


def _with_fixture_files(pairs: Sequence[Pair], kb: KnowledgeBase) -> list[Pair]:
    """A test that borrows a fixture does not show where that is from; the other pairs do."""
    if all(need.file or need.kind != "fixture" for pair in pairs for need in pair.needs):
        return list(pairs)
    homes = {
        need.name: Path(pair.root, need.file)
        for pair in kb.pairs
        for need in pair.needs
        if need.kind == "fixture" and need.file
    }

    def located(need: Need, pair: Pair) -> Need:
        if need.kind != "fixture" or need.file or need.name not in homes:
            return need
        return replace(need, file=Path(os.path.relpath(homes[need.name], pair.root)).as_posix())

    return [replace(pair, needs=tuple(located(n, pair) for n in pair.needs)) for pair in pairs]


class _Review:
    """One file, beside the ledgers that say what was drafted for it."""

    def __init__(self, path: Path, markers: Sequence[str]) -> None:
        self.path = path
        self.content = read_bytes(path)
        module = read_module(path)
        self.source = module.source
        self.ledgers = read_ledgers(module.source, shown(path))
        self.found = find_tests(module, self.ledgers, markers)
        self.tests = [test for test in self.found if test]

    def count(self, lesson: Lesson) -> None:
        total = lesson.acceptance
        for test in self.tests:
            open_steps = (step for step in test.steps if is_unresolved(step.code))
            lesson.unresolved += (f"{shown(self.path)}:{s.line}: {s.text}" for s in open_steps)
            for place, entry in enumerate(test.ledger.entries):
                step = test.of_entry.get(place)
                drafted = () if entry.status == "unresolved" else entry.lines
                final = line_prints(step.code) if step else ()
                blocks = SequenceMatcher(None, drafted, final, autojunk=False).get_matching_blocks()
                is_settled = step is not None and not is_unresolved(step.code)
                total.steps += 1
                total.steps_accepted += is_settled and bool(drafted) and drafted == final
                total.lines += max(len(drafted), len(final))
                total.lines_accepted += sum(block.size for block in blocks) if is_settled else 0

    def corrected(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """The English and the draft of each step that a person changed."""
        for test in self.tests:
            for place, step in test.of_entry.items():
                entry = test.ledger.entries[place]
                is_own = text_print(step.text) == entry.text and not is_unresolved(step.code)
                if is_own and line_prints(step.code) != entry.lines:
                    yield entry.text, entry.lines

    def accept(self) -> None:
        """Say so in the ledger, so that a knowledge base that is built anew learns them too."""
        ledgers = list(map(_accepted, self.ledgers, self.found))
        if ledgers != self.ledgers and read_bytes(self.path) == self.content:
            write_atomic(self.path, saved_like(self.content, with_ledgers(self.source, ledgers)))


def _accepted(ledger: Ledger, test: FoundTest | None) -> Ledger:
    steps = test.of_entry if test else {}
    entries = (
        replace(entry, accepted=place in steps and not is_unresolved(steps[place].code))
        for place, entry in enumerate(ledger.entries)
    )
    return replace(ledger, entries=tuple(entries))
