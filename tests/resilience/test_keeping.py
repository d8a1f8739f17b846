"""What only the knowledge base holds outlives a sync and a rebuild."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.resilience.bench import CODE, committable, edit, git, steps, write_test

PAIRS = Path(".stepsmith/pairs.jsonl")
REBUILD = ("kb", "build", "tests", "--framework", "benchkit.py", "--force")
REREADING = [("kb", "sync"), ("kb", "add", "tests"), ("kb", "learn", "tests"), REBUILD]


def codes(cli, step):
    pairs = map(json.loads, cli("kb", "export").out.splitlines())
    return [pair["code"] for pair in pairs if pair["step"] == step]


def test_a_rebuild_keeps_imported_and_learned_pairs_whose_files_are_gone(bench, cli):
    Path("pad.csv").write_text("step,code\nImport it,it()\n")
    write_test("elsewhere/test_it.py", "Learn it")
    assert cli("kb", "add", "pad.csv").code == cli("kb", "learn", "elsewhere").code == 0
    Path("pad.csv").unlink()
    Path("elsewhere/test_it.py").unlink()
    before = committable()
    assert "Kept 2" in cli(*REBUILD).err
    assert steps(cli) == sorted([*CODE, "Import it", "Learn it"]) and committable() == before


def test_a_rebuild_sets_damaged_lines_aside_and_keeps_the_rest(bench, cli):
    Path("pad.csv").write_text("step,code\nImport it,it()\n")
    cli("kb", "add", "pad.csv")
    PAIRS.write_text(PAIRS.read_text() + '{"step": "Half a li\n')
    assert cli(*REBUILD).code == 0 and "Import it" in steps(cli)
    assert "Half a li" in Path(".stepsmith/cache/damaged-pairs.jsonl").read_text()


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("command", REREADING)
def test_a_line_edited_by_hand_stands_in_place_of_the_mined_one(bench, cli, command, is_old):
    if is_old:  # The first release wrote no checks.
        PAIRS.write_text(re.sub(r', "check": "\w+"', "", PAIRS.read_text()))
        os.utime("tests/test_fill.py", (0, 0))
    edit(PAIRS, "pump(5)", "pump(litres=5)")
    edit(PAIRS, "Drain the tank", "Drain the tank" if is_old else "Empty the vessel")
    for _ in range(2):
        assert cli(*command).code == 0
        assert [code[-14:] for code in codes(cli, "Pump 5 litres")] == ["pump(litres=5)"]
        assert len(steps(cli)) == len(CODE) and (is_old or "Empty the vessel" in steps(cli))
    assert cli("kb", "sync", "--check").code == 0


@pytest.mark.parametrize("edited", [PAIRS, "tests/test_fill.py"])
def test_a_clone_tells_an_edit_of_an_old_line_from_a_changed_test(bench, cli, edited):
    git("init", "--template=", "-b", "main")
    git("add", ".")
    git("commit", "--allow-empty", "-m", "Start")
    PAIRS.write_text(re.sub(r', "check": "\w+"', "", PAIRS.read_text()))
    edit(edited, "pump(5)", "pump(litres=5)")
    git("commit", "-am", "Edit")
    os.utime(PAIRS, (0, 0))
    assert cli("kb", "sync").code == 0
    assert [code[-14:] for code in codes(cli, "Pump 5 litres")] == ["pump(litres=5)"]


def test_an_edit_stays_beside_a_step_that_changed_too(bench, cli):
    edit(PAIRS, "pump(5)", "pump(litres=5)")
    edit("tests/test_fill.py", "pump(5)", "pump(5.0)")
    assert "Both are kept" in cli("kb", "sync").err
    assert len(codes(cli, "Pump 5 litres")) == 2


def test_reformatting_the_lines_is_no_edit(bench, cli):
    lines = map(json.loads, PAIRS.read_text().splitlines())
    PAIRS.write_text("\n".join(json.dumps(x, sort_keys=True, separators=(",", ":")) for x in lines))
    edit("tests/test_fill.py", "pump(5)", "pump(5.0)")
    cli("kb", "sync")
    assert [code[-9:] for code in codes(cli, "Pump 5 litres")] == ["pump(5.0)"]


def test_an_export_names_no_absolute_path_and_reads_back_from_another_folder(bench, cli):
    exported = cli("kb", "export").out
    assert str(Path.cwd()) not in exported + cli("kb", "search", "Pump", "--json").out
    Path("saved").mkdir()
    Path("saved/all.jsonl").write_text(exported)
    assert cli("kb", "build", "saved/all.jsonl", "--kb", "second").code == 0
    assert cli("kb", "export", "--kb", "second").out == exported
