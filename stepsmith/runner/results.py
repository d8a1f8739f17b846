"""What a run of pytest found. Paths inside the project are relative to it, with slashes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Outcome = Literal[
    "passed",
    "failed",
    "error",
    "skipped",
    "xfailed",
    "xpassed",
    "timeout",
    "memory",
    "crashed",
    "fenced",
]


@dataclass(frozen=True, slots=True)
class Frame:
    file: str
    """Absolute for a file outside the project."""
    line: int
    function: str
    in_project: bool


@dataclass(frozen=True, kw_only=True, slots=True)
class Failure:
    message: str
    exception: str = ""
    """The name of its class; empty where a limit or a crash ended the work."""
    frames: tuple[Frame, ...] = ()
    """Outermost first, without pytest's own."""
    where: str = ""
    """setup, call or teardown for a test; the file for a collection error."""


@dataclass(frozen=True, slots=True)
class FileCoverage:
    arcs: frozenset[tuple[int, int]]
    """Jumps from line to line, as coverage.py has them: negative for entering and leaving."""

    @property
    def lines(self) -> frozenset[int]:
        return frozenset(line for arc in self.arcs for line in arc if line > 0)


Coverage = Mapping[str, FileCoverage]


@dataclass(frozen=True, kw_only=True, slots=True)
class CaseResult:
    id: str
    outcome: Outcome
    """`error` is a failure in set-up or teardown, and `crashed` means that the process ended.

    `fenced` means that a mutant was stopped before it changed a file outside the copy.
    """
    seconds: float = 0.0
    failure: Failure | None = None
    """For a skipped test, this holds the reason."""
    markers: tuple[str, ...] = ()
    coverage: Coverage = field(default_factory=dict)
    spawns: bool = False
    """It may have run Python in another process, unseen. Known only with coverage."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """What a `Rerunner`'s observer reported of it."""


@dataclass(frozen=True, kw_only=True)
class Run:
    tests: tuple[CaseResult, ...] = ()
    collection_errors: tuple[Failure, ...] = ()
    """Also whatever else kept pytest from starting: bad options, a broken conftest, a limit."""
    stopped: Literal["", "timeout", "memory"] = ""
    """The limit that was reached outside any test."""
    missing: tuple[str, ...] = ()
    """Asked for by id, and not collected."""
    collected: tuple[str, ...] = ()
    """The id of every test, if none was asked for."""
    import_coverage: Coverage = field(default_factory=dict)
    """What ran outside any test. This and the next three are known only with coverage."""
    files_read: frozenset[str] = frozenset()
    outside_modules: Mapping[str, str] = field(default_factory=dict)
    """The file of each module that was imported from outside the copy."""
    environment: tuple[str, ...] = ()
    """The Python version, then each installed package with its version."""

    @property
    def passed(self) -> bool:
        """Tests ran, and every one passed."""
        sound = bool(self.tests) and not self.collection_errors and not self.missing
        return sound and all(test.outcome == "passed" for test in self.tests)
