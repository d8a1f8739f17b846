import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from stepsmith import KnowledgeBase
from stepsmith.generation.planning.outline import outline_of
from stepsmith.generation.reuse.ranking.forest import Forest
from stepsmith.records import Pair


def test_a_forest_predicts_what_scikit_learn_does():
    rows = np.random.default_rng(0).normal(size=(400, 5)).astype(np.float32)
    target = rows[:, 0] * rows[:, 1]
    regressor = HistGradientBoostingRegressor(max_iter=10).fit(rows, target)
    classifier = HistGradientBoostingClassifier(max_iter=10).fit(rows, target > 0)
    assert Forest.of([regressor] * 2).predict(rows) == pytest.approx(regressor.predict(rows))
    assert Forest.of([classifier]).predict(rows) == pytest.approx(
        classifier.decision_function(rows)
    )


def test_markers_that_share_a_body_do_not_show_it_to_each_other():
    twins = [Pair(step=text, code="go()", test="t", position=1) for text in ("Go", "Move")]
    first, second = outline_of(twins, twins, reference=True).tasks
    assert (first.known.code, second.known.code) == ("", "go()")


def test_the_ranker_is_fitted_once_learns_from_context_and_survives_damage(project):
    """The same words mean one thing after the pump and another after the valve."""
    parts = ["pump", "valve", "fan", "lamp"]
    pairs = [
        {"step": step, "code": code, "file": f"test_{n}.py", "test": f"test_{n}", "position": place}
        for n in range(80)
        for place, (step, code) in enumerate(
            [
                (f"Pick the {parts[n % 4]}", f"rig.pick_{parts[n % 4]}()"),
                ("Start it", f"rig.start_{parts[n % 4]}()"),
                ("Wait a while", f"rig.wait({n})"),
            ]
        )
    ]
    project.write("pairs.jsonl", "\n".join(map(json.dumps, pairs)))
    project.build("pairs.jsonl")
    procedure = ["Pick the fan", "Start it", "Wait a while"]
    steps = project.generate(procedure)
    assert "Fitting the ranker" in project.outcome.err
    assert project.outcome.json["calibrated"]
    assert steps[1]["code"] == "rig.start_fan()"
    assert steps[1]["confidence"] > 0.8 > 0.2 > steps[2]["confidence"]
    assert project.generate(procedure) == steps
    assert "Fitting the ranker" not in project.outcome.err
    (stored,) = Path(".stepsmith").rglob("rankers/*.npz")
    stored.write_bytes(stored.read_bytes()[:100])
    assert project.generate(procedure) == steps

    lesson = {"step": "Park it", "code": "rig.park()", "origin": "learned"}
    project.write("lesson.jsonl", json.dumps(lesson))
    KnowledgeBase.open().add(["lesson.jsonl"])
    assert project.generate(["Park it"])[0]["code"] == "rig.park()"
    assert "Fitting the ranker" not in project.outcome.err
