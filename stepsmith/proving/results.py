"""What proving found, for each test and each of its verifying steps."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

Verdict = Literal["proven", "unproven", "vacuous"]
Status = Literal["green", "red", "flaky", "timeout", "skipped"]


@dataclass(frozen=True)
class Evidence:
    kind: Literal["ran", "expected", "mutant", "withheld"]
    detail: str
    """A sentence: "With `3` changed to `4`, the test fails here." """


@dataclass(frozen=True, kw_only=True)
class StepProof:
    label: str
    text: str
    line: int
    """That of its marker, or of the test where the test is a single step."""
    verdict: Verdict
    reason: str = ""
    """Why it is not proven. It quotes the test's code, and no value from a run."""
    evidence: tuple[Evidence, ...] = ()
    has_vacuous_check: bool = False
    """Also true for an unproven step in which one check can fail and another cannot."""


@dataclass(frozen=True, kw_only=True)
class TestProof:
    __test__ = False

    path: Path
    name: str
    """The function's name, after its class's if it has one: `TestPump.test_start`."""
    status: Status
    """How it runs with nothing changed. Only a green test has proven or vacuous steps."""
    reason: str = ""
    steps: tuple[StepProof, ...] = ()
    """Its verifying steps."""
    is_finished: bool = True
    """False if the budget ran out. Proving it again goes on from there."""
    runs: int = 0
    """How often it was run now. Runs that were stored do not count."""
    seconds: float = 0.0

    @property
    def needs_a_person(self) -> bool:
        is_vacuous = any(step.verdict == "vacuous" for step in self.steps)
        return is_vacuous or self.status not in ("green", "skipped")

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "test": self.name,
            "status": self.status,
            "reason": self.reason,
            "finished": self.is_finished,
            "runs": self.runs,
            "seconds": round(self.seconds, 2),
            "steps": [asdict(step) for step in self.steps],
        }
