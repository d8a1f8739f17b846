import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith.errors import InputError
from stepsmith.kb import KnowledgeBase, store
from stepsmith.records import Need, NeedKind, Pair, Shape


def write_test(path, *steps):
    body = "".join(
        f'    with allure.step("{step}"):\n        rig.do({number}, os.sep)\n'
        for number, step in enumerate(steps)
    )
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"import os\nimport allure\n\ndef test_it(rig):\n{body}")


def stored(folder=".stepsmith"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def steps(folder=".stepsmith"):
    return [pair.step for pair in KnowledgeBase.open(folder).pairs]


ALL = ["Start the pump", "Stop the pump", "Open the valve"]


@pytest.fixture
def kb():
    write_test("my tésts/test_pump.py", *ALL[:2])
    write_test("my tésts/valves/test_valve.py", ALL[2])
    return KnowledgeBase.build(["my tésts"])


def test_search(kb, cli):
    found = cli("kb", "search", "Open the valve", "-k", 2, "--json").json
    assert [(match["step"], match["code"], match["score"]) for match in found[:1]] == [
        ("Open the valve", "rig.do(0, os.sep)", 1.0)
    ]
    assert len(found) == 2
    assert cli("kb", "search", "Bake a cake", "--threshold", 0.9, "--json").json == []
    assert "# valves/test_valve.py::test_it" in cli("kb", "search", "valve", "-k", 1).out
    np.testing.assert_array_equal(kb.vectors, kb.embedder.embed(ALL))


@pytest.mark.parametrize(
    "again", ["my tésts", "my tésts/valves", "my tésts/valves/../valves/test_valve.py"]
)
def test_adding_again_changes_nothing(kb, cli, again):
    before = stored()
    report = cli("kb", "add", again, "--json").json
    assert (report["added"], report["removed"], report["pairs"]) == (0, 0, 3)
    assert stored() == before


def test_a_changed_file_replaces_its_pairs_and_a_broken_one_keeps_them(kb, cli):
    write_test("my tésts/test_pump.py", "Start the pump", "Drain the pump")
    Path("my tésts/valves/test_valve.py").write_text("def broken(:\n")
    result = cli("kb", "add", "my tésts")
    assert result.out.startswith("Added 1 pair and removed 1 pair;")
    assert "test_valve.py: line 1" in result.err
    assert steps() == ["Start the pump", "Drain the pump", "Open the valve"]


def test_a_wider_folder_takes_over_the_roots_under_it(kb):
    narrow = KnowledgeBase.build(["my tésts/valves/test_valve.py"], "narrow")
    narrow.add(["my tésts"])
    assert stored("narrow") == stored()


def test_a_lone_file_higher_up_leaves_known_roots_alone(kb):
    write_test("test_lone.py", "Wait a while")
    kb.add(["test_lone.py"])
    before = stored()
    kb.add(["my tésts", "test_lone.py"])
    assert stored() == before


def test_remove(kb, cli):
    Path("more.csv").write_text("step,code\nWait,wait()\n")
    kb.add(["more.csv"])
    shutil.rmtree("my tésts/valves")
    assert cli("kb", "remove", "my tésts/valves", "my tésts/valve").code == 2
    assert cli("kb", "remove", "--step", "Stop").code == 2
    assert len(steps()) == 4
    result = cli("kb", "remove", "my tésts/valves", "more.csv", "--step", "stop the  pump")
    assert result.out == "Removed 3 pairs; .stepsmith holds 1 pair.\n"
    assert [shape.file for shape in KnowledgeBase.open().shapes] == ["test_pump.py"]
    kb.remove(["my tésts"])
    assert (kb.roots, kb.search("pump")) == ((), [])


def test_a_pair_file_added_again_corrects_its_pairs_and_loses_none(cli):
    Path("new.csv").write_text("step,code\nWait,wait()\nRest,rest()\n")
    cli("kb", "build", "new.csv")
    assert cli("kb", "add", "new.csv").out.startswith("No pair changed")
    Path("new.csv").write_text("step,code\nWait,wait(2)\n")
    assert "kept 1 earlier" in cli("kb", "add", "new.csv").err
    assert [pair.code for pair in KnowledgeBase.open().pairs] == ["rest()", "wait(2)"]


def test_an_export_imports_without_loss(kb, cli):
    Path("all.jsonl").write_text(cli("kb", "export").out)
    assert Need("import", "os", "import os") in kb.pairs[0].needs
    KnowledgeBase.build(["all.jsonl"], "copy")
    assert KnowledgeBase.open("copy").pairs == kb.pairs
    assert kb.add(["all.jsonl"]).added == 0


def test_a_moved_repository_works_without_cache_or_shapes(kb, tmp_path):
    Path("moved").mkdir()
    for name in ("my tésts", ".stepsmith"):
        shutil.move(name, Path("moved", name))
    shutil.rmtree("moved/.stepsmith/cache")
    Path("moved/.stepsmith/shapes.jsonl").unlink()
    moved = KnowledgeBase.open("moved/.stepsmith")
    assert moved.roots == (tmp_path.resolve() / "moved" / "my tésts",)
    assert (moved.fingerprint, moved.shapes) == (kb.fingerprint, ())
    assert moved.search("valve")[0].pair.root == str(moved.roots[0])


def test_subset_and_save_as(kb):
    part = kb.subset(kb.pairs[2:])
    assert [(match.pair.step, match.index) for match in part.search("pump")] == [(ALL[2], 0)]
    assert [shape.file for shape in part.shapes] == ["valves/test_valve.py"]
    assert part.fingerprint != kb.fingerprint
    with pytest.raises(InputError, match="subset"):
        part.remove(steps=[ALL[2]])
    saved = part.save_as("deep/down/small")
    assert (saved.pairs, saved.shapes, saved.roots) == (part.pairs, part.shapes, kb.roots)
    assert steps() == ALL


def test_framework_pairs_and_markers(kb, cli):
    Path("rig.py").write_text('def drain_tank():\n    """Drain the water tank."""\n')
    assert cli("kb", "build", "--framework", "rig.py", "--kb", "alone").code == 0
    assert [pair.origin for pair in KnowledgeBase.open("alone").pairs] == ["framework"]
    cli("kb", "add", "--framework", "rig.py", "--marker", "phase")
    assert steps() == ALL
    Path("my tésts/test_x.py").write_text('def test_x():\n    with phase("Go on"):\n        go()\n')
    cli("kb", "add", "my tésts", "--framework-pairs")
    assert [pair.origin for pair in KnowledgeBase.open().pairs] == ["mined"] * 4 + ["framework"]
    assert "Go on" in steps()


def test_force_keeps_what_is_not_ours(kb, cli):
    others = [kb.path / "notes.txt", kb.cache / "replies"]
    for path in others:
        path.write_text("paid for")
    assert "--force" in cli("kb", "build", "my tésts/valves").err
    assert cli("kb", "build", "my tésts/valves", "--force").code == 0
    assert steps() == ALL[2:]
    assert [path.read_text() for path in others] == ["paid for"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build"], "nothing to read"),
        (["build", "gone"], "gone does not exist"),
        (["build", "plain.py"], "found no tests"),
        (["build", "one.csv", "--program", "gone"], "gone does not exist"),
        (["build", "--program", "plain.py"], "nothing to read"),
        (["build", "notes.txt"], "neither Python nor a pair file"),
        (["build", "one.csv", "--embedder", "./gone"], "does not exist"),
        (["build", "one.csv", "--kb", "notes.txt"], "is a file"),
        (["search", "pump"], "no knowledge base"),
        (["add", "one.csv"], "no knowledge base"),
    ],
)
def test_bad_input_changes_nothing(cli, arguments, message):
    Path("plain.py").write_text("x = 1\n")
    Path("notes.txt").write_text("hello")
    Path("one.csv").write_text("step,code\nWait,wait()\n")
    result = cli("kb", *arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert not Path(".stepsmith").exists()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("pairs.jsonl", '"Stop the pump"', '"Stop', "pairs.jsonl, line 2, is damaged"),
        ("pairs.jsonl", '"step": "Open', '"stop": "Open', '"step" is missing'),
        ("pairs.jsonl", '"position": 1', '"position": "b"', '"position" must be a whole'),
        ("pairs.jsonl", '{"step": "Stop', '=======\n{"step": "Stop', "git conflict"),
        ("kb.json", '"format": 1', '"format": 2', "Upgrade Stepsmith"),
        ("kb.json", '"format": 1', '"format"', "kb.json, line 2"),
        ("kb.json", '"markers": []', '"markers": 3', "wrong type"),
    ],
)
def test_damage_is_named(kb, cli, name, old, new, message):
    (kb.path / name).write_bytes((kb.path / name).read_bytes().replace(old.encode(), new.encode()))
    result = cli("kb", "search", "pump")
    assert result.code == 2
    assert message in result.err


def test_switching_the_embedder_keeps_every_pair(kb, cli):
    path = kb.path / "kb.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"embedder": "../lost-model"}))
    pairs = stored()["pairs.jsonl"]
    refused = cli("kb", "search", "pump", "--embedder", "all-MiniLM-L6-v2")
    assert "stepsmith kb embedder all-MiniLM-L6-v2" in refused.err
    assert cli("kb", "embedder", "all-MiniLM-L6-v2").code == 0
    assert cli("kb", "embedder", "./no-such-folder").code == 2
    assert cli("kb", "search", "pump", "--embedder", "all-MiniLM-L6-v2").code == 0
    assert stored()["pairs.jsonl"] == pairs


def test_hand_edits_survive_a_change(kb):
    line = b'{"step": "By hand",   "code": "x()", "note": "keep me"}'
    path = kb.path / "pairs.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n" + line)
    kb.remove(steps=["Stop the pump"])
    assert line in path.read_bytes().splitlines()


def test_writers_at_once_lose_nothing(kb):
    writers = []
    for name in "abc":
        Path(f"{name}.csv").write_text(f"step,code\n{name},{name}()\n")
        command = [sys.executable, "-m", "stepsmith", "kb", "add", f"{name}.csv"]
        writers.append(subprocess.Popen(command))
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert steps() == ["a", "b", "c", *ALL]


def test_git_merges_the_pairs_of_two_branches(kb):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        subprocess.run(["git", *identity, "-c", "commit.gpgsign=false", *arguments], check=True)

    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "start")
    for name in "ab":
        git("switch", "-c", name, "main")
        Path(f"{name}.csv").write_text(f"step,code\n{name},{name}()\n")
        kb.add([f"{name}.csv"])
        git("commit", "-am", name)
    git("merge", "a", "--no-edit")
    assert sorted(steps()) == sorted(["a", "b", *ALL])


TEXT = st.text(st.characters(codec="utf-8"), max_size=6)
TEXTS = st.lists(TEXT, max_size=2).map(tuple)
NEED = st.builds(Need, st.sampled_from(get_args(NeedKind)), st.sampled_from("ab"), TEXT, TEXT)
NEEDS = st.lists(NEED, max_size=6).map(tuple)


@given(
    pair=st.builds(Pair, step=TEXT, code=TEXT, innermost=st.booleans(), slots=TEXTS, needs=NEEDS),
    shape=st.builds(Shape, title=TEXT, preamble=TEXTS, needs=NEEDS),
)
def test_any_record_reads_back(pair, shape):
    folder = Path("kb").resolve()
    pair = replace(pair, root=str(folder.parent))
    contents = store.Contents(folder, store.Manifest(embedder="any"))
    contents.add([pair], [shape])
    store.write(contents, folder)
    kb = KnowledgeBase.open(folder)
    assert (kb.pairs, kb.shapes) == ((pair,), (shape,))
