from pathlib import Path

import pytest

from stepsmith.kb.curation.holdout import is_scored
from stepsmith.records import Pair
from tests.eval.suite import (
    NAMES,
    answer,
    is_held_out,
    prompts_in,
    read_lines,
    write_lines,
    write_suite,
)

NEAREST = ("eval", "--recipe", "nearest", "--json")


def saved(outcome):
    return read_lines(Path(outcome.json["run"]))[1:]


def test_scores_the_innermost_steps_of_a_fifth_of_the_files(cli, kb):
    files = [f"test_{name}.py" for name in NAMES if is_held_out(f"test_{name}.py")]
    outcome = cli(*NEAREST)
    assert {line["file"] for line in saved(outcome)} == set(files)
    # Of a file's eight innermost steps, one has the same code everywhere.
    assert (outcome.json["n"], outcome.json["ast"]) == (8 * len(files), 1 / 8)
    assert outcome.json["best_of_k"]["lcs"] >= outcome.json["lcs"] > 0.5
    assert cli(*NEAREST, "--max-lines", 1).json["n"] == 7 * len(files)


def test_comments_and_wrapped_calls_do_not_count_as_lines():
    wrapped = "# Why.\n" * 20 + "rig.open(\n" + "    1,\n" * 20 + ")"
    assert is_scored(Pair(step="Open", code=wrapped), 1)
    assert is_scored(Pair(step="Open", code="rig.open()\n" * 20))
    assert not is_scored(Pair(step="Open", code="rig.open()\n" * 21))
    assert not is_scored(Pair(step="Open", code="# To do."))


def test_a_saved_run_scores_the_same_without_the_knowledge_base(cli, kb):
    result = cli("eval", "--model", "none", "--json", "--out", "run.jsonl").json
    kb.path.rename("gone")
    assert cli("score", "run.jsonl", "--json").json | {"run": "run.jsonl"} == result
    assert result["settings"]["recipe"] == "full"
    assert sum(result["statuses"].values()) == result["n"]
    assert "AST match" in cli("score", "run.jsonl", "--against", "run.jsonl").out


def test_a_sample_rests_on_the_seed_alone(cli, kb):
    def sample(*flags):
        outcome = cli("eval", "--model", "none", "--json", *flags)
        return {(line["file"], line["step"]) for line in saved(outcome)}

    five = sample("--recipe", "nearest", "--limit", 5)
    assert len(five) == 5
    assert five == sample("--limit", 5, "--context", "generated")
    assert five < sample("--recipe", "nearest", "--limit", 8)
    assert five != sample("--recipe", "nearest", "--limit", 5, "--seed", 1)


def test_pairs_without_files_are_split_at_random(cli, tmp_path):
    pairs = [{"step": f"Set the speed to {n}", "code": f"speed({n})"} for n in range(160)]
    cli("kb", "build", write_lines(tmp_path / "pairs.jsonl", pairs))
    outcome = cli(*NEAREST)
    assert "split at random" in outcome.err
    assert outcome.json["settings"]["split"] == "random"
    assert (outcome.json["n"], outcome.json["training_pairs"], outcome.json["ast"]) == (100, 60, 0)


def test_a_batch_is_counted_then_asked_then_resumed(cli, kb, tmp_path):
    command = ("eval", "--recipe", "paper", "--model", "batch:job", "--json")
    cost = cli(*command, "--dry-run").json
    assert not (tmp_path / "job").exists()
    assert cli(*command).code == 3
    assert len(prompts_in(tmp_path / "job")) == cost["calls"] > 0
    answer(tmp_path / "job", "rig.pressure(0)")
    outcome = cli(*command)
    assert {line["prediction"] for line in saved(outcome)} == {"rig.pressure(0)"}
    assert cli(*command).json["usage"]["calls"] == 0


def test_generated_context_drafts_only_what_is_needed(cli, kb):
    flags = ("--context", "generated", "--limit", 1, "--model", "batch:job", "--json", "--dry-run")
    assert cli("eval", "--recipe", "paper", *flags).json["calls"] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--split", "time"), "Use file or random"),
        (("--context", "none"), "Use reference or generated"),
        (("--retrieval", "grep"), "Use dense, bm25 or hybrid"),
        (("--recipe", "paper", "--model", "none"), "needs a model"),
        (("--out", "suite/rig.py"), "is not a saved run"),
    ],
)
def test_bad_flags(cli, kb, flags, message):
    outcome = cli(*NEAREST, *flags)
    assert outcome.code == 2
    assert message in outcome.err


def test_empty_splits(cli, tmp_path):
    kept = [name for name in NAMES if not is_held_out(f"test_{name}.py")]
    cli("kb", "build", write_suite(tmp_path / "suite", kept[:2]))
    assert "of 2 test file(s), none is in the fifth" in cli(*NEAREST).err
    one = write_lines(tmp_path / "one.jsonl", [{"step": "Stop", "code": "stop()"}])
    cli("kb", "build", one, "--force")
    outcome = cli(*NEAREST)
    assert outcome.code == 2
    assert "leaves none to learn from" in outcome.err
