"""One reply as a test: a new file, or new code for some steps of a file that exists."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from stepsmith import pycode
from stepsmith.codebase.surroundings import Surroundings
from stepsmith.generation.brief.briefer import Brief
from stepsmith.generation.planning.outline import Draft
from stepsmith.generation.planning.plan import Plan
from stepsmith.generation.planning.targets import TestPlan
from stepsmith.generation.project import Project
from stepsmith.generation.recipes.protocol import TestDraft
from stepsmith.generation.recipes.whole_test.new_file import NewFile
from stepsmith.generation.recipes.whole_test.splitting import split
from stepsmith.generation.writing.function import Drafted
from stepsmith.kb.mining.generated import Placed
from stepsmith.marks import met_by
from stepsmith.records import Need
from stepsmith.review.drift import longest_rise

NOT_YET = "it has not been written yet"
_MISSING = "the reply has no marker with this step's words"
_EMPTY = "the step has no code under its own marker"
_MISPLACED = "the step stands out of order"
_GAVE_UP = "the model says that this needs a person"


@dataclass(frozen=True)
class Assignment:
    """Some steps of a test that one conversation is to write."""

    test: TestPlan
    plan: Plan
    brief: Brief
    wanted: Sequence[int]
    """The places of the steps to write."""
    settled: Mapping[int, Draft] = field(default_factory=dict)
    """The steps that keep their code, and those that no code can be written for."""


class Attempt:
    """Raises UnusableError if nothing can be taken from the code."""

    def __init__(self, project: Project, job: Assignment, code: str) -> None:
        self.project = project
        self.job = job
        test, steps = job.test, job.plan.steps
        self.split = split(code, test.target.path, test.name, steps, job.wanted, project.kb.markers)
        self.codes = {n: step.code for n, step in self.split.steps.items() if n in job.wanted}
        self.given_up = {n: why for n in self.codes if (why := _giving_up(self.split.steps[n]))}
        """The steps that the model declined. They are not sent back."""
        self._file = (
            None if test.revision else NewFile(project, job.test, job.plan, job.brief, self.split)
        )

    def faults(self) -> Iterator[tuple[int | None, str]]:
        """How the reply departs from the procedure's steps, each with the place of its step."""
        found = self.split.steps
        in_order = longest_rise([found[place].line for place in sorted(found)])
        for place in self.job.wanted:
            if place not in found:
                yield place, _MISSING
            elif found[place].line not in in_order:
                yield place, _MISPLACED
            elif not found[place].body or (
                found[place].section.is_empty and not met_by(found[place].code)
            ):
                yield place, _EMPTY
            elif why := self._misuse(place):
                yield place, why
        for extra in self.split.test.steps if self._file else ():
            if not any(step is extra or step.holds(extra) for step in found.values()):
                yield None, f'the marker "{extra.text}" is one that the procedure does not have'

    def _misuse(self, place: int) -> str:
        step, job = self.split.steps[place], self.job
        if overwritten := set(pycode.names(step.code).bound) & set(job.plan.columns.values()):
            return f"the code overwrites the parameter `{min(overwritten)}`"
        skipped = (h.text for h in step.section.enclosing if h.text.startswith(("if ", "except")))
        if header := next(skipped, ""):
            return f"it stands under `{header}`, so it may never run"
        return ""

    def draft(self, drafts: Mapping[int, Draft], assumptions: Sequence[str]) -> TestDraft:
        """`drafts` say what has become of each wanted step."""
        job, later = self.job, Draft(code="", status="unresolved", problems=(NOT_YET,))
        if not self._file:
            drafts = {n: replace(draft, needs=self._needs(n)) for n, draft in drafts.items()}
        every = [drafts.get(n) or job.settled.get(n, later) for n in range(len(job.plan.steps))]
        test = Drafted(job.test.name, job.plan, every)
        example = job.brief.example if self._file else None
        like = (
            example and f"{self.project.library.shown(example.file.path)}::{example.qualified_name}"
        )
        return TestDraft(
            test=test,
            frame=lambda: job.brief.frame,
            file=self._file.text(test) if self._file else "",
            like=like or "",
            notes=self._file.notes if self._file else (),
            assumptions=tuple(assumptions),
        )

    def _needs(self, place: int) -> tuple[Need, ...]:
        """The fixtures, imports and definitions by which the reply supplies a step's names."""
        around = Surroundings(self.split.module, self.project.checker.tree)
        names = pycode.names(self.codes.get(place, "")).free
        columns = self.job.plan.columns.values()
        given = [n for n in around.parameters(self.split.test.outline) if n.name not in columns]
        asked = [need for need in given if need.name in names or need.kind != "fixture"]
        return (*asked, *around.needs_of(n for n in names if n not in {g.name for g in given}))


def _giving_up(step: Placed) -> str:
    for raised in (s.exc for s in step.body if isinstance(s, ast.Raise) and s.exc):
        if pycode.callee(raised) == "NotImplementedError":
            return f"{_GAVE_UP}: {' '.join(pycode.strings_in(raised)) or 'no reason given'}"
    return ""
