"""One test's way through its steps."""

from collections.abc import Sequence
from functools import cached_property

from stepsmith.generation.planning.outline import Draft, Outline, Situation
from stepsmith.generation.recipes.stepwise.attempts import StepAttempts
from stepsmith.generation.recipes.stepwise.drafter import Drafter, Outcome
from stepsmith.generation.reuse.ranking.candidates import Affinity, affinity_of
from stepsmith.generation.scheduler import Work, opening_requests, run_all
from stepsmith.llm import Reply, Request

# A draft for each wanted task of an outline, and None for the others.
Drafts = list[Draft | None]


def walk(drafter: Drafter, outline: Outline, *, waits: bool = True) -> Work[Drafts]:
    """Unless it `waits` for each reply, a step sees the no-model drafts of the steps before it."""
    steps = Walk(drafter, outline, waits=waits)
    while requests := steps.advance():
        replies = yield list(requests.values())
        for index, reply in zip(requests, replies, strict=True):
            steps.hear(index, reply)
    return steps.drafts


def first_requests(drafter: Drafter, outlines: Sequence[Outline]) -> list[Request]:
    """What the model would be asked, with the no-model drafts as context. Nothing is sent."""
    return opening_requests([walk(drafter, outline, waits=False) for outline in outlines])


def draft_all(drafter: Drafter, outlines: Sequence[Outline]) -> list[Drafts]:
    works = [walk(drafter, outline, waits=waits_for_replies(drafter)) for outline in outlines]
    return run_all(drafter.model, works, drafter.progress)


def waits_for_replies(drafter: Drafter) -> bool:
    """A batch would take a round for each step, so it waits only with `--stepwise`."""
    is_batch = drafter.model is not None and drafter.model.delivery == "deferred"
    return drafter.recipe.stepwise or not is_batch


class Walk:
    """It pauses wherever it has to hear from the model."""

    def __init__(self, drafter: Drafter, outline: Outline, *, waits: bool) -> None:
        self.drafter = drafter
        self.outline = outline
        # Whether a step waits for the final code of the steps before it.
        self.waits = waits and drafter.recipe.context
        self.drafts: Drafts = [None] * len(outline.tasks)
        self._replies: list[list[Reply]] = [[] for _ in outline.tasks]
        self._attempts: dict[int, tuple[object, StepAttempts]] = {}

    @cached_property
    def _affinity(self) -> Affinity:
        return affinity_of(self.outline, self.drafter.catalogue)

    def advance(self) -> dict[int, Request]:
        """Draft what can be drafted now. Returns the open requests, by task."""
        requests = {}
        situation = Situation(self.outline, 0, self.outline.start)
        for index, task in enumerate(self.outline.tasks):
            if task.wanted:
                outcome = self._outcome(situation)
                self.drafts[index] = outcome.draft
                if outcome.request:
                    requests[index] = outcome.request
                    if self.waits and task.known is None:
                        break
            situation = situation.after(task.known or self.drafts[index])
        return requests

    def hear(self, index: int, reply: Reply) -> None:
        self._replies[index].append(reply)

    def _outcome(self, situation: Situation) -> Outcome:
        index, state = situation.index, (situation.scope.code, tuple(situation.scope.needs))
        if self._attempts.get(index, (None,))[0] != state:
            ranked = self.drafter.rank(situation, lambda: self._affinity)
            self._attempts[index] = state, StepAttempts(self.drafter, situation, ranked)
        return self._attempts[index][1].outcome(self._replies[index])
