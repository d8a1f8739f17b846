"""From documents to the files to write, and what has to be drafted for each."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from stepsmith.codebase.scope import Scope
from stepsmith.english import wording
from stepsmith.errors import InputError
from stepsmith.files import digest
from stepsmith.generation.planning.handoffs import rewordings
from stepsmith.generation.planning.outline import Draft, Outline, Task
from stepsmith.generation.planning.plan import Plan, plan, steps_to_write
from stepsmith.generation.recipes.stepwise.drafter import Drafter
from stepsmith.generation.writing.discovery import file_for
from stepsmith.generation.writing.donors import Donors
from stepsmith.generation.writing.frame import Frame
from stepsmith.generation.writing.ledger import case_of
from stepsmith.kb.mining.generated import FoundTest
from stepsmith.marks import Reading, step_text
from stepsmith.procedures import documents_in, read_document
from stepsmith.procedures.handoff import default_behavior
from stepsmith.records import Procedure
from stepsmith.review.drift import compare
from stepsmith.review.existing import ExistingFile, content_of, read_existing
from stepsmith.review.relearning import apply_lessons
from stepsmith.review.revision import Revision
from stepsmith.review.setting import Setting

_LONGEST_NAME = 70


@dataclass(frozen=True)
class Case:
    """One procedure on its way into a test."""

    name: str
    plan: Plan
    revision: Revision | None = None
    """Where the test is there already."""


@dataclass(frozen=True)
class Target:
    """One file to write."""

    path: Path
    frame: Callable[[], Frame]
    """Finding the donor takes time, and a test that has not changed needs none."""
    cases: Sequence[Case]
    content: bytes | None
    """What was at the path when the job began."""
    existing: ExistingFile | None = None
    setting: Setting | None = None


class Planner:
    """What cannot be done goes into `failures`. It is an error only if nothing else is left."""

    def __init__(self, drafter: Drafter, reading: Reading, *, like: str, force: bool) -> None:
        self.drafter = drafter
        self.reading = reading
        self.like = like
        self.force = force
        self.failures: list[str] = []
        self.notes: list[str] = []

    def targets(
        self, documents: Sequence[Path], out: Path, places: Mapping[str, Path]
    ) -> list[Target]:
        drafter = self.drafter
        files = _assign_files(self._read(documents), out, places)
        donors = Donors(drafter.catalogue, drafter.checker.dependencies.shapes)
        chosen = donors.named(self.like) if self.like else None

        def frame_for(procedures: Sequence[Procedure]) -> Frame:
            return chosen or donors.most_like(_english(procedures))

        # Embedding all new steps together is twice as fast as a procedure at a time.
        new = [_english(ps) for path, ps in files.items() if self.force or not path.exists()]
        if texts := [text for outline in new for text in outline.english]:
            drafter.catalogue.embed(texts)
        targets = []
        for done, (path, procedures) in enumerate(files.items()):
            drafter.progress("Planning tests", done, len(files))
            try:
                frame = cache(partial(frame_for, procedures))
                targets.append(self._target(path, procedures, frame))
            except InputError as error:
                self.failures.append(str(error))
        if not (targets := [target for target in targets if target.cases]):
            raise InputError("\n".join(self.failures))
        revised = [(c.revision, c.plan) for target in targets for c in target.cases if c.revision]
        if revised and chosen:
            self.notes.append(
                "tests that are there already keep their shape, whatever --like says."
            )
        apply_lessons(drafter, revised)
        return [replace(t, cases=[self._narrowed(t, case) for case in t.cases]) for t in targets]

    def _read(self, documents: Sequence[Path]) -> list[Procedure]:
        procedures = []
        for path in documents_in(documents):
            try:
                document = read_document(path, **vars(self.reading))
            except InputError as error:
                self.failures.append(str(error))
                continue
            self.notes += [f"{path}: {note}" for note in document.notes]
            self.failures += [f"{path}: {complaint}" for complaint in document.complaints()]
            for procedure in document.procedures:
                if procedure.steps or procedure.expected:
                    procedures.append(procedure)
                else:
                    self.failures.append(f'{path}: "{case_of(procedure)}" has no steps.')
        if not procedures:
            raise InputError("\n".join(self.failures) or "name a procedure document.")
        return procedures

    def _target(
        self, path: Path, procedures: Sequence[Procedure], frame: Callable[[], Frame]
    ) -> Target:
        content = content_of(path)
        existing = None if self.force else read_existing(path, content, self.drafter.kb.markers)
        setting = Setting(existing.module, self.drafter.checker.dependencies) if existing else None
        tests = existing.continued_by(procedures) if existing else [None] * len(procedures)
        cases = []
        for procedure, test in zip(procedures, tests, strict=True):
            try:
                cases.append(self._case(procedure, test, frame, setting))
            except InputError as error:
                self.failures.append(f'{procedure.source}: "{case_of(procedure)}": {error}')
        self.notes += [
            f'{path}: left {test.outline.name} as it is: "{test.ledger.case}" is not in this run.'
            for test in (existing.tests if existing else ())
            if test and test not in tests
        ]
        return Target(path, frame, cases, content, existing, setting)

    def _case(
        self,
        procedure: Procedure,
        test: FoundTest | None,
        frame: Callable[[], Frame],
        setting: Setting | None,
    ) -> Case:
        if not (test and setting):
            start = setting.with_constants(frame().start) if setting else frame().start
            return Case(name_of(procedure), self._plan(procedure, start))
        revision = Revision(compare(test, procedure))
        start = setting.start(test, revision.staying)
        return Case(test.outline.node.name, self._plan(procedure, start, test), revision)

    def _narrowed(self, target: Target, case: Case) -> Case:
        """The case with only those steps left to draft that need it."""
        if not (case.revision and target.setting):
            return case
        comparison = case.revision.comparison
        start = target.setting.start(comparison.test, case.revision.staying)
        known = case.revision.known()
        return replace(case, plan=self._plan(comparison.procedure, start, comparison.test, known))

    def _plan(
        self,
        procedure: Procedure,
        start: Scope,
        test: FoundTest | None = None,
        known: Mapping[int, Draft] | None = None,
    ) -> Plan:
        drafter = self.drafter
        columns = test.ledger.columns if test else []

        def as_a_whole(text: str) -> bool:
            bag = wording.read(text).bag
            return drafter.recipe.name != "full" or bag in drafter.catalogue.by_wording

        def is_taken(name: str) -> bool:
            """A parameter keeps the name that the kept steps know it by."""
            is_known = drafter.checker.dependencies.knows(name) or drafter.catalogue.binds(name)
            return name not in columns and (is_known or f"{name}_value" in columns)

        words = self._team_words(procedure, as_a_whole)
        return plan(
            procedure, start, is_taken=is_taken, as_a_whole=as_a_whole, known=known, words=words
        )

    def _team_words(self, procedure: Procedure, is_known: Callable[[str], bool]) -> dict[str, str]:
        """What a handoff's default steps are drafted as, where the team says it otherwise."""
        actions = [step.action for step in procedure.steps]
        if not default_behavior(procedure) or all(map(is_known, actions)):
            return {}
        found = rewordings(procedure, self.drafter.catalogue.tests)
        choices = " or ".join(json.dumps(each.steps, ensure_ascii=False) for each in found[:3])
        if len(found) == 1:
            note = f"drafted in the team's words: {choices}."
        else:
            cure = f"such as {choices}" if found else "with {input} where the input goes"
            note = f'its default steps are not the team\'s words. Give the file "steps", {cure}.'
        if (note := f'{procedure.source}: "{case_of(procedure)}": {note}') not in self.notes:
            self.notes.append(note)
        return dict(zip(actions, found[0].steps, strict=True)) if len(found) == 1 else {}


def _english(procedures: Sequence[Procedure]) -> Outline:
    steps = (step for procedure in procedures for step in steps_to_write(procedure))
    return Outline(title=procedures[0].title, tasks=tuple(Task(text=step_text(s)) for s in steps))


def name_of(procedure: Procedure) -> str:
    """The name of a procedure's test and file. It follows the id, if there is one."""
    label = case_of(procedure)
    name = wording.identifier(f"test {label}").replace("test_test_", "test_", 1)
    if len(name.encode()) <= _LONGEST_NAME and name != "test":
        return name
    return f"{name[: _LONGEST_NAME - 10].rstrip('_')}_{digest(label)[:6]}"


def _assign_files(
    procedures: Sequence[Procedure], out: Path, places: Mapping[str, Path]
) -> dict[Path, list[Procedure]]:
    if out.suffix != ".py" and out.is_file():
        raise InputError(f"--out {out} is neither a .py file nor a folder.")
    named: dict[str, Procedure] = {}
    collisions = []
    for procedure in procedures:
        rival = named.setdefault(name_of(procedure), procedure)
        if rival is not procedure:
            both = " and ".join(f'"{case_of(p)}" in {p.source}' for p in (rival, procedure))
            collisions.append(f"{both} would both become {name_of(procedure)}.")
    if collisions:
        raise InputError("\n".join(collisions) + " Give them different ids.")
    files: dict[Path, list[Procedure]] = {}
    for name, procedure in named.items():
        place = places.get(case_of(procedure), out)
        path = place if place.suffix == ".py" else file_for(name, place)
        files.setdefault(path, []).append(procedure)
    return files
