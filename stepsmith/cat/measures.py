"""Coverage, its spread over runs, and how far the judge agrees with the true labels."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from stepsmith.cat.handoff import handoff_record
from stepsmith.cat.results import COUNTS, Candidate, Method, Run, covered_by
from stepsmith.cat.study import Study
from stepsmith.files import FORMAT
from stepsmith.llm import Usage


def estimate(values: Sequence[float]) -> dict[str, Any]:
    """The mean share, with Student's 95% interval if there are several runs."""
    mean = statistics.fmean(values)
    if len(values) < 2:
        return {"mean": mean, "interval": None}
    from scipy.special import stdtrit

    half = float(stdtrit(len(values) - 1, 0.975)) * statistics.stdev(values) / len(values) ** 0.5
    return {"mean": mean, "interval": [max(0.0, mean - half), min(1.0, mean + half)]}


def coverage(study: Study, suite: Sequence[Candidate]) -> float:
    """By the judge's labels."""
    return len(covered_by(suite)) / len(study.config.taxonomy)


def true_coverage(study: Study, suite: Sequence[Candidate]) -> float | None:
    if study.truth is None:
        return None
    names = {name for candidate in suite for name in study.truth[candidate.input]}
    return len(names) / len(study.config.taxonomy)


def agreement(study: Study) -> dict[str, Any] | None:
    """Over the distinct inputs that were judged. None where the judge is the truth itself."""
    if study.truth is None or study.config.truth == study.config.judge:
        return None
    judged = {each.input: each.categories for run in study.runs for each in run.pool}
    pairs = [(labels, study.truth[text]) for text, labels in judged.items()]
    right = sum(len(labels & true) for labels, true in pairs)

    def share(part: int, whole: int) -> float | None:
        return part / whole if whole else None

    return {
        "inputs": len(pairs),
        "exact": share(sum(labels == true for labels, true in pairs), len(pairs)),
        "precision": share(right, sum(len(labels) for labels, _ in pairs)),
        "recall": share(right, sum(len(true) for _, true in pairs)),
    }


def by_method(study: Study) -> dict[Method, list[Run]]:
    groups: dict[Method, list[Run]] = {}
    for run in study.runs:
        groups.setdefault(run.method, []).append(run)
    return groups


def summary(study: Study) -> dict[str, Any]:
    config, best = study.config, study.best
    handoff = handoff_record(study)
    usages = {spec: asdict(usage) for spec, usage in study.usage.items()}
    return {
        "format": FORMAT,
        "generator": config.generator,
        "judge": config.judge,
        "truth": config.truth or None,
        **{key: handoff[key] for key in ("labels", "budget", "taxonomy", "uncovered", "tests")},
        "coverage": coverage(study, best.suite),
        "true_coverage": true_coverage(study, best.suite),
        "agreement": agreement(study),
        "methods": [_method(study, runs) for runs in by_method(study).values()],
        "runs": [_run(study, run) for run in study.runs],
        "usage": {name: sum(each[name] for each in usages.values()) for name in asdict(Usage())},
        "usage_by_model": usages,
    }


def _method(study: Study, runs: Sequence[Run]) -> dict[str, Any]:
    true = [share for run in runs if (share := true_coverage(study, run.suite)) is not None]
    return {
        "method": str(runs[0].method),
        "runs": len(runs),
        "coverage": estimate([coverage(study, run.suite) for run in runs]),
        "true_coverage": estimate(true) if true else None,
        "found": statistics.fmean(coverage(study, run.pool) for run in runs),
        "calls": statistics.fmean(run.calls for run in runs),
        "counts": {name: sum(run.counts[name] for run in runs) for name in COUNTS},
    }


def _run(study: Study, run: Run) -> dict[str, Any]:
    return {
        "method": str(run.method),
        "seed": run.seed,
        "handed_over": run is study.best,
        "tests": len(run.suite),
        "coverage": coverage(study, run.suite),
        "true_coverage": true_coverage(study, run.suite),
        "found": coverage(study, run.pool),
        "optimal": run.optimal,
        "rounds": len(run.history) - 1,
        "coverage_by_round": [coverage(study, suite) for suite in run.history],
        "stopped": run.stopped,
        "calls": run.calls,
        "counts": dict(run.counts),
    }
