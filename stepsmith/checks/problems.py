"""What a check finds."""

from dataclasses import dataclass
from typing import Literal

ProblemKind = Literal[
    "syntax",  # The code cannot stand where it is.
    "empty",  # It does nothing.
    "undefined",  # It reads a name that nothing binds.
    "import",  # It imports what does not exist.
    "fixture",  # It asks for a fixture that its file cannot reach.
    "attribute",  # It uses a method or an attribute that does not exist.
    "call",  # The arguments do not fit the function.
    "cannot-fail",  # It would let a wrong test pass.
    "value",  # A value of the step does not reach the code.
    "bound",  # A comparison differs from the one that the step states.
    "stale",  # It checks a value that was read before the action.
    "hazard",  # It runs a shell, uses the network or deletes files.
    "skip",  # It skips the test, or expects it to fail.
    "uncollected",  # The runner would not find the test.
]


@dataclass(frozen=True)
class Problem:
    """One finding about a test's code."""

    kind: ProblemKind
    message: str
    """A sentence for a person, or for the model that is to repair the code."""
    blocking: bool = True
    """True if the finding is certain. Otherwise it is a doubt, for the reviewer to judge."""
    line: int = 0
    """The line of its step's marker or, outside the steps, of its own statement."""
    name: str = ""
    """The name or the call that it is about, if any."""

    def __str__(self) -> str:
        return self.message


def undefined(name: str) -> Problem:
    return Problem("undefined", f"`{name}` is not defined", name=name)
