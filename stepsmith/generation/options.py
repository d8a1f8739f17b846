"""The recipes: three settings of one pipeline."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from stepsmith.errors import InputError
from stepsmith.retrieval import Method
from stepsmith.settings import Settings

PARTS = ("context", "signatures", "ranking", "adapting", "checks", "repair")


@dataclass(frozen=True, kw_only=True)
class Options:
    name: str = "full"
    k: int = 5
    threshold: float = 0.0
    temperature: float = 0.2
    retrieval: Method = "dense"
    """How pairs are found when `ranking` is off."""
    seed: int = 0
    prompt_tokens: int = 6000
    repairs: int = 1
    min_confidence: float = 0.0
    stepwise: bool = False
    """Wait for each step's reply before asking for the next, even from a batch."""

    context: bool = True
    """A step sees the procedure's English, the earlier code and the names in scope."""
    signatures: bool = True
    """The prompt shows the framework calls that matter."""
    ranking: bool = True
    adapting: bool = True
    checks: bool = True
    repair: bool = True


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
    )
    switches = dict.fromkeys(off if settings.recipe == "full" else PARTS, False)
    return replace(recipe, **switches)  # type: ignore[arg-type]
