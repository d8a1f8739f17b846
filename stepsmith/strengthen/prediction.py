"""A test's coverage and label, foretold before it runs."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from stepsmith import pycode
from stepsmith.pycode import last_name
from stepsmith.strengthen.assertions import assertions_in, expects_exception
from stepsmith.strengthen.candidates import Candidate
from stepsmith.strengthen.goals import Goal
from stepsmith.strengthen.history import TestRow
from stepsmith.strengthen.slices import Slice
from stepsmith.strengthen.uncertainty import Uncertainty

LEVEL = 0.9
FEWEST_TESTS = 60
FEWEST_MODULES = 3

_FOLDS = 5


def label(coverage: float, mutation_score: float) -> str:
    if coverage > 60 and mutation_score > 30:
        return "HIGH"
    return "MEDIUM" if coverage > 30 and mutation_score > 15 else "LOW"


@dataclass(frozen=True, kw_only=True)
class Forecast:
    coverage: float
    interval: tuple[float, float] | None
    """None until there is a history to calibrate it on."""
    label: str


def features_of(
    test: Candidate, piece: Slice, odds: Mapping[Goal, float], doubt: Uncertainty
) -> dict[str, float]:
    calls = [node for node in ast.walk(test.node) if isinstance(node, ast.Call)]
    checks = list(assertions_in(test.node))
    own = [call for call in calls if last_name(call) == piece.entry.called_as]
    asserted = [node.test for node in checks if isinstance(node, ast.Assert)]
    expected = [node.comparators[0] for node in asserted if isinstance(node, ast.Compare)]
    return {
        "paths": 100 * fmean(odds.values()),
        "undecided": fmean(0 < chance < 1 for chance in odds.values()),
        "uncertainty": doubt.value,
        "entropy": doubt.entropy,
        "gap": doubt.gap,
        "complexity": piece.complexity,
        "goals": len(odds),
        "indirect": piece.entry is not piece.routine,
        "method": piece.entry.owner is not None,
        "calls": len(own),
        "other_calls": len(calls) - len(own),
        "misfit": any(not _fits(call, piece) for call in own),
        "undefined": len(pycode.names(test.text).free),
        "assertions": len(checks),
        "raises": any(map(expects_exception, checks)),
        "expected_length": sum(len(ast.unparse(value)) for value in expected),
    }


def _fits(call: ast.Call, piece: Slice) -> bool:
    signature, names = piece.entry.node.args, piece.entry.parameters
    positional = len(names) - len(signature.kwonlyargs)
    named = {keyword.arg for keyword in call.keywords}
    required = set(names[len(call.args) : positional - len(signature.defaults)])
    allowed = set(names[len(call.args) :]) - {arg.arg for arg in signature.posonlyargs}
    room = signature.vararg or len(call.args) <= positional
    return bool(room and required <= named and (signature.kwarg or named <= allowed))


class Predictor:
    """Corrects the estimate from paths with a forest. Its interval is conformal, by module."""

    def __init__(self, rows: Sequence[TestRow]) -> None:
        self.rows = len(rows)
        self.is_fitted = (
            len(rows) >= FEWEST_TESTS and len({row.module for row in rows}) >= FEWEST_MODULES
        )
        if self.is_fitted:
            self._fit(rows)

    def predict(self, tests: Sequence[Mapping[str, float]]) -> list[Forecast]:
        if not (self.is_fitted and tests):
            # Half of what a test runs is a rough guess at what it kills, if the model is right.
            return [
                Forecast(
                    coverage=test["paths"],
                    interval=None,
                    label=label(test["paths"], test["paths"] * (1 - test["uncertainty"]) / 2),
                )
                for test in tests
            ]
        table = self._table(tests)
        middles, spreads = self._estimate(self._coverage, table)
        return [
            Forecast(
                coverage=middle,
                interval=(max(0, middle - self._width * s), min(100, middle + self._width * s)),
                label=str(name),
            )
            for middle, s, name in zip(
                middles.tolist(), spreads.tolist(), self._label.predict(table), strict=True
            )
        ]

    def _fit(self, rows: Sequence[TestRow]) -> None:
        import numpy as np
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
        from sklearn.model_selection import GroupKFold

        self._names = ["paths", *sorted(set(rows[-1].features) - {"paths"})]
        table = self._table([row.features for row in rows])
        truth = np.array([row.coverage for row in rows])
        modules = [row.module for row in rows]
        settings = {"n_estimators": 60, "min_samples_leaf": 8, "random_state": 0}

        def fitted(chosen: Any) -> Any:
            forest = RandomForestRegressor(max_features=0.33, **settings)
            return forest.fit(table[chosen], truth[chosen] - table[chosen, 0])

        # Errors on modules that the forest has not seen, as the next one will be.
        errors = []
        for seen, unseen in GroupKFold(min(_FOLDS, len(set(modules)))).split(table, groups=modules):
            middles, spreads = self._estimate(fitted(seen), table[unseen])
            errors += (abs(truth[unseen] - middles) / spreads).tolist()
        self._width = sorted(errors)[min(len(errors), math.ceil(LEVEL * (len(errors) + 1))) - 1]
        self._coverage = fitted(slice(None))
        labels = [label(row.coverage, row.mutation_score) for row in rows]
        self._label = RandomForestClassifier(**settings).fit(table, labels)

    def _table(self, tests: Sequence[Mapping[str, float]]) -> Any:
        import numpy as np

        return np.array([[test.get(name, 0) for name in self._names] for test in tests], float)

    @staticmethod
    def _estimate(forest: Any, table: Any) -> tuple[Any, Any]:
        """The estimate, and a scale for its error: larger where the trees disagree."""
        import numpy as np

        votes = np.array([tree.predict(table) for tree in forest.estimators_])
        return (table[:, 0] + votes.mean(axis=0)).clip(0, 100), votes.std(axis=0) + 5
