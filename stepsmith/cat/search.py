"""One run of the search.

A run is a generator that yields its requests and is sent the replies, so that many runs share each
call to a model. It is deterministic given those replies, so a rerun replays it from the cache.
"""

import math
import random
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from stepsmith.cat import prompts, selection
from stepsmith.cat.config import Config, fold
from stepsmith.cat.merging import plan_merges
from stepsmith.cat.oracles import Labeller, Probe, sort_labels
from stepsmith.cat.replies import RefusedError, UnparsableError, read_inputs, read_labels
from stepsmith.cat.results import COUNTS, Candidate, Method, Run, covered_by
from stepsmith.errors import InputError, UnfinishedError
from stepsmith.llm import Model, Reply, Request
from stepsmith.llm.remote import RESUME


@dataclass(frozen=True)
class Ask:
    role: Literal["generator", "judge"]
    model: Model
    requests: Sequence[Request]


T = TypeVar("T")
Asking = Generator[Ask, list[Reply], T]


@dataclass(frozen=True)
class Parts:
    config: Config
    probe: Probe
    generator: Model | None
    """With none, the suite is made of the seeds."""
    judge: Model | Labeller


class Search:
    def __init__(self, parts: Parts, method: Method, seed: int) -> None:
        self._parts = parts
        self._config = parts.config
        self._method = method
        self._seed = seed
        self._pool: list[Candidate] = []
        self._seeds: list[Candidate] = []
        self._tried: dict[str, frozenset[str]] = {}
        """Every input that was sent, with the categories that it earned."""
        self._aimed: Counter[str] = Counter()
        self._counts = Counter(dict.fromkeys(COUNTS, 0))
        self._calls = 0
        self._selection = selection.greedy([], 1)
        self._selected_from: list[Candidate] = []
        self.round = 0

    def run(self) -> Asking[Run]:
        yield from self._admit(self._valid_seeds())
        self._seeds = list(self._pool)
        if self._method is Method.ONE_SHOT:
            history, stopped = yield from self._one_shot()
        else:
            history, stopped = yield from self._rounds()
        suite = self._confirmed_suite()
        return Run(
            method=self._method,
            seed=self._seed,
            suite=suite,
            optimal=self._selection.optimal,
            pool=tuple(self._pool),
            history=(*history[:-1], suite),
            stopped=stopped,
            calls=self._calls,
            counts=dict(self._counts),
        )

    def _one_shot(self) -> Asking[tuple[list[tuple[Candidate, ...]], str]]:
        # The seeds are examples here, as in the paper: the suite is what the model wrote.
        self._pool.clear()
        self._tried.clear()
        self.round = 1
        missing = self._least_tried(frozenset())
        count = min(self._config.budget, len(missing))
        yield from self._generate(missing, [missing[n::count] for n in range(count)])
        return [(), self._suite()], "one request"

    def _rounds(self) -> Asking[tuple[list[tuple[Candidate, ...]], str]]:
        config = self._config
        yield from self._merge()
        history = [self._suite()]
        idle = 0
        while not (stopped := self._reason_to_stop(idle)):
            self.round += 1
            before = self._standing()
            missing = self._least_tried(self._covered())
            yield from self._generate(missing, self._aims(missing, stalled=idle >= config.stall))
            yield from self._merge()
            idle = 0 if self._standing() > before else idle + 1
            history.append(self._suite())
        return history, stopped

    def _covered(self) -> frozenset[str]:
        return covered_by(self._suite() if self._method is Method.CAT else self._pool)

    def _standing(self) -> int:
        return len(self._covered()) + len(covered_by(self._pool))

    def _reason_to_stop(self, idle: int) -> str:
        config = self._config
        reasons = {
            "covered": len(self._covered()) == len(config.taxonomy),
            "no generator": self._parts.generator is None,
            "saturated": idle >= config.patience,
            "max_rounds": self.round >= config.max_rounds,
            "max_calls": self._calls >= config.max_calls,
        }
        return next((reason for reason, holds in reasons.items() if holds), "")

    def _least_tried(self, covered: frozenset[str]) -> list[str]:
        """The missing categories, in an order that lets no hard one use up the rounds."""
        missing = [name for name in self._config.taxonomy if name not in covered]
        random.Random(prompts.sample_seed(self._seed, self.round)).shuffle(missing)
        return sorted(missing, key=lambda name: self._aimed[name])

    def _aims(self, missing: Sequence[str], *, stalled: bool) -> list[list[str]]:
        config = self._config
        size = max(2, math.ceil(len(missing) / config.budget)) if stalled else 1
        aims = [
            list(dict.fromkeys(missing[(n * size + k) % len(missing)] for k in range(size)))
            for n in range(config.candidates)
        ]
        self._aimed.update(name for aim in aims for name in aim)
        return aims

    def _generate(self, missing: Sequence[str], aims: Sequence[Sequence[str]]) -> Asking[None]:
        model = self._parts.generator
        assert model
        requests = prompts.generator_requests(
            self._config,
            self._seeds,
            missing,
            aims,
            seed=prompts.sample_seed(self._seed, self.round),
            continues=model.continues,
        )
        texts: list[str] = []
        for reply in (yield from self._ask("generator", model, requests)):
            try:
                texts += read_inputs(reply, continued=model.continues)
            except RefusedError:
                self._counts["refusals"] += 1
            except UnparsableError:
                self._counts["unparsable"] += 1
        texts = texts[: len(aims)]
        self._counts["candidates"] += len(texts)
        valid = [text for text in texts if self._is_valid(text)]
        self._counts["validated"] += len(valid)
        yield from self._admit(valid)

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
                yield from self._admit(valid)

    def _has_failed(self, text: str, hoped: frozenset[str]) -> bool:
        return not hoped <= self._tried.get(text, hoped)

    def _valid_seeds(self) -> list[str]:
        config, probe = self._config, self._parts.probe
        shown = {seed: probe.behavior(seed) for seed in config.seeds}
        self._tried = dict.fromkeys(shown, frozenset())
        if valid := [seed for seed, behavior in shown.items() if self._is_expected(behavior)]:
            for number, (seed, behavior) in enumerate(shown.items(), 1):
                if seed not in valid:
                    probe.warn_once(f"seed {number} is left out: it was {behavior or 'an error'}.")
            return valid
        if None in shown.values():
            raise UnfinishedError(
                f"the target failed on the seeds: {probe.last_error}. Mend it, and run this again."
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
            return False
        return self._is_expected(self._parts.probe.behavior(text))

    def _is_expected(self, behavior: str | None, *, otherwise: str = "wrong_behavior") -> bool:
        if behavior is not None and fold(behavior.strip()) == fold(self._config.expected_behavior):
            return True
        self._counts["target_errors" if behavior is None else otherwise] += 1
        return False

    def _admit(self, texts: Sequence[str]) -> Asking[None]:
        """Have validated inputs classified, and add them to the pool."""
        judge, taxonomy = self._parts.judge, self._config.taxonomy
        named: dict[str, list[str]] = {}
        if callable(judge):
            named = {text: judge(text) for text in texts}
        else:
            continues = judge.continues
            requests = [prompts.judge_request(self._config, t, continues=continues) for t in texts]
            replies = yield from self._ask("judge", judge, requests)
            for text, reply in zip(texts, replies, strict=False):
                try:
                    named[text] = read_labels(reply, taxonomy)
                except (RefusedError, UnparsableError):
                    continue
        self._counts["unjudged"] += len(texts) - len(named)
        for text in texts:
            self._tried[text], unknown = sort_labels(named.get(text, ()), taxonomy)
            self._counts["unknown_labels"] += unknown
            self._pool.append(Candidate(text, self._tried[text]))

    def _ask(
        self, role: Literal["generator", "judge"], model: Model, requests: Sequence[Request]
    ) -> Asking[list[Reply]]:
        """Replies to as many of the requests as the limit of calls allows."""
        allowed = requests[: self._config.max_calls - self._calls]
        self._calls += len(allowed)
        return (yield Ask(role, model, allowed)) if allowed else []

    def _suite(self) -> tuple[Candidate, ...]:
        # Among equals, the shorter input is easier to read and leaves room for a merge.
        pool = sorted(self._pool, key=lambda candidate: len(candidate.input))
        if self._selected_from != pool:
            is_exact = self._method is Method.CAT and self._config.selection == "exact"
            select = selection.exact if is_exact else selection.greedy
            self._selection = select([each.categories for each in pool], self._config.budget)
            self._selected_from = pool
        return tuple(pool[place] for place in self._selection.chosen)

    def _confirmed_suite(self) -> tuple[Candidate, ...]:
        """Sends the chosen inputs once more: one that passed by chance would make a flaky test."""
        confirmed: set[Candidate] = set()
        errors = self._counts["target_errors"]
        while doubted := [each for each in self._suite() if each not in confirmed]:
            for candidate in doubted:
                behavior = self._parts.probe.behavior(candidate.input, afresh=True)
                if self._is_expected(behavior, otherwise="unstable"):
                    confirmed.add(candidate)
                else:
                    self._pool.remove(candidate)
        if not confirmed and self._counts["target_errors"] > errors:
            raise UnfinishedError(
                f"the target failed on the chosen inputs: {self._parts.probe.last_error}. {RESUME}"
            )
        return self._suite()
