"""Finding the drafts that a learned pair now answers otherwise. It asks no model."""

from collections.abc import Collection
from dataclasses import replace

from stepsmith.english.wording import read
from stepsmith.generation.planning.outline import Draft
from stepsmith.generation.planning.plan import Plan
from stepsmith.generation.recipes.stepwise.drafter import Drafter
from stepsmith.generation.recipes.stepwise.walk import Walk
from stepsmith.kb import KnowledgeBase
from stepsmith.review.revision import Revision


def wordings_taught(kb: KnowledgeBase) -> set[tuple[str, ...]]:
    return {read(pair.step).bag for pair in kb.pairs if pair.origin == "learned"}


def apply_lessons(
    offline: Drafter, revision: Revision, plan: Plan, taught: Collection[tuple[str, ...]]
) -> None:
    """`offline` has no model. `plan` has a task for every step, as if the test were new."""
    tasks = list(plan.outline.tasks)
    places = [
        place
        for place in revision.unreviewed
        if any(read(tasks[n].text).bag in taught for n in plan.tasks_of[place])
    ]
    if not places:
        return
    for place, numbers in enumerate(plan.tasks_of):
        for n in numbers:
            # Each step is tried after the code that the file has, whatever the others give.
            seen = revision.kept(place) if n == numbers[-1] else Draft(code="", status="reused")
            tasks[n] = replace(tasks[n], wanted=place in places, known=seen)
    steps = Walk(offline, replace(plan.outline, tasks=tuple(tasks)), waits=True)
    steps.advance()
    combined = plan.combine(steps.drafts)
    for place in places:
        sources = (draft.examples[:1] for n in plan.tasks_of[place] if (draft := steps.drafts[n]))
        is_taught = any(pair.origin == "learned" for first in sources for pair in first)
        if is_taught and combined[place].status != "unresolved":
            revision.consider(place, combined[place])
