"""From code for a step, wherever it came from, to a checked draft."""

from collections.abc import Sequence

from stepsmith import pycode
from stepsmith.checks import Checker, syntax_problem
from stepsmith.generation.options import Options
from stepsmith.generation.planning.outline import Draft, Situation, Status
from stepsmith.generation.reuse.stale_values import StaleValues
from stepsmith.records import Pair

WEAKENED = "the repair removed or weakened an assertion"


class Validator:
    def __init__(self, checker: Checker, stale_values: StaleValues, recipe: Options) -> None:
        self.checker = checker
        self.stale_values = stale_values
        self.recipe = recipe

    def weakens(self, old: str, new: str, situation: Situation, examples: tuple[Pair, ...]) -> bool:
        needs = self.checker.dependencies.resolve(old, situation.scope, examples).needs
        flow = self.checker.flow(situation.scope, needs, self.checker.place_of(examples))
        return self.checker.failing.weakens(old, new, flow)

    def finish(
        self,
        situation: Situation,
        code: str,
        status: Status,
        confidence: float,
        examples: tuple[Pair, ...],
        problems: Sequence[str] = (),
        enclosing: tuple[str, ...] = (),
        *,
        doubts: Sequence[str] = (),
        trusted: bool = False,
    ) -> Draft:
        """Doubts leave a step unresolved, unless its code is from a `trusted` model."""
        doubts = list(doubts)
        task, scope, whole = situation.task, situation.scope, pycode.enclosed(code, enclosing)
        is_copy = status != "generated"
        needs = self.checker.dependencies.resolve(whole, scope, examples, copied=is_copy).needs
        if self.recipe.checks:
            checked = self.checker.check(
                task.text, whole, scope, needs, examples=examples, verifies=task.verifies
            )
            found = [problem.message for problem in checked if problem.blocking]
            doubts += (problem.message for problem in checked if not problem.blocking)
            doubts += self.stale_values.problems(situation, whole, examples[0] if is_copy else None)
            found += (
                f"the code overwrites the parameter `{name}`"
                for name in pycode.names(whole).bound
                if name in situation.outline.start.parameters
            )
        else:
            found = [problem] if (problem := syntax_problem(whole)) else []
        for broken, error in task.rejected:
            if broken == pycode.normalise(code):
                found.append(error)
            elif self.weakens(broken, code, situation, examples):
                found.append(WEAKENED)
        problems = tuple(dict.fromkeys([*problems, *found, *(() if trusted else doubts)]))
        if not problems and confidence < self.recipe.min_confidence:
            problems = (f"its confidence, {confidence:.2f}, is below --min-confidence",)
        return Draft(
            code=code,
            status="unresolved" if problems else status,
            confidence=round(confidence, 4),
            problems=tuple(dict.fromkeys([*problems, *doubts])),
            needs=needs,
            enclosing=enclosing,
            examples=examples,
        )
