"""Which recipe is to run, with which of its parts and numbers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from stepsmith.errors import InputError
from stepsmith.retrieval import Method
from stepsmith.settings import Settings

PARTS = ("context", "signatures", "ranking", "adapting", "checks", "repair", "audit")


@dataclass(frozen=True, kw_only=True)
class Options:
    name: str = "full"
    k: int = 5
    threshold: float = 0.0
    temperature: float = 0.2
    retrieval: Method = "dense"
    """How pairs are found when `ranking` is off."""
    seed: int = 0
    prompt_tokens: int = Settings.prompt_tokens
    repairs: int = 1
    prove: bool = False
    """With `--run`, whether each verification is shown to be able to fail."""
    min_confidence: float = 0.0
    look_ups: int = 2
    """How many times the writer of a whole test may ask to see more."""
    stepwise: bool = False
    """Ask even a large model for one step at a time, and wait for each reply."""

    context: bool = True
    """A brief shows similar whole tests. A single step sees the test so far."""
    signatures: bool = True
    """The prompt shows the parts of the framework and the program that matter."""
    ranking: bool = True
    adapting: bool = True
    checks: bool = True
    repair: bool = True
    audit: bool = True
    """A second reading ties each claim of a whole test to its assertion."""


def choose_options(settings: Settings, without: Iterable[str] = ()) -> Options:
    if settings.recipe not in ("nearest", "paper", "full"):
        raise InputError(f"there is no recipe {settings.recipe!r}. Use nearest, paper or full.")
    off = [part.strip() for given in without for part in given.split(",")]
    for part in off:
        if part not in PARTS:
            raise InputError(f"full has no part {part!r}. Its parts: {', '.join(PARTS)}.")
    recipe = Options(
        name=settings.recipe,
        k=settings.k,
        threshold=settings.threshold,
        temperature=settings.temperature,
        prompt_tokens=settings.prompt_tokens,
        repairs=settings.repairs,
        look_ups=settings.look_ups,
    )
    switches = dict.fromkeys(off if settings.recipe == "full" else PARTS, False)
    return replace(recipe, **switches)  # type: ignore[arg-type]
