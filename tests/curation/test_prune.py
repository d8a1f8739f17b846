import json

import pytest

from stepsmith.kb import KnowledgeBase
from stepsmith.kb.curation.selection import METHODS, select
from stepsmith.records import Pair
from tests.eval.suite import write_lines


def exported(cli, folder):
    lines = map(json.loads, cli("kb", "export", "--kb", folder).out.splitlines())
    return [(line["step"], line["code"]) for line in lines]


@pytest.mark.parametrize("method", METHODS)
def test_keeps_exactly_so_many_distinct_pairs(cli, kb, method):
    before = exported(cli, kb.path)
    # More than there are distinct steps, since several steps stand in every file.
    size = len({step for step, _ in before}) + 9
    for out in ("a", "b"):
        said = cli("kb", "prune", "--size", size, "--method", method, "--out", out, "--json").json
        assert (said["pairs"], said["removed"]) == (size, len(before) - size)
    kept = exported(cli, "a")
    assert len(set(kept)) == len(kept) == size
    assert set(kept) <= set(before)
    assert kept == exported(cli, "b")
    assert exported(cli, kb.path) == before


def test_the_seed_changes_a_random_choice(kb):
    assert select(kb, 10, "random", 0) != select(kb, 10, "random", 1)


@pytest.mark.parametrize("method", ["kmeans", "cover", "dedupe"])
def test_one_pair_of_each_topic_survives(kb, method):
    topics = {"valve": "Open valve", "log": "Archive the log file", "user": "Create user account"}
    pairs = [
        Pair(step=f"{step} {number}", code=f"{topic}({number})")
        for topic, step in topics.items()
        for number in range(9 if topic == "valve" else 3)
    ]
    kept = select(kb.subset(pairs), 3, method)
    assert [pair.code.partition("(")[0] for pair in kept] == list(topics)


def test_cover_keeps_the_usual_code_of_a_step(kb):
    codes = ["os.system('kill -9 1')", *(f"cache{n}.stop(flush=True)" for n in range(3))]
    pairs = [Pair(step="Stop the cache", code=code) for code in codes]
    (kept,) = select(kb.subset(pairs), 1, "cover")
    assert kept.code.startswith("cache")


def test_near_duplicates_are_alike_in_both_step_and_code(cli, tmp_path):
    pairs = [
        ("Stop the cache.", "cache.stop(no_data_flush=True)"),
        ("stop the cache", "cache.stop(no_data_flush=True)  # at once"),
        ("Stop the cache.", "casadm.stop_all_caches()"),
        ("Simulate a dirty shutdown", "cache.stop(no_data_flush=True)"),
    ]
    records = [{"step": step, "code": code} for step, code in pairs]
    cli("kb", "build", write_lines(tmp_path / "pairs.jsonl", records))
    assert cli("kb", "prune", "--method", "dedupe", "--out", "small", "--json").json["pairs"] == 3
    assert set(pairs[2:]) < set(exported(cli, "small"))


def test_repeats_fill_a_size_above_the_distinct_pairs(cli, kb):
    outcome = cli("kb", "prune", "--size", len(kb), "--out", "all")
    assert "are distinct" in outcome.err
    assert len(KnowledgeBase.open("all")) == len(kb)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--size", 5000, "--out", "small"), "Give a size from 1 to 108"),
        (("--size", 0, "--out", "small"), "Give a size from 1 to 108"),
        (("--out", "small"), "needs --size"),
        (("--size", 5, "--method", "best", "--out", "small"), "no method 'best'"),
        (("--size", 5, "--out", ".stepsmith", "--force"), "the knowledge base itself"),
    ],
)
def test_bad_flags_change_nothing(cli, kb, tmp_path, flags, message):
    outcome = cli("kb", "prune", *flags)
    assert outcome.code == 2
    assert message in outcome.err
    assert not (tmp_path / "small").exists()
    assert len(KnowledgeBase.open(kb.path)) == len(kb)
