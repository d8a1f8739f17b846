"""Finding the drafts that a learned pair now answers otherwise. It asks no model."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from stepsmith.english.wording import read
from stepsmith.generation.planning.outline import Draft
from stepsmith.generation.planning.plan import Plan
from stepsmith.generation.recipes.stepwise.drafter import Drafter
from stepsmith.generation.scheduler import draft_all
from stepsmith.review.revision import Revision


def apply_lessons(drafter: Drafter, revisions: Sequence[tuple[Revision, Plan]]) -> None:
    """Each plan has a task for every step, as if the test were new."""
    taught = {read(pair.step).bag for pair in drafter.kb.pairs if pair.origin == "learned"}
    if drafter.recipe.name == "paper" or not taught:
        return
    trials = []
    for revision, plan in revisions:
        places = [
            place
            for place in revision.unreviewed
            if any(read(plan.outline.tasks[n].text).bag in taught for n in plan.tasks_of[place])
        ]
        tasks = list(plan.outline.tasks)
        for place, numbers in enumerate(plan.tasks_of if places else ()):
            for n in numbers:
                # Each step is tried after the code that the file has, whatever the others give.
                seen = revision.kept(place) if n == numbers[-1] else Draft(code="", status="reused")
                tasks[n] = replace(tasks[n], wanted=place in places, known=seen)
        if places:
            trials.append((revision, plan, places, replace(plan.outline, tasks=tuple(tasks))))
    if not trials:
        return
    offline = copy.copy(drafter)
    offline.model = None
    tried = draft_all(offline, [outline for *_, outline in trials])
    # What the trial has loaded or fitted, the drafting proper need not do again.
    vars(drafter).update(vars(offline) | {"model": drafter.model})
    for (revision, plan, places, _), drafts in zip(trials, tried, strict=True):
        combined = plan.combine(drafts)
        for place in places:
            sources = (draft.examples[:1] for n in plan.tasks_of[place] if (draft := drafts[n]))
            is_taught = any(pair.origin == "learned" for first in sources for pair in first)
            if is_taught and combined[place].status != "unresolved":
                revision.consider(place, combined[place])
