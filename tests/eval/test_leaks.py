"""No held-out code reaches a prompt, or anything that is fitted."""

from dataclasses import replace

import pytest

from stepsmith.eval import cells
from stepsmith.eval.cells import Bench, Cell, requests_of
from stepsmith.generation.recipes.stepwise.prompts import STEP_HEADING
from stepsmith.kb import KnowledgeBase
from stepsmith.settings import Settings
from tests.eval.suite import tags


def cell_of(kb, recipe="paper", **fields):
    # So large a k puts all that can be retrieved into every prompt.
    settings = Settings(kb=kb.path, recipe=recipe, model="batch:job", k=200, prompt_tokens=50_000)
    return Cell(settings=settings, **fields)


def secrets(pairs):
    return tags(" ".join(pair.code for pair in pairs))


def prompts(cell, bench):
    return ["".join(m.content for m in request.messages) for request in requests_of(cell, bench)]


@pytest.mark.parametrize(
    "fields",
    [
        {"split": "file"},
        {"split": "file", "recipe": "full", "context": "generated"},
        {"split": "file", "size": 30, "selection": "kmeans"},
        *({"split": "random", "seed": seed} for seed in range(3)),
        *({"split": "random", "seed": seed, "recipe": "full"} for seed in range(3)),
        {"split": "random", "recipe": "full", "context": "generated"},
    ],
    ids=str,
)
def test_prompts_and_training_pairs(kb, fields):
    cell, bench = cell_of(kb, **fields), Bench()
    held_out = secrets(bench.split(cell).held_out)
    shown = tags(" ".join(prompts(cell, bench)))
    # The ranker, the confidence, the index and the checks are all made from these.
    training = tags(repr(bench.drafter(cell).kb.pairs))
    assert held_out and shown
    assert not held_out & (shown | training)


def test_reference_context_shows_earlier_code_alone(kb):
    cell, bench = cell_of(kb, "full"), Bench()
    held_out = bench.split(cell).held_out
    seen_earlier = False
    for question in bench.questions(cell):
        for place, pair in question.scored.items():
            tasks = [replace(t, wanted=n == place) for n, t in enumerate(question.outline.tasks)]
            outline = replace(question.outline, tasks=tuple(tasks))
            earlier = [p for p in question.scored.values() if p.position < pair.position]
            for request in cells.first_requests(bench.drafter(cell), [outline]):
                text = request.messages[-1].content
                assert f"{STEP_HEADING} {pair.step}" in text
                assert tags(text) & secrets(held_out) <= secrets(earlier)
                seen_earlier |= bool(tags(text) & secrets(earlier))
    assert seen_earlier


def test_chunks_leave_out_held_out_files_even_inside_the_framework(kb):
    kb.add([], framework=["suite"])
    cell, bench = cell_of(kb, source="chunks"), Bench()
    shown = " ".join(prompts(cell, bench))
    assert "def calibrate(self):" in shown
    assert STEP_HEADING not in shown
    assert tags(shown) and not tags(shown) & secrets(bench.split(cell).held_out)


def test_the_embedder_is_tuned_on_training_pairs_alone(kb, monkeypatch):
    given = []
    monkeypatch.setattr(cells, "tune", lambda base, pairs, folder, **_: given.extend(pairs))
    cell, bench = cell_of(KnowledgeBase.open(kb.path), tuned=True), Bench()
    bench.embedder(cell)
    assert given and not secrets(given) & secrets(bench.split(cell).held_out)


def test_scoring_against_its_own_drafts_is_flagged(cli, kb):
    assert "kb learn" not in cli("eval", "--recipe", "nearest").err
    assert cli("kb", "learn", "suite").code == 0
    assert "came from `kb learn`" in cli("eval", "--recipe", "nearest").err
