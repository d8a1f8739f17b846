"""The tables of strengthen.py. Every interval is a 95% bootstrap over modules."""

import json
from collections import Counter

import numpy as np

from stepsmith.strengthen.history import read_history
from stepsmith.strengthen.prediction import Predictor, label

SCORES = ("coverage", "mutation_score")


def spread(groups, statistic=np.mean, digits=1):
    """`groups` has an array of rows for each module."""
    groups = [np.array(group, dtype=float, ndmin=1) for group in groups if np.size(group)]
    if not groups:
        return "no data"
    draws = np.random.default_rng(0).integers(len(groups), size=(2000, len(groups)))
    with np.errstate(all="ignore"):
        values = [statistic(np.concatenate([groups[i] for i in draw])) for draw in draws]
        middle = statistic(np.concatenate(groups))
    if not np.isfinite(middle):
        return "undefined"
    low, high = np.quantile([v for v in values if np.isfinite(v)], (0.025, 0.975))
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |")


def enhancer_calls(found):
    return [result["calls"].get("enhancer", 0) for result in found]


def saving(found, other_calls):
    pairs = [[pair] for pair in zip(enhancer_calls(found), other_calls, strict=True)]
    return spread(pairs, lambda rows: 100 * (1 - rows[:, 0].sum() / rows[:, 1].sum()), 0)


def print_tables(modules, arms, model):
    results = {arm: [json.loads(m.result(arm).read_text()) for m in modules] for arm in arms}
    ours = {arm: found for arm, found in results.items() if "calls" in found[0]}
    row("Arm", "Modules", "Coverage", "Mutation score", "Tests", "Calls")
    for arm, found in results.items():
        if arm in ours:
            calls = sum(result["calls"].get("generator", 0) for result in found)
            row(f"{arm}: one prompt", len(found), *means(found, "generator"), "", calls)
        calls = sum((Counter(result.get("calls")) for result in found), Counter())
        tests = sum(len(result["kept"]) for result in found)
        row(arm, len(found), *means(found, "final"), tests, dict(calls))
    print()
    row("Paired", "Coverage", "Mutation score", "Enhancer calls saved, %")
    for arm, found in ours.items():
        row(f"{arm} less one prompt", *differences(found, found, "generator"), "")
        always = ours.get("always" + "+pin" * arm.endswith("+pin"))
        if always and always is not found:
            saved = saving(found, enhancer_calls(always))
            row(f"{arm} less always", *differences(found, always, "final"), saved)
    print()
    row("Module: coverage / mutation score", *arms)
    for module, *found in zip(modules, *results.values(), strict=True):
        finals = (result["stages"]["final"] for result in found)
        row(
            module.code_file, *("{coverage:.0f} / {mutation_score:.0f}".format(**f) for f in finals)
        )
    for arm, found in ours.items():
        print(f"{arm}: {dict(sum((Counter(result['verdicts']) for result in found), Counter()))}")
    print_predictor([read_history(module.history, model).tests for module in modules])


def means(found, stage):
    return [spread([result["stages"][stage][name] for result in found]) for name in SCORES]


def differences(found, others, stage):
    pairs = list(zip(found, others, strict=True))
    return [
        spread([a["stages"]["final"][name] - b["stages"][stage][name] for a, b in pairs])
        for name in SCORES
    ]


def print_predictor(rows):
    """`rows` has each module's tests. A module's predictor is fitted on those of the others."""
    labels = Counter(label(t.coverage, t.mutation_score) for tests in rows for t in tests)
    pairs, inside, widths, right, constant = [], [], [], [], []
    commonest = max(labels, key=labels.get, default="")
    for tests in rows:
        predictor = Predictor([test for others in rows if others is not tests for test in others])
        both = [
            (predictor.forecast({}, t.features["paths"], t.features["reach"]), t) for t in tests
        ]
        pairs.append([(f.coverage, t.coverage) for f, t in both])
        inside.append([f.interval[0] <= t.coverage <= f.interval[1] for f, t in both if f.interval])
        widths.append([f.interval[1] - f.interval[0] for f, _ in both if f.interval])
        right.append([f.label == label(t.coverage, t.mutation_score) for f, t in both])
        constant.append([commonest == label(t.coverage, t.mutation_score) for t in tests])
    print(f"\nTrue labels: {dict(labels)}")
    print(f"Correlation of predicted and measured coverage: {spread(pairs, correlation, 2)}")
    print(f"Mean error: {spread(pairs, lambda p: abs(p[:, 0] - p[:, 1]).mean())}")
    print(f"Inside the 90% interval: {spread(inside, digits=2)}; its width: {spread(widths)}")
    print(
        f"Label right: {spread(right, digits=2)}; always {commonest}: {spread(constant, digits=2)}"
    )


def correlation(pairs):
    return np.corrcoef(pairs.T)[0, 1]
