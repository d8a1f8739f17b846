"""The generator, the enhancer and the supervisor, at work on one module."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from statistics import fmean

from stepsmith.llm import Model, Reply
from stepsmith.records import Progress, no_progress
from stepsmith.strengthen import uncertainty
from stepsmith.strengthen.assertions import same_demands
from stepsmith.strengthen.branch_odds import branch_odds
from stepsmith.strengthen.candidates import Candidate, candidates_in
from stepsmith.strengthen.evaluator import Evaluator
from stepsmith.strengthen.gaps import Gap, gaps_in
from stepsmith.strengthen.gate import judge
from stepsmith.strengthen.goals import percent
from stepsmith.strengthen.logbook import Attempt, Decision, Logbook
from stepsmith.strengthen.prediction import Predictor, features_of
from stepsmith.strengthen.prompts import Prompt, Prompter
from stepsmith.strengthen.routing import Threshold, bin_of
from stepsmith.strengthen.slices import Slice
from stepsmith.strengthen.uncertainty import Uncertainty

# A small model writes one test a reply, and a large one a slice's worth.
_SMALL_MODEL_DRAFTS = 4
_SMALL_MODEL_GAPS = 6
_SAMPLES_TO_COMPARE = 3
_REPAIRS_A_SLICE = 2


@dataclass(frozen=True, kw_only=True)
class Plan:
    thresholds: Mapping[str, Threshold]
    predictor: Predictor
    pin: bool = False
    rounds: int = 3
    repairs: int = 1
    target: float | None = None


@dataclass(frozen=True)
class _Answer:
    piece: Slice
    reply: Reply
    tests: list[Candidate]


class Loop:
    def __init__(
        self,
        logbook: Logbook,
        evaluator: Evaluator,
        model: Model,
        prompter: Prompter,
        plan: Plan,
        progress: Progress = no_progress,
    ) -> None:
        self._logbook, self._subject, self._evaluator = logbook, logbook.subject, evaluator
        self._model, self._prompter, self._plan = model, prompter, plan
        self._progress = progress
        self._doubts: dict[Slice, Uncertainty] = {}
        self._asked: Counter[tuple[Slice, Gap | None]] = Counter()

    def run(self) -> None:
        logbook = self._logbook
        logbook.stages["before"] = logbook.figures()
        pieces = self._unfinished(self._subject.slices)
        self._generate(pieces)
        logbook.stages["generator"] = logbook.figures()
        logbook.stopped = "the last round is over"
        for number in range(1, self._plan.rounds + 1):
            decisions = [self._route(piece, number) for piece in self._unfinished(pieces)]
            logbook.decisions += decisions
            called = [decision for decision in decisions if decision.enhanced]
            self._enhance(called)
            if not (pieces := [decision.piece for decision in called if decision.gain]):
                logbook.stopped = "nothing gains" if called else "no slice calls for the enhancer"
                break
        logbook.stages["enhancer"] = logbook.figures()
        self._repair()
        logbook.stages["supervisor"] = logbook.figures()
        if not self._unfinished(self._subject.slices):
            logbook.stopped = "the target is reached"
        logbook.seconds_measuring = self._evaluator.seconds

    def _unfinished(self, pieces: Sequence[Slice]) -> list[Slice]:
        target = self._plan.target
        if target is not None and self._logbook.figures().coverage >= target:
            return []
        covered, killed = self._logbook.covered, self._logbook.killed
        return [
            piece
            for piece in pieces
            if self._subject.goals.within(piece.lines) - covered
            or self._subject.mutants_in(piece) - killed
        ]

    def _generate(self, pieces: Sequence[Slice]) -> None:
        def ask(chosen: Sequence[Slice], samples: range) -> list[_Answer]:
            prompts = [(p, self._prompter.generator(p, n)) for p in chosen for n in samples]
            return self._ask("generator", prompts)

        drafts = _SMALL_MODEL_DRAFTS if self._prompter.continues else 1
        answers = ask(pieces, range(drafts))
        self._measure_doubt(answers)
        blind = [piece for piece in pieces if piece not in self._doubts]
        answers += ask(blind, range(drafts, _SAMPLES_TO_COMPARE))
        for piece in blind:
            samples = [answer.tests for answer in answers if answer.piece is piece]
            self._doubts[piece] = uncertainty.of_samples(samples)
        self._judge([a for answer in answers for a in self._attempts(answer, "generator")])

    def _route(self, piece: Slice, number: int) -> Decision:
        threshold = self._plan.thresholds[bin_of(piece.complexity)]
        doubt = self._doubts[piece].value
        coverage = percent(self._logbook.covered, self._subject.goals.within(piece.lines))
        return Decision(
            piece=piece,
            round=number,
            uncertainty=doubt,
            coverage=coverage,
            enhanced=threshold.enhances(doubt, coverage),
        )

    def _enhance(self, decisions: Sequence[Decision]) -> None:
        prompts = []
        for decision in decisions:
            own = self._enhancer_prompts(decision.piece)
            prompts += [(decision.piece, prompt) for prompt in own]
            decision.calls = len(own)
        answers = self._ask("enhancer", prompts)
        self._measure_doubt(answers)
        earlier = self._logbook.kept
        self._judge([a for answer in answers for a in self._attempts(answer, "enhancer")])
        goals, mutants = self._subject.goals.all, self._subject.mutants
        for decision in decisions:
            decision.gain = sum(
                100 * (len(a.new_goals) / len(goals) + len(a.new_kills) / max(1, len(mutants)))
                for a in self._logbook.kept
                if a.piece is decision.piece and a not in earlier
            )

    def _enhancer_prompts(self, piece: Slice) -> list[Prompt]:
        gaps = gaps_in(self._subject, piece, self._logbook.covered, self._logbook.killed)
        if not (self._prompter.continues and gaps):
            self._asked[piece, None] += 1
            kept = self._kept_reaching(piece.lines)
            return [self._prompter.enhancer(piece, gaps, kept, self._asked[piece, None] - 1)]
        # Coverage comes first, and within that whatever has been asked for least.
        gaps.sort(
            key=lambda gap: self._asked[piece, gap] / 2 + (gap.kind in ("boundary", "mutant"))
        )
        prompts = []
        for gap in islice(cycle(gaps), min(_SMALL_MODEL_GAPS, 3 * len(gaps))):
            self._asked[piece, gap] += 1
            kept = self._kept_reaching(range(gap.line, gap.line + 1))
            prompts.append(self._prompter.enhancer(piece, [gap], kept, self._asked[piece, gap]))
        return prompts

    def _kept_reaching(self, lines: range) -> list[Candidate]:
        return [
            a.test for a in self._logbook.kept if any(line in lines for line, _ in a.goals or ())
        ]

    def _repair(self) -> None:
        """A false assertion is never repaired: that would pin a value without saying so."""
        broken = [attempt for attempt in self._logbook.attempts if attempt.verdict == "broken"]
        for _ in range(self._plan.repairs):
            most = _REPAIRS_A_SLICE if self._prompter.continues else None
            chosen = [
                attempt
                for piece in self._unfinished(self._subject.slices)
                for attempt in [a for a in broken if a.piece is piece and not a.test.pinned][:most]
            ]
            self._evaluator.inspect(attempt.test for attempt in chosen)
            prompts = []
            for attempt in chosen:
                findings = [
                    f"pytest: {attempt.detail}",
                    *self._evaluator.findings[attempt.test.key],
                ]
                prompt = self._prompter.repair(attempt.piece, attempt.test, findings)
                prompts.append((attempt.piece, prompt))
            repaired = []
            for origin, answer in zip(chosen, self._ask("supervisor", prompts), strict=True):
                for attempt in self._attempts(answer, "supervisor"):
                    attempt.origin = origin
                    if not same_demands(origin.test, attempt.test):
                        attempt.verdict = "weakened"
                        attempt.detail = "the repair changed what the test asserts"
                    repaired.append(attempt)
            self._judge(repaired)
            broken = [attempt for attempt in repaired if attempt.verdict == "broken"]

    def _ask(self, stage: str, prompts: Sequence[tuple[Slice, Prompt]]) -> list[_Answer]:
        if not prompts:
            return []
        replies = self._model.complete([p.request for _, p in prompts], progress=self._progress)
        logbook, answers = self._logbook, []
        for (piece, prompt), reply in zip(prompts, replies, strict=True):
            tests, unreadable = candidates_in(prompt.code(reply), self._subject)
            logbook.calls[stage] += 1
            logbook.tokens.update(input=reply.input_tokens, output=reply.output_tokens)
            logbook.unreadable += unreadable
            logbook.empty_replies += not (tests or unreadable)
            answers.append(_Answer(piece, reply, tests))
        return answers

    def _measure_doubt(self, answers: Sequence[_Answer]) -> None:
        """Without log-probabilities, the generator's disagreement stands for later rounds too."""
        for piece in {answer.piece for answer in answers}:
            measured = (uncertainty.of_tokens(a.reply.tokens) for a in answers if a.piece is piece)
            if values := [doubt.value for doubt in measured if doubt]:
                self._doubts[piece] = Uncertainty("tokens", fmean(values))

    def _attempts(self, answer: _Answer, stage: str) -> list[Attempt]:
        attempts = []
        for test in answer.tests:
            piece = answer.piece
            doubt = uncertainty.of_test(answer.reply, test.test.name) or self._doubts[piece]
            odds = branch_odds(self._subject, piece, test)
            attempt = Attempt(test=test, piece=piece, stage=stage, doubt=doubt)
            attempt.features = features_of(test, piece, odds, doubt)
            attempt.likely_missed = tuple(g for g in sorted(odds) if g[1] and odds[g] < 0.5)
            attempts.append(attempt)
        return attempts

    def _judge(self, attempts: Sequence[Attempt]) -> None:
        forecasts = self._plan.predictor.predict([attempt.features for attempt in attempts])
        for attempt, forecast in zip(attempts, forecasts, strict=True):
            attempt.forecast = forecast
        judge(attempts, self._evaluator, self._logbook, pin=self._plan.pin)
