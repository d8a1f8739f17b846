"""The generator, the enhancer and the supervisor, at work on one module.

They yield their requests, so that one round can serve every slice of every module.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stepsmith.generation.recipes.whole_test.answers import read_answer
from stepsmith.generation.scheduler import Work
from stepsmith.llm import Reply, Request
from stepsmith.strengthen import uncertainty
from stepsmith.strengthen.assertions import is_weakened
from stepsmith.strengthen.candidates import Candidate, candidates_in
from stepsmith.strengthen.evaluator import Evaluator
from stepsmith.strengthen.gaps import Gap, gaps_in
from stepsmith.strengthen.gate import judge
from stepsmith.strengthen.goals import percent
from stepsmith.strengthen.logbook import Attempt, Decision, Logbook
from stepsmith.strengthen.prediction import Predictor
from stepsmith.strengthen.prompts import Prompter
from stepsmith.strengthen.routing import Threshold, bin_of
from stepsmith.strengthen.slices import Slice
from stepsmith.strengthen.uncertainty import Uncertainty

_SAMPLES_TO_COMPARE = 3


@dataclass(frozen=True, kw_only=True)
class Plan:
    thresholds: Mapping[str, Threshold]
    """Empty where the measured gaps alone decide."""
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
        self, logbook: Logbook, evaluator: Evaluator, prompter: Prompter, plan: Plan
    ) -> None:
        self._logbook, self._subject, self._evaluator = logbook, logbook.subject, evaluator
        self._prompter, self._plan = prompter, plan
        self._doubts: dict[Slice, Uncertainty] = {}
        self._asked: Counter[Gap] = Counter()

    def run(self) -> Work[None]:
        logbook = self._logbook
        logbook.stages["before"] = logbook.figures()
        pieces = self._unfinished(self._subject.slices)
        yield from self._generate(pieces)
        logbook.stages["generator"] = logbook.figures()
        logbook.stopped = "the last round is over"
        for number in range(1, self._plan.rounds + 1):
            decisions = [self._route(piece, number) for piece in self._unfinished(pieces)]
            logbook.decisions += decisions
            called = [decision for decision in decisions if decision.enhanced]
            yield from self._enhance(called)
            pieces = [d.piece for d in called if d.gain or self._open_gaps(d.piece, "line")]
            if not pieces:
                logbook.stopped = "nothing gains" if called else "no slice calls for the enhancer"
                break
        logbook.stages["enhancer"] = logbook.figures()
        if self._prompter.can_converse:
            yield from self._repair()
        logbook.stages["supervisor"] = logbook.figures()
        if not self._unfinished(self._subject.slices):
            logbook.stopped = "the target is reached"
        logbook.seconds_measuring = self._evaluator.seconds

    def _unfinished(self, pieces: Sequence[Slice]) -> list[Slice]:
        target = self._plan.target
        if target is not None and self._logbook.figures().coverage >= target:
            return []
        covered, noticed = self._logbook.covered, self._logbook.noticed
        return [
            piece
            for piece in pieces
            if self._subject.goals.within(piece.lines) - covered
            or self._subject.mutants_in(piece) - noticed
        ]

    def _generate(self, pieces: Sequence[Slice]) -> Work[None]:
        def ask(chosen: Sequence[Slice], samples: range) -> Work[list[_Answer]]:
            requests = [(p, self._prompter.generator(p, n)) for p in chosen for n in samples]
            return self._ask("generator", requests)

        answers = yield from ask(pieces, range(1))
        if any(threshold.reads_uncertainty for threshold in self._plan.thresholds.values()):
            blind = [piece for piece in pieces if piece not in self._doubts]
            answers += yield from ask(blind, range(1, _SAMPLES_TO_COMPARE))
            for piece in blind:
                samples = [answer.tests for answer in answers if answer.piece is piece]
                self._doubts[piece] = uncertainty.of_samples(samples)
        self._judge([a for answer in answers for a in self._attempts(answer, "generator")])

    def _gaps(self, piece: Slice) -> list[Gap]:
        return gaps_in(self._subject, piece, self._logbook.covered, self._logbook.noticed)

    def _open_gaps(self, piece: Slice, kind: str) -> int:
        """How many gaps of this kind have not been asked for as often as is worth while."""
        tries = self._prompter.tries[kind]
        return sum(gap.kind == kind and self._asked[gap] < tries for gap in self._gaps(piece))

    def _route(self, piece: Slice, number: int) -> Decision:
        doubt = self._doubts.get(piece, uncertainty.UNKNOWN).value
        coverage = percent(self._logbook.covered, self._subject.goals.within(piece.lines))
        new = sum(gap.kind == "mutant" and not self._asked[gap] for gap in self._gaps(piece))
        threshold = self._plan.thresholds.get(bin_of(piece.complexity))
        return Decision(
            piece=piece,
            round=number,
            uncertainty=doubt,
            coverage=coverage,
            new_survivors=new,
            enhanced=threshold.enhances(doubt, coverage)
            if threshold
            else coverage < 100 or self._open_gaps(piece, "mutant") > 0,
        )

    def _enhance(self, decisions: Sequence[Decision]) -> Work[None]:
        requests = []
        for decision in decisions:
            own = self._enhancer_requests(decision)
            decision.calls = len(own)
            requests += [(decision.piece, request) for request in own]
        answers = yield from self._ask("enhancer", requests)
        earlier = self._logbook.kept
        self._judge([a for answer in answers for a in self._attempts(answer, "enhancer")])
        goals, mutants = self._subject.goals.all, self._subject.mutants
        for decision in decisions:
            decision.gain = sum(
                100 * (len(a.new_goals) / len(goals) + len(a.new_kills) / max(1, len(mutants)))
                for a in self._logbook.kept
                if a.piece is decision.piece and a not in earlier
            )

    def _enhancer_requests(self, decision: Decision) -> list[Request]:
        piece, logbook = decision.piece, self._logbook
        # Coverage comes first, and within that whatever has been asked for least.
        gaps = sorted(self._gaps(piece), key=lambda gap: (gap.kind != "line", self._asked[gap]))
        gaps = gaps[: self._prompter.most_gaps]
        self._asked.update(gaps)
        goals = self._subject.goals.within(piece.lines)
        kept = [a.test for a in logbook.kept if goals & (a.goals or set())]
        failing = [
            a.test
            for a in logbook.attempts
            if a.verdict == "fails" and goals & (a.goals or set()) - logbook.covered
        ]
        return self._prompter.enhancer(piece, gaps, kept, failing, decision.round - 1)

    def _repair(self) -> Work[None]:
        """A false assertion is never repaired: that would pin a value without saying so."""
        broken = [a for a in self._logbook.attempts if a.verdict == "broken" and not a.test.pinned]
        for _ in range(self._plan.repairs):
            chosen = self._worth_repair(broken)
            self._evaluator.inspect(attempt.test for attempt in chosen)
            requests = []
            for a in chosen:
                findings = [f"pytest: {a.detail}", *self._evaluator.findings[a.test.key]]
                requests.append((a.piece, self._prompter.repair(a.piece, a.test, findings)))
            answers = yield from self._ask("supervisor", requests)
            repaired = []
            for origin, answer in zip(chosen, answers, strict=True):
                for attempt in self._attempts(answer, "supervisor"):
                    attempt.origin = origin
                    if is_weakened(origin.test, attempt.test):
                        attempt.verdict = "weakened"
                        attempt.detail = "the repair changed what the test asserts"
                    repaired.append(attempt)
            self._judge(repaired)
            broken = [attempt for attempt in repaired if attempt.verdict == "broken"]

    def _worth_repair(self, broken: Sequence[Attempt]) -> list[Attempt]:
        """A broken test cannot be measured, so its predicted path says what it could gain."""
        subject, logbook, chosen = self._subject, self._logbook, []
        for piece in self._unfinished(subject.slices):
            wanted = set(subject.goals.within(piece.lines) - logbook.covered)
            alive = (subject.mutants[id_] for id_ in subject.mutants_in(piece) - logbook.noticed)
            wanted.update((line, 0) for mutant in alive for line in mutant.lines)
            hopes = {
                a: sum(a.forecast.odds.get(goal, 0) for goal in wanted)
                for a in broken
                if a.piece is piece and a.forecast
            }
            chosen += sorted(filter(hopes.get, hopes), key=hopes.__getitem__, reverse=True)
        return chosen

    def _ask(self, stage: str, asked: Sequence[tuple[Slice, Request]]) -> Work[list[_Answer]]:
        waiting = {place: request for place, (_, request) in enumerate(asked)}
        answers: dict[int, _Answer] = {}
        look_ups = self._prompter.look_ups
        while waiting:
            replies = yield list(waiting.values())
            self._logbook.calls[stage] += len(replies)
            sent, waiting = waiting, {}
            for (place, request), reply in zip(sent.items(), replies, strict=True):
                piece, said = asked[place][0], read_answer(reply)
                self._logbook.tokens.update(input=reply.input_tokens, output=reply.output_tokens)
                if look_ups and said.questions and "def " not in said.code:
                    waiting[place] = self._prompter.follow_up(piece, request, reply, said.questions)
                    continue
                self._logbook.remarks += [(piece, remark) for remark in said.assumptions]
                answers[place] = _Answer(piece, reply, self._tests_in(request, reply))
            stage, look_ups = "look-up", look_ups - 1
        # Without log-probabilities, the generator's disagreement stands for later rounds too.
        for answer in answers.values():
            if doubt := uncertainty.of_tokens(answer.reply.tokens):
                self._doubts[answer.piece] = doubt
        return [answers[place] for place in range(len(asked))]

    def _tests_in(self, request: Request, reply: Reply) -> list[Candidate]:
        tests, unreadable = candidates_in(self._prompter.code_of(request, reply), self._subject)
        self._logbook.unreadable += unreadable
        self._logbook.empty_replies += not (tests or unreadable)
        return tests

    def _attempts(self, answer: _Answer, stage: str) -> list[Attempt]:
        usual = self._doubts.get(answer.piece, uncertainty.UNKNOWN)
        return [
            Attempt(
                test=test,
                piece=answer.piece,
                stage=stage,
                doubt=uncertainty.of_test(answer.reply, test.test.name) or usual,
                forecast=self._plan.predictor.predict(self._subject, answer.piece, test),
            )
            for test in answer.tests
        ]

    def _judge(self, attempts: Sequence[Attempt]) -> None:
        judge(attempts, self._evaluator, self._logbook, pin=self._plan.pin)
