"""What `generate` reports."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from stepsmith.generation.planning.outline import Status
from stepsmith.llm import Usage
from stepsmith.records import Pair, Procedure, Step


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

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.step.label,
            "action": self.step.action,
            "expected": self.step.expected,
            "code": self.code,
            "status": self.status,
            "confidence": self.confidence,
            "problems": list(self.problems),
            "claims": [asdict(claim) for claim in self.claims],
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
    run: str = ""
    """With `--run`, how it ended: passed, failed, unresolved, or another outcome of pytest's."""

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
    def needs_a_person(self) -> bool:
        steps = (step for test in self.tests for step in test.steps)
        troubled = any(test.conflicts or test.run not in ("", "passed") for test in self.tests)
        return bool(self.failures) or troubled or any(step.status == "unresolved" for step in steps)

    def to_json(self) -> dict[str, Any]:
        return {
            "procedures": [test.to_json() for test in self.tests],
            "failures": list(self.failures),
            "notes": list(self.notes),
            "calibrated": self.calibrated,
            "usage": asdict(self.usage),
        }
