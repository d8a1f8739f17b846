"""Tests that need no model, because the team's own code for every step is beyond doubt."""

from dataclasses import replace
from functools import cached_property

from stepsmith.checks import file_problems
from stepsmith.english.wording import read
from stepsmith.generation.assembly import compose
from stepsmith.generation.brief.examples import companions
from stepsmith.generation.planning.plan import steps_to_write
from stepsmith.generation.planning.targets import Target, TestPlan
from stepsmith.generation.project import Project
from stepsmith.generation.recipes.protocol import TestDraft
from stepsmith.generation.recipes.stepwise.recipe import Stepwise
from stepsmith.generation.scheduler import run_all
from stepsmith.marks import step_text


class CertainCode:
    def __init__(self, project: Project, like: str) -> None:
        self.project = project
        self.like = like

    @cached_property
    def _offline(self) -> Stepwise:
        # Only steps with a known wording get here, and those need no fitted ranker.
        options = replace(self.project.options, ranking=False, repair=False)
        return Stepwise(self.project, options, None, like=self.like)

    @cached_property
    def _wordings(self) -> set[tuple[str, ...]]:
        return {read(pair.step).bag for pair in self.project.kb.pairs}

    def draft(self, test: TestPlan) -> TestDraft | None:
        """None if the model has to be asked. An existing test takes in its lessons either way."""
        self._offline.apply_lessons(test)
        kept = test.revision.known() if test.revision else {}
        steps = steps_to_write(test.procedure)
        open_places = [place for place in range(len(steps)) if place not in kept]
        is_known = (
            read(steps[n].action or steps[n].expected).bag in self._wordings for n in open_places
        )
        if not (open_places and self.project.options.adapting and all(is_known)):
            return None
        # The same words need other code in a test that drives a script of its own.
        if companions(self.project.library, test.target.path.absolute(), [*map(step_text, steps)]):
            return None
        (draft,) = run_all(None, [self._offline.draft(test)])
        if any(draft.test.drafts[place].problems for place in open_places):
            return None
        if not test.revision and not _needs_no_choice(draft):
            return None
        alone = (
            test.target
            if test.revision or test.target.into is not None
            else Target(test.target.path, [test.procedure])
        )
        file = compose(self.project, alone, [(test, draft)])
        if any(
            p.blocking
            for p in file_problems(file.module, self.project.checker, file.found[0].outline)
        ):
            return None
        return (
            draft
            if alone is test.target
            else replace(draft, file=file.source, notes=file.tests[0].notes)
        )


def _needs_no_choice(draft: TestDraft) -> bool:
    """A class or opening lines that were copied from another test may set up the wrong state."""
    shape = draft.frame().shape
    return not (shape.class_header or shape.preamble or shape.scaffolding)
