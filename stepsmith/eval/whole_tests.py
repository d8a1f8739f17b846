"""Text scores for the recipe that writes a whole test: each held-out test becomes a procedure."""

from collections.abc import Sequence
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.generation.planning.outline import Draft, Outline
from stepsmith.generation.planning.targets import Target, TestPlan
from stepsmith.generation.project import Project
from stepsmith.generation.recipes.whole_test.recipe import WholeTest
from stepsmith.generation.scheduler import Work
from stepsmith.records import Pair, Procedure, Step


def whole_test_works(
    project: Project, tests: Sequence[tuple[Outline, Pair]]
) -> list[Work[list[Draft | None]]]:
    """Each gives a draft for every task of its outline. The pair says where the test stood."""
    recipe = WholeTest(project)

    def work(outline: Outline, pair: Pair) -> Work[list[Draft | None]]:
        numbered = enumerate(outline.tasks, 1)
        steps = tuple(Step(label=str(number), action=task.text) for number, task in numbered)
        procedure = Procedure(id="", title=outline.title, steps=steps)
        target = Target(Path(pair.root, pair.file), [procedure])
        try:
            draft = yield from recipe.draft(TestPlan("test_procedure", procedure, target))
        except InputError as error:
            return [Draft(code="", status="unresolved", problems=(str(error),))] * len(steps)
        return list(draft.test.drafts)

    return [work(*test) for test in tests]
