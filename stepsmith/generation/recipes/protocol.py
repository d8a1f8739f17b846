"""The one way in which a recipe plugs in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from stepsmith.generation.planning.targets import TestPlan
from stepsmith.generation.results import TiedClaim
from stepsmith.generation.scheduler import Work
from stepsmith.generation.writing.frame import Frame
from stepsmith.generation.writing.function import Drafted


@dataclass(frozen=True, kw_only=True)
class TestDraft:
    """A test that is ready to go into its file."""

    test: Drafted
    frame: Callable[[], Frame]
    """What stands around the steps. Finding it takes time, and an unchanged test needs none."""
    file: str = ""
    """For a new test, a whole file that holds it. Without one, the frame supplies the rest."""
    like: str = ""
    notes: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    claims: Mapping[int, Sequence[TiedClaim]] = field(default_factory=dict)
    """By the place of their step."""


class Recipe(Protocol):
    """Made for one `Project`."""

    @property
    def calibrated(self) -> bool:
        """Whether its confidences are probabilities, and not just an order."""

    @property
    def quoted(self) -> Sequence[Path]:
        """The files whose code has gone into its requests so far."""

    def draft(self, plan: TestPlan) -> Work[TestDraft]:
        """Raises InputError if nothing can be written for the plan."""
