"""What drafting takes and gives: a test's steps as tasks, and a draft for each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Literal

from stepsmith.codebase.scope import Scope
from stepsmith.english.wording import pieces
from stepsmith.records import Need, Pair

Status = Literal["reused", "adapted", "generated", "unresolved"]


@dataclass(frozen=True, kw_only=True)
class Draft:
    code: str
    """For an unresolved step, its best attempt or ""."""
    status: Status
    confidence: float = 0.0
    problems: tuple[str, ...] = ()
    needs: tuple[Need, ...] = ()
    enclosing: tuple[str, ...] = ()
    """Headers of the loops and `with` blocks that the code only works inside."""
    examples: tuple[Pair, ...] = ()
    """The pairs it came from, the one that it copies first."""


@dataclass(frozen=True, kw_only=True)
class Task:
    text: str
    verifies: bool = False
    """An expected result, which has to become something that can fail."""
    precondition: str = ""
    """For a state that the test starts from: the procedure's own words for it."""
    wanted: bool = True
    """False for a step that is only there as context."""
    known: Draft | None = None
    """Code that the later steps see in place of this step's draft. The step itself never does."""
    rejected: tuple[tuple[str, str], ...] = ()
    """Normalised code that broke when the test was run, each with its error."""


@dataclass(frozen=True, kw_only=True)
class Outline:
    title: str
    tasks: tuple[Task, ...]
    background: str = ""
    """The procedure's description."""
    start: Scope = field(default_factory=Scope)
    """What the test has before its first step."""

    @property
    def english(self) -> list[str]:
        """The steps' texts, and last the title."""
        texts = [task.text for task in self.tasks]
        return [*texts, *([self.title] if self.title else texts[:1])]


@dataclass(frozen=True)
class Situation:
    """All that one step may see."""

    outline: Outline
    index: int
    scope: Scope
    earlier: tuple[tuple[str, Draft], ...] = ()

    @property
    def task(self) -> Task:
        return self.outline.tasks[self.index]

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """The stems of the procedure's English and of the code so far."""
        texts = (self.outline.title, *(task.text for task in self.outline.tasks), *self.scope.code)
        return frozenset().union(*map(pieces, texts))

    def alone(self) -> "Situation":
        """The same step with no earlier code in sight."""
        return Situation(self.outline, self.index, self.outline.start)

    def after(self, draft: Draft | None) -> "Situation":
        if draft is None or not draft.code:
            return Situation(self.outline, self.index + 1, self.scope, self.earlier)
        # An unresolved draft stays out of the file, and so does what it would have drawn in.
        needs = () if draft.status == "unresolved" else draft.needs
        scope = self.scope.after(draft.code, needs, trusted=draft is self.task.known)
        earlier = (*self.earlier, (self.task.text, draft))
        return Situation(self.outline, self.index + 1, scope, earlier)


def title_of(pair: Pair) -> str:
    """The words of a test's name."""
    return pair.test.rpartition(".")[2].removeprefix("test").replace("_", " ").strip()


def tests_of(pairs: Iterable[Pair]) -> list[list[Pair]]:
    """The innermost steps of each test, in order. A pair from no test stands alone."""
    tests: dict[object, list[Pair]] = {}
    for place, pair in enumerate(pairs):
        if pair.innermost:
            is_step = pair.test and pair.origin != "framework"
            tests.setdefault((pair.root, pair.file, pair.test) if is_step else place, []).append(
                pair
            )
    return [sorted(test, key=lambda pair: pair.position) for test in tests.values()]


def outline_of(test: Sequence[Pair], wanted: Iterable[Pair], *, reference: bool) -> Outline:
    """A mined test as an outline with a task for each pair, for fitting and for measuring.

    With `reference`, each step sees the true code of the steps before it. Without, it sees the
    drafts, so every step up to the last wanted one is drafted.
    """
    asked = {id(pair) for pair in wanted}
    last = max((place for place, pair in enumerate(test) if id(pair) in asked), default=-1)
    tasks: list[Task] = []
    for _, group in groupby(test, key=lambda pair: (pair.position, pair.code)):
        twins = list(group)
        for pair in twins:
            # Markers that share a body would otherwise show each other their own code.
            shown = reference and pair is twins[-1]
            known = Draft(code=pair.code, status="reused", needs=pair.needs) if shown else None
            is_wanted = id(pair) in asked if reference else len(tasks) <= last
            if reference and not shown:
                known = Draft(code="", status="reused")
            tasks.append(Task(text=pair.step, wanted=is_wanted, known=known))
    return Outline(title=title_of(test[0]), tasks=tuple(tasks))
