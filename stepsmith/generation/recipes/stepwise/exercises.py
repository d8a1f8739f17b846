"""What a small model is tuned on: each known step, asked as if it were new."""

from collections.abc import Iterator

from stepsmith import pycode
from stepsmith.generation.recipes.stepwise import prompts
from stepsmith.generation.recipes.stepwise.drafter import Drafter
from stepsmith.generation.reuse.ranking.ranker import rehearsals
from stepsmith.llm import estimate_tokens


def exercises(drafter: Drafter) -> Iterator[tuple[str, str]]:
    """Each step's prompt, with its own file hidden, and the text that should follow it."""
    for rehearsal in rehearsals(drafter.gatherer, drafter.progress):
        code = pycode.normalise(rehearsal.pair.code)
        if estimate_tokens(code) < prompts.SMALL_MODEL_REPLY:
            ranked = drafter.in_order(rehearsal.pool, rehearsal.columns)
            prompt = drafter.continuation(rehearsal.situation, ranked)
            yield prompt, f"{code}\n\n{prompts.STEP_HEADING}"
