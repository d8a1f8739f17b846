"""Decides on each test alone, and keeps it only on evidence."""

from collections.abc import Sequence
from dataclasses import replace

from stepsmith.strengthen.assertions import emptiness
from stepsmith.strengthen.evaluator import Evaluator
from stepsmith.strengthen.logbook import Attempt, Logbook


def judge(
    attempts: Sequence[Attempt], evaluator: Evaluator, logbook: Logbook, *, pin: bool
) -> None:
    """Gives each new attempt its verdict, and enters it in the logbook."""
    ran = _run(attempts, evaluator, logbook)
    if pin:
        failing = [attempt for attempt in ran if attempt.verdict == "fails"]
        pins = [
            replace(attempt, test=test, origin=attempt, forecast=None, verdict="", detail="")
            for attempt, test in zip(failing, evaluator.pin([a.test for a in failing]), strict=True)
            if test
        ]
        ran += _run(pins, evaluator, logbook)
    passing = [attempt for attempt in ran if attempt.verdict == "passes"]
    evaluator.prove({attempt.test: attempt.piece.lines for attempt in passing}, logbook.noticed)
    for attempt in passing:
        proof = evaluator.proofs[attempt.test.key]
        attempt.verdict, attempt.detail = proof.flaw or "no_gain", proof.detail
        attempt.kills, attempt.stalls = proof.kills, proof.stalls
    _keep_those_that_gain([a for a in passing if a.verdict == "no_gain"], logbook)


def _run(attempts: Sequence[Attempt], evaluator: Evaluator, logbook: Logbook) -> list[Attempt]:
    seen = {attempt.test.key for attempt in logbook.attempts}
    sound = []
    for attempt in attempts:
        if attempt.test.key in seen:
            continue
        seen.add(attempt.test.key)
        logbook.attempts.append(attempt)
        if not attempt.verdict and (why := emptiness(attempt.test)):
            attempt.verdict, attempt.detail = "vacuous", why
        sound += [] if attempt.verdict else [attempt]
    evaluator.run(attempt.test for attempt in sound)
    for attempt in sound:
        outcome = evaluator.outcomes[attempt.test.key]
        attempt.verdict, attempt.detail = outcome.status, outcome.detail
        attempt.goals = outcome.goals
        if outcome.status == "fails" and not evaluator.runs_the_module(attempt.test):
            attempt.verdict, attempt.detail = "vacuous", "it does not use the module"
        if attempt.test.pinned and outcome.status == "fails":
            attempt.verdict, attempt.detail = "flaky", "the observed value does not repeat"
    return sound


def _keep_those_that_gain(attempts: list[Attempt], logbook: Logbook) -> None:
    """Greedily; and a test that the model got right comes before any that was pinned."""
    while attempts:
        covered, killed = logbook.covered, logbook.killed
        for attempt in attempts:
            attempt.new_goals = (attempt.goals or frozenset()) - covered
            attempt.new_kills = attempt.kills - killed
        attempts = [attempt for attempt in attempts if attempt.new_goals or attempt.new_kills]
        if attempts:
            best = max(attempts, key=_worth)
            best.verdict = "kept"
            attempts.remove(best)


def _worth(attempt: Attempt) -> tuple[bool, int, int]:
    gain = len(attempt.new_goals) + len(attempt.new_kills)
    return not attempt.test.pinned, gain, -len(attempt.test.text)
