"""What `generate` reports."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from stepsmith.generation.planning.outline import Status
from stepsmith.llm import Usage
from stepsmith.records import Pair, Procedure, Step

if TYPE_CHECKING:
    from stepsmith.proving import StepProof

Trouble = Literal["conflict", "unresolved", "unchecked", "broken", "failed", "drifted", "unlearned"]
"""Why a step needs a person. docs/review.md says what each means."""


@dataclass(frozen=True)
class SetUp:
    """Code that runs besides a test's steps: a fixture, a `setUp`, its opening, a helper."""

    name: str
    code: str
    """Empty for a fixture whose source is not in the project."""
    is_own: bool = False
    """Whether it stands in the test's file, where a model may have written it."""


@dataclass(frozen=True)
class TiedClaim:
    """One thing that a step expects, in the procedure's words, and the code that checks it."""

    text: str
    assertion: str
    """Empty where nothing checks it."""


@dataclass(frozen=True, kw_only=True)
class GeneratedStep:
    step: Step
    code: str
    """The body without its marker; for an unresolved step, its best draft or ""."""
    status: Status
    confidence: float
    problems: tuple[str, ...] = ()
    claims: tuple[TiedClaim, ...] = ()
    examples: tuple[Pair, ...] = ()
    line: int | None = None
    """Of its marker in the test file."""
    kept: bool = False
    """Whether its code was in the file already, and stayed."""
    edited: bool = False
    accepted: bool = False
    """Whether `kb learn` has taken it."""
    conflict: bool = False
    """It was edited and has changed: `code` is the person's, and `proposal` the new draft."""
    proposal: str = ""
    proposal_problems: tuple[str, ...] = ()
    written_for: str = ""
    """In a conflict, the English that the person's code was written for."""
    has_own_code: bool = False
    """Whether a person wrote `code`, and left the statement that fails above it."""
    trouble: Trouble | None = None
    proof: "StepProof | None" = None
    """What `prove` found, while that holds."""

    @property
    def state(self) -> str:
        """One word for the reviewer."""
        if self.trouble or self.status == "unresolved":
            return self.trouble or "unresolved"
        return "accepted" if self.accepted else "edited" if self.edited else self.status

    @property
    def needs_a_person(self) -> bool:
        return self.trouble is not None or self.status == "unresolved"

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.step.label,
            "action": self.step.action,
            "expected": self.step.expected,
            "code": self.code,
            "status": self.status,
            "state": self.state,
            "confidence": self.confidence,
            "problems": list(self.problems),
            "claims": [asdict(claim) for claim in self.claims],
            "verdict": self.proof.verdict if self.proof else "",
            "line": self.line,
            "kept": self.kept,
            "edited": self.edited,
            "accepted": self.accepted,
            "conflict": self.conflict,
            **({"proposal": self.proposal} if self.conflict else {}),
            "examples": [
                {"step": pair.step, "file": pair.file, "test": pair.test} for pair in self.examples
            ],
        }


@dataclass(frozen=True, kw_only=True)
class GeneratedTest:
    procedure: Procedure
    path: Path
    name: str
    steps: tuple[GeneratedStep, ...]
    like: str = ""
    """The test whose shape it took, as `file::test`."""
    notes: tuple[str, ...] = ()
    """What else it needs in order to run, such as data files or registration."""
    assumptions: tuple[str, ...] = ()
    """What the model supplied because the procedure does not say: a value, a route, set-up."""
    change: Literal["created", "updated", "unchanged"] = "created"
    """What became of its file."""
    removed: tuple[str, ...] = ()
    """The steps that left the procedure."""
    conflicts: tuple[str, ...] = ()
    """Those outside its steps: in the parameter rows, or in a step that left the procedure."""
    leftovers: tuple[GeneratedStep, ...] = ()
    """The same conflicts, each as a step with the code that it guards."""
    faults: tuple[str, ...] = ()
    """What else `check` finds outside its steps."""
    setup: tuple[SetUp, ...] = ()
    run: str = ""
    """With `--run`, how it ended: passed, failed, unresolved, or another outcome of pytest's."""
    unproven: str = ""
    """Why `prove` could not judge it, if it tried."""

    @property
    def failed_outside_steps(self) -> bool:
        is_at_a_step = any(step.trouble == "failed" for step in self.steps)
        return self.run not in ("", "passed", "unresolved", "vacuous") and not is_at_a_step

    @property
    def waiting(self) -> int:
        """How many things about it need a person."""
        steps = sum(step.needs_a_person for step in self.steps)
        return steps + len(self.conflicts) + len(self.faults) + self.failed_outside_steps

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.procedure.id,
            "title": self.procedure.title,
            "path": str(self.path),
            "test": self.name,
            "like": self.like,
            "change": self.change,
            "removed": list(self.removed),
            "conflicts": list(self.conflicts),
            "faults": list(self.faults),
            "notes": list(self.notes),
            "assumptions": list(self.assumptions),
            **({"run": self.run} if self.run else {}),
            "steps": [step.to_json() for step in self.steps],
        }


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """What a run would do, before repairs."""

    paths: tuple[Path, ...]
    steps: int
    calls: int
    input_tokens: int
    quoted: tuple[Path, ...] = ()
    """The files whose code the first requests would hold."""

    def to_json(self) -> dict[str, Any]:
        paths = {"paths": list(map(str, self.paths)), "quoted": list(map(str, self.quoted))}
        return asdict(self) | paths


@dataclass(frozen=True, kw_only=True)
class Generation:
    tests: tuple[GeneratedTest, ...]
    failures: tuple[str, ...] = ()
    """Documents and procedures for which nothing could be written, each with the reason."""
    notes: tuple[str, ...] = ()
    """What the readers could not place."""
    calibrated: bool = False
    usage: Usage = field(default_factory=Usage)
    estimate: Estimate | None = None
    """All that a dry run gives."""

    @property
    def waiting(self) -> int:
        """How many things need a person."""
        return len(self.failures) + sum(test.waiting for test in self.tests)

    @property
    def needs_a_person(self) -> bool:
        return bool(self.waiting) or any(test.run == "unresolved" for test in self.tests)

    def to_json(self) -> dict[str, Any]:
        return {
            "procedures": [test.to_json() for test in self.tests],
            "failures": list(self.failures),
            "notes": list(self.notes),
            "calibrated": self.calibrated,
            "usage": asdict(self.usage),
        }
