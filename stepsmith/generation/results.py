"""What `generate` reports."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from stepsmith.generation.outline import Status
from stepsmith.llm import Usage
from stepsmith.records import Pair, Procedure, Step


@dataclass(frozen=True, kw_only=True)
class GeneratedStep:
    step: Step
    code: str
    """The body without its marker; for an unresolved step, its best draft or ""."""
    status: Status
    confidence: float
    problems: tuple[str, ...] = ()
    examples: tuple[Pair, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.step.label,
            "action": self.step.action,
            "expected": self.step.expected,
            "code": self.code,
            "status": self.status,
            "confidence": self.confidence,
            "problems": list(self.problems),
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

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.procedure.id,
            "title": self.procedure.title,
            "path": str(self.path),
            "test": self.name,
            "like": self.like,
            "notes": list(self.notes),
            "steps": [step.to_json() for step in self.steps],
        }


@dataclass(frozen=True, kw_only=True)
class Generation:
    tests: tuple[GeneratedTest, ...]
    failures: tuple[str, ...] = ()
    """Documents and procedures for which nothing could be written, each with the reason."""
    notes: tuple[str, ...] = ()
    """What the readers could not place."""
    calibrated: bool = False
    usage: Usage = field(default_factory=Usage)

    @property
    def needs_a_person(self) -> bool:
        steps = (step for test in self.tests for step in test.steps)
        return bool(self.failures) or any(step.status == "unresolved" for step in steps)

    def to_json(self) -> dict[str, Any]:
        return {
            "procedures": [test.to_json() for test in self.tests],
            "failures": list(self.failures),
            "notes": list(self.notes),
            "calibrated": self.calibrated,
            "usage": asdict(self.usage),
        }
