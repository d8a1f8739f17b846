"""The record of one module's run: every test that was tried, and what was decided."""

from collections import Counter
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field

from stepsmith.strengthen.candidates import Candidate
from stepsmith.strengthen.goals import Goal, percent
from stepsmith.strengthen.prediction import Forecast
from stepsmith.strengthen.slices import Slice
from stepsmith.strengthen.subject import Subject
from stepsmith.strengthen.uncertainty import Uncertainty


@dataclass(kw_only=True, eq=False)
class Attempt:
    test: Candidate
    piece: Slice
    stage: str
    doubt: Uncertainty
    forecast: Forecast | None = None
    origin: "Attempt | None" = None
    """The attempt that it pins or repairs."""
    verdict: str = ""
    """kept, no_gain, vacuous, weakened, fails, broken, hangs, flaky, skipped or conflicts."""
    detail: str = ""
    goals: frozenset[Goal] | None = None
    """None if it was never run."""
    kills: frozenset[str] = frozenset()
    stalls: frozenset[str] = frozenset()
    new_goals: frozenset[Goal] = frozenset()
    new_kills: frozenset[str] = frozenset()
    name: str = ""
    """In the written file."""


@dataclass(kw_only=True)
class Decision:
    piece: Slice
    round: int
    uncertainty: float
    coverage: float
    new_survivors: int
    """The surviving mutants that the enhancer has not been shown yet."""
    enhanced: bool
    calls: int = 0
    gain: float = 0.0


@dataclass(frozen=True)
class Figures:
    """In percent. `coverage` is lines and branches together, as with --cov-branch."""

    coverage: float
    lines: float
    branches: float
    functions: float
    mutation_score: float


def figures(subject: Subject, covered: AbstractSet[Goal], killed: AbstractSet[str]) -> Figures:
    goals = subject.goals
    bodies = {piece.routine: goals.within(piece.routine.body) for piece in subject.slices}
    entered = {routine for routine, body in bodies.items() if body & goals.lines & covered}
    return Figures(
        coverage=percent(covered, goals.all),
        lines=percent(covered, goals.lines),
        branches=percent(covered, goals.branches),
        functions=percent(entered, bodies.keys()),
        mutation_score=percent(killed, subject.mutants.keys()),
    )


@dataclass(kw_only=True)
class Logbook:
    subject: Subject
    covered_before: frozenset[Goal]
    killed_before: frozenset[str]
    on_import: frozenset[Goal]
    attempts: list[Attempt] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    remarks: list[tuple[Slice, str]] = field(default_factory=list)
    """Where the model says that the code breaks a promise."""
    stages: dict[str, Figures] = field(default_factory=dict)
    calls: Counter[str] = field(default_factory=Counter)
    tokens: Counter[str] = field(default_factory=Counter)
    empty_replies: int = 0
    unreadable: int = 0
    stopped: str = ""
    seconds_measuring: float = 0.0
    path: str = ""
    text: str = ""
    """Of the new test file."""

    @property
    def kept(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.verdict == "kept"]

    @property
    def covered(self) -> frozenset[Goal]:
        """Importing counts from the start, so that it is never a test's gain."""
        return self.covered_before.union(self.on_import, *(a.goals or () for a in self.kept))

    @property
    def killed(self) -> frozenset[str]:
        return self.killed_before.union(*(attempt.kills for attempt in self.kept))

    @property
    def noticed(self) -> frozenset[str]:
        """The killed mutants, and those that stall a test. More tests for these would be wasted."""
        return self.killed.union(*(attempt.stalls for attempt in self.attempts))

    def figures(self) -> Figures:
        return figures(
            self.subject, self.covered if self.kept else self.covered_before, self.killed
        )

    def scores(self, attempt: Attempt) -> tuple[float, float]:
        """The coverage and mutation score of its slice, by this test alone."""
        piece = attempt.piece
        mutants = self.subject.mutants_in(piece)
        score = percent(attempt.kills, mutants) if attempt.kills else 0.0
        return percent(attempt.goals or set(), self.subject.goals.within(piece.lines)), score
