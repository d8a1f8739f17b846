"""Suites that mark no steps, and the program under test."""

import json
from pathlib import Path

import pytest

from stepsmith import KnowledgeBase


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "tests/test_oven.py": "def test_heats(oven):\n    oven.heat()\n    assert oven.hot\n",
        "tests/test_door.py": "def test_opens(oven):\n    assert oven.open()\n",
        "src/oven.py": "class Oven: ...\n",
        "plugins/fan.py": "class Fan: ...\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def test_a_suite_without_markers_is_known_by_its_whole_tests(cli):
    built = cli("kb", "build", "tests")
    assert built.out == "Built .stepsmith: 0 pairs and 2 whole tests from 2 files.\n"
    for command in (["search", "heat"], ["sync", "--check"], ["export"], ["add", "tests"]):
        assert cli("kb", *command).code == 0, command
    assert json.loads(cli("kb", "stats", "--json").out)["pairs"] == 0

    assert cli("kb", "remove", "tests/test_door.py").code == 0
    known = KnowledgeBase.open()
    assert known.test_paths == (Path("tests").resolve(),)
    assert known.test_files() == [Path("tests/test_oven.py").resolve()]


def test_the_program_is_remembered_and_can_be_added_and_removed(cli):
    assert cli("kb", "build", "tests", "--program", "src").code == 0
    assert cli("kb", "add", "--program", "plugins").code == 0
    assert KnowledgeBase.open().program == (Path("src").resolve(), Path("plugins").resolve())
    assert json.loads(Path(".stepsmith/kb.json").read_text())["program"] == ["../src", "../plugins"]
    assert cli("kb", "remove", "src").code == 0
    assert KnowledgeBase.open().program == (Path("plugins").resolve(),)
