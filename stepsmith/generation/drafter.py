"""Drafting one step: retrieve, adapt, check, and ask a model where that is not enough."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.generation import prompts, small_models
from stepsmith.generation.checks import Checker, syntax_problem
from stepsmith.generation.checks.problems import Undefined
from stepsmith.generation.composing import Composer
from stepsmith.generation.misreadings import misreadings, unsupported
from stepsmith.generation.outline import Draft, Situation, Status
from stepsmith.generation.prompts import Example
from stepsmith.generation.ranking.candidates import Affinity, Candidate, Gatherer, Pool, comparable
from stepsmith.generation.ranking.catalogue import Catalogue
from stepsmith.generation.ranking.features import describe
from stepsmith.generation.ranking.ranker import Columns, FixedRanker, Ranker, load_or_fit
from stepsmith.generation.readings import Readings
from stepsmith.generation.recipe import Recipe
from stepsmith.generation.replies import Written, read_reply
from stepsmith.generation.signatures import Signatures
from stepsmith.generation.vetting import WEAKENED, Vetter
from stepsmith.kb import KnowledgeBase
from stepsmith.llm import Model, Reply, Request
from stepsmith.records import Pair, Progress, no_progress

_MOST_CHECKED = 4
# Below these confidences, a large model does better than known code for the very same step.
_SURE_AMONG_RIVALS, _SURE_ALONE = 0.5, 0.35
# Known code that is less likely than this makes a worse draft than a guess from a function's name.
_HOPELESS = 0.005


@dataclass(frozen=True)
class Outcome:
    """The best draft so far, and the request that may improve on it."""

    draft: Draft
    request: Request | None = None
    wants: dict[str, str] = field(default_factory=dict)
    """Variables that the step lacks, each with the role it has in the known test."""


class Drafter:
    """`hidden` files, such as held-out tests, are treated as absent from the framework's source."""

    def __init__(
        self,
        kb: KnowledgeBase,
        recipe: Recipe,
        model: Model | None,
        *,
        hidden: Collection[Path] = (),
        progress: Progress = no_progress,
    ) -> None:
        if recipe.name == "paper" and model is None:
            raise InputError("the paper recipe needs a model. Name one with --model.")
        self.kb = kb
        self.recipe = recipe
        self.model = None if recipe.name == "nearest" else model
        self.progress = progress
        self.checker = Checker(kb, hidden)
        self.signatures = Signatures(self.checker)
        self.composer = Composer(self.checker)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.kb, self.progress)

    @cached_property
    def vetter(self) -> Vetter:
        return Vetter(self.checker, Readings(self.catalogue), self.recipe)

    @cached_property
    def gatherer(self) -> Gatherer:
        return Gatherer(self.catalogue, self.recipe, self.checker.members)

    @cached_property
    def ranker(self) -> Ranker:
        return load_or_fit(self.gatherer, self.progress) if self.recipe.ranking else FixedRanker()

    @property
    def calibrated(self) -> bool:
        """Whether confidences are probabilities, and not just an order."""
        return self.ranker.calibrated

    def rank(self, situation: Situation, get_affinity: Callable[[], Affinity]) -> list[Candidate]:
        """Known code for a step, adapted to it, the best first."""
        if not self.recipe.context:
            situation = situation.alone()
        if not self.recipe.ranking:
            return self._nearest(situation)
        affinity = get_affinity()
        pool = self.gatherer.gather(situation, affinity)
        if not pool.candidates:
            return []
        columns = describe(pool, situation, affinity, self.catalogue, self.recipe.context)
        return self.in_order(pool, columns)

    def in_order(self, pool: Pool, columns: Columns) -> list[Candidate]:
        merit, confidence = self.ranker.score(columns)
        for place, candidate in enumerate(pool.candidates):
            candidate.merit, candidate.confidence = float(merit[place]), float(confidence[place])
        return [pool.candidates[place] for place in np.argsort(-merit, kind="stable")]

    def _nearest(self, situation: Situation) -> list[Candidate]:
        recipe = self.recipe
        (matches,) = self.kb.search_many(
            [situation.task.text], k=recipe.k, threshold=recipe.threshold, method=recipe.retrieval
        )
        found = []
        for match in matches:
            index = self.catalogue.index_of.get(id(match.pair), -1)
            found.append(self.gatherer.adapt(match.pair, index, match.score, situation))
            found[-1].confidence = min(1.0, max(0.0, match.score))
        return found

    def settle(
        self, situation: Situation, ranked: list[Candidate], replies: Sequence[Reply]
    ) -> Outcome:
        """What to make of a step, given the replies that it has had."""
        examples = tuple(candidate.pair for candidate in ranked[: self.recipe.k])
        if self.recipe.name == "nearest":
            return Outcome(self._copy(situation, ranked, examples))
        known = self._known(situation, ranked, examples) if self.recipe.name == "full" else None
        if known and not self._is_worth_asking(known.draft, ranked):
            return known
        fallback = known or Outcome(Draft(code="", status="unresolved", examples=examples))
        assert self.model
        if not replies:
            return replace(fallback, request=self._request(situation, ranked))
        attempts: list[Draft] = []
        for reply in replies:
            written = read_reply(reply, continued=self.model.continues)
            attempts.append(self._written(situation, written, ranked, examples, attempts))
            if attempts[-1].status != "unresolved":
                return Outcome(attempts[-1])
        best = min(reversed(attempts), key=_badness)
        if fallback.draft.status != "unresolved":
            return fallback
        if fallback.draft.code and self.model.continues:
            best = self._beside_a_small_model(situation, ranked, fallback.draft, written, best)
        elif fallback.draft.code and not best.code:
            best = _with_rejection(fallback.draft, best)
        request = None
        can_repair = self.recipe.repair and not self.model.continues and not written.declined
        if can_repair and len(replies) <= self.recipe.repairs and reply.finish != "refused":
            first, last = self._request(situation, ranked), attempts[-1]
            request = prompts.repair_request(first, last.code, last.problems, self.recipe)
        return Outcome(best, request, fallback.wants)

    def _beside_a_small_model(
        self,
        situation: Situation,
        ranked: list[Candidate],
        known: Draft,
        reply: Written,
        its: Draft,
    ) -> Draft:
        """The best draft for a step that stays unresolved."""
        code = comparable(pycode.normalise(reply.code))
        if syntax_problem(reply.code) or misreadings(code, ranked):
            return _with_rejection(known, its)
        if small_models.is_the_better_draft(reply, known, self.calibrated):
            return its
        if self.calibrated and (backed := small_models.backed_by(code, ranked)) is not ranked[0]:
            known = self._adapted(situation, backed, known.examples)
        return _with_rejection(replace(known, status="unresolved"), its)

    def _is_worth_asking(self, draft: Draft, ranked: list[Candidate]) -> bool:
        if self.model is None or draft.status == "unresolved":
            return self.model is not None
        if self.model.continues or not self.calibrated or draft.examples[0].origin == "learned":
            return False
        same = [candidate for candidate in ranked if candidate.means_the_same]
        if len(same) > 1:
            return draft.confidence < _SURE_AMONG_RIVALS
        return draft.confidence < _SURE_ALONE and not any(c.carried.carried for c in same)

    def _copy(
        self, situation: Situation, ranked: list[Candidate], examples: tuple[Pair, ...]
    ) -> Draft:
        if not ranked:
            return Draft(code="", status="unresolved", problems=(_NOTHING_NEAR,))
        nearest = ranked[0]
        draft = self.vetter.finish(
            situation, nearest.pair.code, "reused", nearest.confidence, examples
        )
        if nearest.doubts or not nearest.means_the_same:
            note = f'copied unchanged from a different step, "{nearest.pair.step}"'
            return replace(draft, problems=(*draft.problems, note))
        return draft

    def _known(
        self, situation: Situation, ranked: list[Candidate], examples: tuple[Pair, ...]
    ) -> Outcome:
        """The best that can be done with no model."""
        if not ranked:
            return Outcome(Draft(code="", status="unresolved", problems=(_NOTHING_NEAR,)))
        sure = [c for c in ranked if c.is_equivalent and not c.doubts]
        sure.sort(key=lambda candidate: candidate.pair.origin != "learned")
        for candidate in sure[:_MOST_CHECKED]:
            draft = self._adapted(situation, candidate, examples)
            if draft.status != "unresolved":
                return Outcome(draft)
        wants = {
            name: self.catalogue.roles_before(candidate.index).get(name, "")
            for candidate in (sure or ranked)[:1]
            if candidate.index >= 0
            for name in candidate.renaming.missing
        }
        guess = self._adapted(situation, ranked[0], examples)
        if guess.status == "unresolved" and (call := self._composed(situation, ranked, examples)):
            return Outcome(call)
        return Outcome(guess, wants=wants)

    def _composed(
        self, situation: Situation, ranked: list[Candidate], examples: tuple[Pair, ...]
    ) -> Draft | None:
        """A bare call of the framework, unless the team has its own way to do such a step."""
        taught = [c for c in ranked if c.pair.origin != "framework"]
        if not self.recipe.adapting or any(c.means_the_same for c in taught):
            return None
        found = self.composer.compose(situation, self.checker.place_of(examples))
        if found is None:
            return None
        name, best = found.source.test, ranked[0]
        is_shown = best.pair.origin != "framework" and f"{name.rpartition('.')[2]}(" in best.code
        if is_shown and not (found.is_sure and best.code == comparable(found.code)):
            return None
        is_weak = not self.calibrated or best.confidence < _HOPELESS
        if not found.is_sure and (found.unexplained or not is_weak):
            return None
        problems = [] if found.is_sure else [f"the draft is a guess from the name of {name}()"]
        examples = (found.source, *examples)
        confidence = max(best.confidence * is_shown, 0.3 * found.is_sure)
        return self.vetter.finish(situation, found.code, "adapted", confidence, examples, problems)

    def _adapted(
        self, situation: Situation, ranked: Candidate, examples: tuple[Pair, ...]
    ) -> Draft:
        pair = ranked.pair
        found = self._as_written(situation, ranked)
        problems = list(found.doubts)
        if found.is_analogy:
            problems.insert(0, f'the draft is a guess by analogy with "{pair.step}"')
        elif found.opposite:
            problems.insert(0, f'the draft turns round the assertion of "{pair.step}"')
        elif not found.is_equivalent:
            why = found.conflict or "; ".join(map(str, found.carried.differences[:3]))
            problems.insert(0, f'the draft is for another step, "{pair.step}": {why}')
        status: Status = "reused" if found.code == pair.code else "adapted"
        examples = (pair, *(other for other in examples if other is not pair))
        enclosing = _needed_headers(pair, found)
        closed = {header for _, earlier in situation.earlier for header in earlier.enclosing}
        problems += (
            f"an earlier step has left `{header}`; both steps belong inside one such block"
            for header in enclosing
            if header in closed and "with " in header[:11] and "raises" not in header.lower()
        )
        if pair.origin in ("mined", "learned") and self.recipe.checks:
            # These were variables in the pair's own test, whatever else has the same name.
            lacking = set(pycode.names(pycode.enclosed(found.code, enclosing)).free)
            problems += [Undefined.of(n) for n in found.renaming.missing if n in lacking]
            problems += self.checker.rival_imports(pair, lacking, situation.scope)
        return self.vetter.finish(
            situation, found.code, status, ranked.confidence, examples, problems, enclosing
        )

    def _written(
        self,
        situation: Situation,
        written: Written,
        ranked: list[Candidate],
        examples: tuple[Pair, ...],
        attempts: Sequence[Draft],
    ) -> Draft:
        problems = list(written.problems)
        code = comparable(pycode.normalise(written.code))
        twin = next((candidate for candidate in ranked if candidate.code == code), None)
        if self.recipe.checks:
            assert self.model
            problems += misreadings(code, ranked)
            if self.model.continues and not problems:
                problems += unsupported(situation.task.text, code, ranked, self.signatures.names)
                problems += small_models.unsure(written)
        if any(self.vetter.weakens(a.code, written.code, situation, examples) for a in attempts):
            problems.append(WEAKENED)
        confidence = _confidence(written, twin, ranked)
        return self.vetter.finish(
            situation, written.code, "generated", confidence, examples, problems
        )

    def _request(self, situation: Situation, ranked: list[Candidate]) -> Request:
        assert self.model
        recipe = self.recipe
        if not recipe.context:
            situation = situation.alone()
        # The test's own steps are in the prompt already, as the test so far.
        pairs = [c.pair for c in ranked if c.index >= 0 or not recipe.ranking][: recipe.k]
        examples = [Example(pair.step, pair.code) for pair in pairs]
        if self.model.continues:
            return prompts.continuation_request(self.continuation(situation, ranked), recipe)
        if recipe.name == "paper":
            return prompts.paper_request(situation.task.text, examples, recipe)
        signatures = self.signatures.for_step(situation, pairs) if recipe.signatures else []
        return prompts.full_request(situation, examples, signatures, recipe)

    def continuation(self, situation: Situation, ranked: list[Candidate]) -> str:
        """A small model copies more than it reasons, so it is shown adapted code."""
        examples = [
            Example(c.pair.step, pycode.normalise(self._as_written(situation, c).code))
            if self.recipe.name == "full"
            else Example(c.pair.step, c.pair.code)
            for c in ranked[: self.recipe.k]
        ]
        return prompts.continuation(situation, examples, self.recipe)

    def _as_written(self, situation: Situation, ranked: Candidate) -> Candidate:
        """Ranking works on normalised code. This adapts the code with its comments and layout."""
        found = self.gatherer.adapt(ranked.pair, ranked.index, ranked.cosine, situation, True)
        return (ranked.is_analogy and self.gatherer.analogous(found, situation)) or found


_NOTHING_NEAR = "no known step is near enough to this one"


def _badness(draft: Draft) -> tuple[bool, bool, int]:
    is_code = bool(draft.code and pycode.parse(draft.code))
    return not is_code, WEAKENED in draft.problems, len(draft.problems)


def _with_rejection(known: Draft, attempt: Draft) -> Draft:
    why = (f"the model's attempt was rejected: {problem}" for problem in attempt.problems[:1])
    return replace(known, problems=(*known.problems, *why))


def _needed_headers(pair: Pair, found: Candidate) -> tuple[str, ...]:
    """The blocks around a known step that bind a name it lacks, or that expect its error."""
    return tuple(
        header
        for header in pair.enclosing
        if header.startswith(("for ", "with ", "async "))
        and (
            "raises" in header.lower()
            or set(pycode.names(f"{header} pass").bound) & set(found.renaming.missing)
        )
    )


def _confidence(written: Written, twin: Candidate | None, ranked: list[Candidate]) -> float:
    """Agreement with known code is the best sign; the model's own likelihood comes next."""
    likelihood = 0.3 if written.likelihood is None else written.likelihood
    if twin:
        return 1 - (1 - twin.confidence) * (1 - 0.3 * likelihood)
    return likelihood * 0.5 * (1 - (ranked[0].confidence if ranked else 0))
