"""The supervisor's report, as plain data."""

from collections import Counter
from dataclasses import asdict, astuple
from statistics import fmean
from typing import Any

from stepsmith.files import FORMAT
from stepsmith.strengthen.gaps import condition_for
from stepsmith.strengthen.job import Result
from stepsmith.strengthen.logbook import Attempt, Decision, Figures, Logbook
from stepsmith.strengthen.prediction import LEVEL, label

Record = dict[str, Any]


def report(result: Result) -> Record:
    logbooks, plan = result.logbooks, result.plan
    attempts = [attempt for logbook in logbooks for attempt in logbook.attempts]
    called = [d for logbook in logbooks for d in logbook.decisions if d.enhanced]
    ran = sum(attempt.goals is not None for attempt in attempts)
    seconds = sum(logbook.seconds_measuring for logbook in logbooks)
    return {
        "format": FORMAT,
        "model": result.model,
        "pin": plan.pin,
        "written": result.written,
        "modules": [module_report(logbook) for logbook in logbooks],
        "skipped": [{"file": file, "reason": reason} for file, reason in result.skipped.items()],
        "uncertainty": sorted({attempt.doubt.measure for attempt in attempts} - {"unknown"}),
        "routing": {
            "thresholds": {name: asdict(threshold) for name, threshold in plan.thresholds.items()},
            "decisions": sum(len(logbook.decisions) for logbook in logbooks),
            "enhanced": len(called),
            "paid_off": sum(decision.gain > 0 for decision in called),
        },
        "predictor": _predictor(result),
        "calls": dict(sum((logbook.calls for logbook in logbooks), Counter())),
        "tokens": dict(sum((logbook.tokens for logbook in logbooks), Counter())),
        "usage": asdict(result.usage),
        "seconds_per_candidate": round(seconds / ran, 3) if ran else None,
    }


def module_report(logbook: Logbook) -> Record:
    subject = logbook.subject
    # The surer the model was, the likelier that it is the code that is wrong.
    failing = sorted(
        (attempt for attempt in logbook.attempts if attempt.verdict == "fails"),
        key=lambda attempt: attempt.doubt.value,
    )
    return {
        "source": subject.file,
        "path": logbook.path if logbook.text else None,
        "code": logbook.text,
        "stages": {name: _rounded(figures) for name, figures in logbook.stages.items()},
        "stopped": logbook.stopped,
        "mutants": len(subject.mutants),
        "mutants_not_sampled": subject.unsampled,
        "verdicts": dict(Counter(attempt.verdict for attempt in logbook.attempts).most_common()),
        "replies_without_a_test": logbook.empty_replies,
        "unreadable_tests": logbook.unreadable,
        "kept": [_test(logbook, attempt) for attempt in logbook.kept],
        "review": _review(logbook),
        "possible_bugs": [_test(logbook, attempt) for attempt in failing],
        "remarks": [
            {"slice": piece.name, "text": text} for piece, text in dict.fromkeys(logbook.remarks)
        ],
        "rejected": [
            _test(logbook, attempt)
            for attempt in logbook.attempts
            if attempt.verdict not in ("kept", "fails")
        ],
        "decisions": [_decision(decision) for decision in logbook.decisions],
        "missing_lines": sorted(line for line, _ in subject.goals.lines - logbook.covered),
        "missing_branches": sorted(subject.goals.branches - logbook.covered),
        "survivors": [id_ for id_ in subject.mutants if id_ not in logbook.killed],
    }


def _rounded(figures: Figures) -> Record:
    return asdict(Figures(*(round(value, 2) for value in astuple(figures))))


def _test(logbook: Logbook, attempt: Attempt) -> Record:
    record: Record = {
        "name": attempt.name if attempt.verdict == "kept" else attempt.test.test.name,
        "slice": attempt.piece.name,
        "stage": attempt.stage,
        "verdict": attempt.verdict,
        "detail": attempt.detail,
        "pinned": attempt.test.pinned,
        "code": attempt.test.text,
        "uncertainty": round(attempt.doubt.value, 3),
        "predicted": None,
        "measured": None,
    }
    if forecast := attempt.forecast:
        missed = sorted(goal for goal, chance in forecast.odds.items() if goal[1] and chance < 0.5)
        record["predicted"] = {
            "coverage": round(forecast.coverage, 1),
            "interval": forecast.interval and [round(end, 1) for end in forecast.interval],
            "label": forecast.label,
            "missed_branches": [
                {"from": goal[0], "to": goal[1], "when": condition_for(logbook.subject, goal)}
                for goal in missed
            ],
        }
    if attempt.goals is not None:
        coverage, score = logbook.scores(attempt)
        record["measured"] = {
            "coverage": round(coverage, 1),
            "mutation_score": round(score, 1),
            "label": label(coverage, score),
        }
    if attempt.verdict == "kept":
        record["gain"] = {
            "lines": sorted(line for line, end in attempt.new_goals if not end),
            "branches": sorted(goal for goal in attempt.new_goals if goal[1]),
            "mutants": sorted(attempt.new_kills),
        }
    return record


def _review(logbook: Logbook) -> list[Record]:
    """The kept tests that most need a person's eye, the most in need first."""
    ranked = []
    for attempt in logbook.kept:
        reasons = []
        if attempt.test.pinned and attempt.origin:
            reasons.append(f"pins what the model did not expect ({attempt.origin.detail})")
        elif rival := _failed_there_first(logbook, attempt):
            reasons.append(f"passes where {rival} failed, and may expect a bug")
        if attempt.stage == "supervisor":
            reasons.append("was repaired")
        if not attempt.kills & logbook.subject.mutants_in(attempt.piece):
            reasons.append(f"kills no mutant of {attempt.piece.name}")
        if attempt.doubt.value > 0.6:
            reasons.append(f"the model was unsure ({attempt.doubt.value:.2f})")
        if reasons:
            rank = attempt.test.pinned, len(reasons), attempt.doubt.value
            ranked.append((rank, {"name": attempt.name, "reasons": reasons}))
    return [record for _, record in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def _failed_there_first(logbook: Logbook, attempt: Attempt) -> str:
    """The name of a failing test that runs a line or branch which this one was kept for."""
    rivals = (other for other in logbook.attempts if other.verdict == "fails")
    is_later = attempt.stage != "generator"
    return next(
        (a.test.test.name for a in rivals if is_later and attempt.new_goals & (a.goals or set())),
        "",
    )


def _decision(decision: Decision) -> Record:
    return {
        "slice": decision.piece.name,
        "round": decision.round,
        "complexity": decision.piece.complexity,
        "uncertainty": round(decision.uncertainty, 3),
        "coverage": round(decision.coverage, 1),
        "enhanced": decision.enhanced,
        "new_survivors": decision.new_survivors,
        "calls": decision.calls,
        "gain": round(decision.gain, 2),
    }


def _predictor(result: Result) -> Record:
    pairs = [
        (attempt.forecast, logbook.scores(attempt)[0])
        for logbook in result.logbooks
        for attempt in logbook.attempts
        if attempt.forecast and attempt.goals is not None
    ]
    errors = [abs(forecast.coverage - truth) for forecast, truth in pairs]
    inside = [f.interval[0] <= truth <= f.interval[1] for f, truth in pairs if f.interval]
    return {
        "fitted": result.plan.predictor.is_fitted,
        "history": result.plan.predictor.rows,
        "level": LEVEL,
        "mean_error": round(fmean(errors), 1) if errors else None,
        "inside_interval": round(fmean(inside), 3) if inside else None,
    }
