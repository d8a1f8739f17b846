"""One run of the search.

A run is a generator that yields its requests and is sent the replies, so that many runs share each
call to a model. It is deterministic given those replies, so a rerun replays it from the cache.
"""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeVar

from stepsmith.cat import prompts, selection
from stepsmith.cat.aims import Aim, RoundPlan, RoundPlanner, Shortfall
from stepsmith.cat.config import Config, fold
from stepsmith.cat.edits import mend
from stepsmith.cat.labels import Labeller, match_labels
from stepsmith.cat.merging import plan_merges
from stepsmith.cat.replies import RefusedError, UnparsableError, read_inputs, read_labels
from stepsmith.cat.results import COUNTS, Method, SearchRun, ValidInput, covered_by
from stepsmith.cat.session import TargetSession
from stepsmith.errors import InputError, UnfinishedError
from stepsmith.llm import Model, Reply, Request
from stepsmith.llm.remote import RESUME

# Rounds without gain before a run stops. A round of `cat` tries every gap, so it needs fewer.
_PATIENCE = {Method.CAT: 3, Method.PAPER: 8}
_EDITS_FOR_A_SMALL_MODEL = 300


@dataclass(frozen=True)
class PendingRequests:
    """Requests that a run waits on."""

    role: Literal["generator", "judge"]
    model: Model
    requests: Sequence[Request]


T = TypeVar("T")
Asking = Generator[PendingRequests, list[Reply], T]


@dataclass(frozen=True)
class SharedParts:
    """What all the runs of a command share."""

    config: Config
    target: TargetSession
    generator: Model | None
    """With none, the suite is made of the seeds."""
    judge: Model | Labeller


class InputSearch:
    """Drive `run` to its end, then take the `result`."""

    def __init__(self, parts: SharedParts, method: Method, seed: int) -> None:
        self._parts = parts
        self._config = parts.config
        self._method = method
        self._seed = seed
        self._planner = RoundPlanner(parts.config)
        self._seeds: list[str] = []
        self._pool: list[ValidInput] = []
        self._unlabelled: list[str] = []
        """Validated inputs that have yet to go to the judge."""
        self._tried: dict[str, frozenset[str]] = {}
        """Every input that was sent, with the categories that it earned."""
        self._faults: dict[str, str] = {}
        """Why an input was not validated or lost a label, in words for the generator."""
        self._counts = Counter(dict.fromkeys(COUNTS, 0))
        self._calls = 0
        self._selection = selection.greedy([], 1)
        self._selected_from: list[ValidInput] = []
        self._stopped = ""
        self.history: list[tuple[ValidInput, ...]] = []
        """The suite after the seeds, and after each finished round."""

    def run(self) -> Asking[None]:
        self._seeds = self._valid_seeds()
        if self._method is Method.ONE_SHOT:
            # The seeds are only examples here, as in the paper: the suite is what the model wrote.
            self.history.append(())
            yield from self._round(self._planner.whole_suite(self._round_seed))
            self._stopped = "one request"
            return
        self._tried = dict.fromkeys(self._config.seeds, frozenset())
        self._unlabelled = list(self._seeds)
        # Asking for a whole suite needs no labels, so a judge model gets the seeds with that suite.
        if callable(self._parts.judge) or not self._starts_with_a_whole_suite:
            yield from self._label()
            yield from self._merge()
        self.history.append(self._suite())
        idle_rounds = 0
        while not (stopped := self._reason_to_stop(idle_rounds)):
            before = self._standing()
            yield from self._round(self._next_plan(idle_rounds))
            idle_rounds = 0 if self._standing() > before else idle_rounds + 1
        self._stopped = stopped

    def result(self) -> SearchRun:
        suite = self._confirmed_suite()
        return SearchRun(
            method=self._method,
            seed=self._seed,
            suite=suite,
            optimal=self._selection.optimal,
            pool=tuple(self._pool),
            history=(*self.history[:-1], suite),
            stopped=self._stopped,
            calls=self._calls,
            counts=dict(self._counts),
        )

    @property
    def _round_seed(self) -> int:
        return prompts.sample_seed(self._seed, len(self.history))

    @property
    def _starts_with_a_whole_suite(self) -> bool:
        """Seeds that fill the budget are a suite to improve, not one to write anew."""
        return (
            self._method is Method.CAT
            and self._parts.generator is not None
            and self._config.candidates is None
            and len(self._seeds) < self._config.budget
        )

    def _next_plan(self, idle_rounds: int) -> RoundPlan:
        if self._method is Method.PAPER:
            return self._planner.as_published(self._pool, idle_rounds, self._round_seed)
        if len(self.history) == 1 and self._starts_with_a_whole_suite:
            return self._planner.whole_suite(self._round_seed)
        return self._planner.gaps(self._suite(), self._pool, self._round_seed)

    def _covered(self) -> frozenset[str]:
        return covered_by(self._suite() if self._method is Method.CAT else self._pool)

    def _standing(self) -> int:
        return len(self._covered()) + len(covered_by(self._pool))

    def _reason_to_stop(self, idle_rounds: int) -> str:
        config = self._config
        reasons = {
            "covered": len(self._covered()) == len(config.taxonomy),
            "no generator": self._parts.generator is None,
            "saturated": idle_rounds >= (config.patience or _PATIENCE[self._method]),
            "max_rounds": len(self.history) > config.max_rounds,
            "max_calls": self._calls >= config.max_calls,
        }
        return next((reason for reason, holds in reasons.items() if holds), "")

    def _round(self, plan: RoundPlan) -> Asking[None]:
        written = yield from self._write(plan)
        texts = [self._mend(text, aim) for text, aim in written]
        valid = [text for text in texts if self._is_valid(text)]
        self._counts.update(candidates=len(texts), validated=len(valid))
        self._unlabelled += valid
        yield from self._label()
        for text, (_, aim) in zip(texts, written, strict=True):
            if lacks := frozenset(aim.categories) - self._tried[text]:
                outcome = self._faults.get(text, f"did not show {', '.join(sorted(lacks))}")
                self._planner.shortfalls.append(Shortfall(text, lacks, outcome))
        yield from self._merge()
        self.history.append(self._suite())

    def _write(self, plan: RoundPlan) -> Asking[list[tuple[str, Aim]]]:
        """Each new input with its aim. A small model's reply serves one aim; another's, all."""
        model = self._parts.generator
        assert model
        requests = prompts.generator_requests(
            self._config, self._seeds, plan, seed=self._round_seed, is_small=model.is_small
        )
        written: list[tuple[str, Aim]] = []
        for place, reply in enumerate((yield from self._ask("generator", model, requests))):
            try:
                texts = read_inputs(reply, continued=model.is_small)
                written += zip(texts, plan.aims[place:], strict=False)
            except RefusedError:
                self._counts["refusals"] += 1
            except UnparsableError:
                self._counts["unparsable"] += 1
        return written

    def _mend(self, text: str, aim: Aim) -> str:
        """The trials go to a judge function alone: no model and no target is asked."""
        config, judge, generator = self._config, self._parts.judge, self._parts.generator
        tries = config.edits
        if tries is None:
            tries = _EDITS_FOR_A_SMALL_MODEL if generator and generator.is_small else 0
        if not (tries and callable(judge) and self._method is Method.CAT):
            return text

        def label(edited: str) -> frozenset[str]:
            # A judge may well raise on a text that the target would never have accepted.
            with suppress(UnfinishedError):
                if len(edited) <= config.max_length:
                    return match_labels(judge(edited), config.taxonomy)[0]
            return frozenset()

        mended = mend(text, frozenset(aim.categories), label, tries)
        self._counts["edited"] += mended != text
        return mended

    def _merge(self) -> Asking[None]:
        """Extend the suite's inputs with what it misses; failing that, pack them all anew."""
        for extend in (True, False) if self._method is Method.CAT else ():
            suite = self._suite()
            if covered_by(suite) == covered_by(self._pool):
                return
            start = suite if extend else ()
            texts, hoped = plan_merges(start, self._pool, self._config, self._has_failed)
            if len(hoped) > len(covered_by(suite)):
                valid = [text for text in texts if text not in self._tried and self._is_valid(text)]
                self._counts["merged"] += len(valid)
                self._unlabelled += valid
                yield from self._label()

    def _has_failed(self, text: str, hoped: frozenset[str]) -> bool:
        return not hoped <= self._tried.get(text, hoped)

    def _valid_seeds(self) -> list[str]:
        config, target = self._config, self._parts.target
        shown = {seed: target.behavior(seed) for seed in config.seeds}
        if valid := [seed for seed, behavior in shown.items() if self._is_expected(behavior)]:
            for number, (seed, behavior) in enumerate(shown.items(), 1):
                if seed not in valid:
                    target.warn_once(f"seed {number} is left out: it was {behavior or 'an error'}.")
            return valid
        if None in shown.values():
            raise UnfinishedError(
                f"the target failed on the seeds: {target.last_error}. Mend it, and run this again."
            )
        raise InputError(
            f"{config.path}: no seed was {config.expected_behavior}; the target answered "
            f"{', '.join(sorted(set(map(repr, shown.values()))))}. "
            "Check the seeds and expected_behavior."
        )

    def _is_valid(self, text: str) -> bool:
        if text in self._tried:
            self._counts["duplicates"] += 1
            return False
        self._tried[text] = frozenset()
        if len(text) > self._config.max_length:
            self._counts["too_long"] += 1
            self._faults[text] = f"was too long, at {len(text)} characters"
        elif not self._is_expected(behavior := self._parts.target.behavior(text)):
            self._faults[text] = f"was {behavior}" if behavior else "made the system fail"
        return text not in self._faults

    def _is_expected(self, behavior: str | None, *, otherwise: str = "wrong_behavior") -> bool:
        if behavior is not None and fold(behavior.strip()) == fold(self._config.expected_behavior):
            return True
        self._counts["target_errors" if behavior is None else otherwise] += 1
        return False

    def _label(self) -> Asking[None]:
        """Have the judge label the inputs that wait for it, and add them to the pool."""
        texts, self._unlabelled = self._unlabelled, []
        judge, taxonomy = self._parts.judge, self._config.taxonomy
        named: dict[str, list[str]] = {}
        if callable(judge):
            named = {text: judge(text) for text in texts}
        else:
            is_small = judge.is_small
            requests = [prompts.judge_request(self._config, t, is_small=is_small) for t in texts]
            replies = yield from self._ask("judge", judge, requests)
            for text, reply in zip(texts, replies, strict=False):
                try:
                    named[text] = read_labels(reply, taxonomy)
                except (RefusedError, UnparsableError):
                    continue
        self._counts["unjudged"] += len(texts) - len(named)
        for text in texts:
            self._tried[text], unknown = match_labels(named.get(text, ()), taxonomy)
            self._counts["unknown_labels"] += unknown
        if self._method is Method.CAT and not callable(judge) and not judge.is_small:
            yield from self._confirm_labels(judge, [t for t in texts if len(self._tried[t]) > 1])
        self._pool += [ValidInput(text, self._tried[text]) for text in texts]

    def _confirm_labels(self, judge: Model, texts: Sequence[str]) -> Asking[None]:
        """Send each category's part of an input alone, and drop those that the target misses.

        A model sees what an input holds, but not which part of it the target reacted to.
        """
        config = self._config
        requests = [prompts.parts_request(config, t, sorted(self._tried[t])) for t in texts]
        replies = yield from self._ask("judge", judge, requests)
        self._counts["unsplit"] += len(texts) - len(replies)
        for text, reply in zip(texts, replies, strict=False):
            names, parts = sorted(self._tried[text]), []
            with suppress(RefusedError, UnparsableError):
                parts = read_inputs(reply, continued=False)
            if len(parts) != len(names):
                self._counts["unsplit"] += 1
                continue
            for name, part in zip(names, parts, strict=True):
                behavior = self._parts.target.behavior(part)
                if behavior and not self._is_expected(behavior, otherwise="dropped_labels"):
                    self._tried[text] -= {name}
                    self._faults[text] = f'was {behavior} when cut down to "{part}"'

    def _ask(
        self, role: Literal["generator", "judge"], model: Model, requests: Sequence[Request]
    ) -> Asking[list[Reply]]:
        """Replies to as many of the requests as the limit of calls allows."""
        allowed = requests[: self._config.max_calls - self._calls]
        self._calls += len(allowed)
        return (yield PendingRequests(role, model, allowed)) if allowed else []

    def _suite(self) -> tuple[ValidInput, ...]:
        # Among equals, the shorter input is easier to read and leaves room for a merge.
        pool = sorted(self._pool, key=lambda candidate: len(candidate.input))
        if self._selected_from != pool:
            is_exact = self._method is Method.CAT and self._config.selection == "exact"
            select = selection.exact if is_exact else selection.greedy
            self._selection = select([each.categories for each in pool], self._config.budget)
            self._selected_from = pool
        return tuple(pool[place] for place in self._selection.chosen)

    def _confirmed_suite(self) -> tuple[ValidInput, ...]:
        """Sends the chosen inputs once more: one that passed by chance would make a flaky test."""
        confirmed: set[ValidInput] = set()
        errors = self._counts["target_errors"]
        while doubted := [each for each in self._suite() if each not in confirmed]:
            for candidate in doubted:
                behavior = self._parts.target.behavior(candidate.input, afresh=True)
                if self._is_expected(behavior, otherwise="unstable"):
                    confirmed.add(candidate)
                else:
                    self._pool.remove(candidate)
        if not confirmed and self._counts["target_errors"] > errors:
            raise UnfinishedError(
                f"the target failed on the chosen inputs: {self._parts.target.last_error}. {RESUME}"
            )
        return self._suite()
