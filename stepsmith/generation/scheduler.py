"""Drafting many tests side by side, in the way that suits how the model delivers."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import cached_property

from stepsmith.generation.planning.outline import Draft, Outline, Situation
from stepsmith.generation.recipes.stepwise.attempts import StepAttempts
from stepsmith.generation.recipes.stepwise.drafter import Drafter, Outcome
from stepsmith.generation.reuse.ranking.candidates import Affinity, affinity_of
from stepsmith.llm import Model, Reply, Request

_MOST_THREADS = 256
_SECONDS_A_TURN = 0.0003

# A draft for each wanted task of an outline, and None for the others.
Drafts = list[Draft | None]
OnFinish = Callable[[int, Drafts], None]


class Walk:
    """One test's way through its steps. It pauses wherever it has to hear from the model."""

    def __init__(self, drafter: Drafter, outline: Outline, *, waits: bool) -> None:
        self.drafter = drafter
        self.outline = outline
        # Whether a step waits for the final code of the steps before it.
        self.waits = waits and drafter.recipe.context
        self.drafts: Drafts = [None] * len(outline.tasks)
        self.finished = 0
        self._replies: list[list[Reply]] = [[] for _ in outline.tasks]
        self._attempts: dict[int, tuple[object, StepAttempts]] = {}

    @cached_property
    def _affinity(self) -> Affinity:
        return affinity_of(self.outline, self.drafter.catalogue)

    def advance(self) -> dict[int, Request]:
        """Draft what can be drafted now. Returns the open requests, by task."""
        requests = {}
        situation = Situation(self.outline, 0, self.outline.start)
        self.finished = 0
        for index, task in enumerate(self.outline.tasks):
            if task.wanted:
                outcome = self._outcome(situation)
                self.drafts[index] = outcome.draft
                if outcome.request:
                    requests[index] = outcome.request
                    if self.waits and task.known is None:
                        break
                else:
                    self.finished += 1
            situation = situation.after(task.known or self.drafts[index])
        if not requests:
            self._attempts.clear()
            vars(self).pop("_affinity", None)
        return requests

    def hear(self, index: int, reply: Reply) -> None:
        self._replies[index].append(reply)

    def _outcome(self, situation: Situation) -> Outcome:
        index, state = situation.index, (situation.scope.code, tuple(situation.scope.needs))
        if self._attempts.get(index, (None,))[0] != state:
            ranked = self.drafter.rank(situation, lambda: self._affinity)
            self._attempts[index] = state, StepAttempts(self.drafter, situation, ranked)
        return self._attempts[index][1].outcome(self._replies[index])


def first_requests(drafter: Drafter, outlines: Sequence[Outline]) -> list[Request]:
    """What the model would be asked, with the no-model drafts as context. Nothing is sent."""
    walks = [Walk(drafter, outline, waits=False) for outline in outlines]
    return [request for walk in walks for request in walk.advance().values()]


def draft_all(
    drafter: Drafter, outlines: Sequence[Outline], on_finish: OnFinish = lambda place, drafts: None
) -> list[Drafts]:
    """`on_finish` gets each outline's place and drafts once, and never while a step is drafted."""
    model, recipe = drafter.model, drafter.recipe
    in_rounds = model is not None and model.delivery == "deferred" and not recipe.stepwise
    walks = [Walk(drafter, outline, waits=not in_rounds) for outline in outlines]
    total, done = sum(task.wanted for outline in outlines for task in outline.tasks), 0

    def advance(walk: Walk) -> dict[int, Request]:
        nonlocal done
        before = walk.finished
        requests = walk.advance()
        done += walk.finished - before
        drafter.progress("Drafting steps", done, total)
        return requests

    if model is not None and model.delivery == "concurrent":
        with _eager_threads():
            _side_by_side(model, walks, advance, on_finish)
        return [walk.drafts for walk in walks]

    active, rounds = walks, 0
    while active:
        asked = [(walk, *item) for walk in active for item in advance(walk).items()]
        if not asked or model is None or (in_rounds and rounds > recipe.repairs * recipe.repair):
            break
        replies = model.complete([request for _, _, request in asked], progress=drafter.progress)
        for (walk, index, _), reply in zip(asked, replies, strict=True):
            walk.hear(index, reply)
        active, rounds = list(dict.fromkeys(walk for walk, _, _ in asked)), rounds + 1
    for place, walk in enumerate(walks):
        on_finish(place, walk.drafts)
    return [walk.drafts for walk in walks]


def _side_by_side(
    model: Model,
    walks: Sequence[Walk],
    advance: Callable[[Walk], dict[int, Request]],
    on_finish: OnFinish,
) -> None:
    """A thread for each walk, to wait in. Only one of them drafts at a time."""
    lock, stopped = threading.Lock(), threading.Event()

    def run(walk: Walk) -> None:
        while True:
            with lock:
                requests = {} if stopped.is_set() else advance(walk)
            if not requests or stopped.is_set():
                return
            replies = model.complete(list(requests.values()))
            for index, reply in zip(requests, replies, strict=True):
                walk.hear(index, reply)

    # The model bounds the calls in flight. With every test under way, none is left for last.
    with ThreadPoolExecutor(max(1, min(len(walks), _MOST_THREADS))) as pool:
        try:
            places = {pool.submit(run, walk): place for place, walk in enumerate(walks)}
            for future in as_completed(places):
                future.result()
                with lock:
                    on_finish(places[future], walks[places[future]].drafts)
        except KeyboardInterrupt:
            stopped.set()
            model.cancel()
            raise
        finally:
            stopped.set()


@contextmanager
def _eager_threads() -> Iterator[None]:
    """A call needs the interpreter again and again, and by default waits 5 ms each time."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _SECONDS_A_TURN))
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
