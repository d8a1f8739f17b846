"""New tests are written in each style of suite, and found again when the procedure changes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

KILN = """
class Kiln:
    heat = 20

    def light(self):
        self.heat = 900

    def damp(self, to):
        self.heat = to

    def vent(self):
        self.heat = 20
"""
LOG_LINES = """
import logging
from kiln import Kiln

log = logging.getLogger()

def test_old():
    log.info("STEP 1: Light the kiln")
    kiln = Kiln()
    kiln.light()
    log.info("STEP 2: Verify that the heat is 900")
    assert kiln.heat == 900
    log.info("STEP 3: Vent the kiln")
    kiln.vent()
"""
SUBTESTS = """
import unittest
from kiln import Kiln

class OldTest(unittest.TestCase):
    def test_old(self):
        with self.subTest("Light the kiln"):
            kiln = Kiln()
            kiln.light()
        with self.subTest(msg="Verify that the heat is 900"):
            self.assertEqual(kiln.heat, 900)
        with self.subTest("Vent the kiln"):
            kiln.vent()
"""
PYATS = """
from pyats import aetest
from kiln import Kiln

class Old(aetest.Testcase):
    @aetest.test
    def fires(self, steps):
        with steps.start("Light the kiln"):
            kiln = Kiln()
            kiln.light()
        with steps.start("Verify that the heat is 900") as step:
            if kiln.heat != 900:
                step.failed("cold")
        with steps.start("Vent the kiln"):
            kiln.vent()
"""
TABLE = """
from kiln import Kiln

def Row(*cells, expectation=""): ...

class TestOld:
    def step(self, number): ...

    def steps_old(self):
        return [
            Row(1, "Light the kiln"),
            Row(2, "Read the heat", expectation="The heat is 900"),
            Row(3, "Vent the kiln"),
        ]

    def test_old(self):
        self.step(1)
        kiln = Kiln()
        kiln.light()
        self.step(2)
        heat = kiln.heat
        assert heat == 900
        self.step(3)
        kiln.vent()
"""
DOCSTRING = '''
from kiln import Kiln

def test_old():
    """
    :title: It heats
    :steps:
        1. Light the kiln
    :expectedresults:
        1. The heat is 900
    """
    kiln = Kiln()
    kiln.light()
    assert kiln.heat == 900
'''
NEW = Path("tests/test_new.py")


@pytest.fixture
def suite(cli, tmp_path, monkeypatch):
    """Builds a knowledge base from one test file, and returns what generates from some steps."""
    monkeypatch.chdir(tmp_path)

    def build(source):
        Path("tests").mkdir(exist_ok=True)
        Path("kiln.py").write_text(KILN)
        Path("tests/test_old.py").write_text(source)
        assert cli("kb", "build", "tests", "--framework", "kiln.py").code == 0
        return generate

    def generate(*steps, out=NEW):
        lines = (f"{number}. {step}\n" for number, step in enumerate(steps, 1))
        Path(f"{out.stem}.md").write_text(f"# K-1: Firing\n\n{''.join(lines)}")
        return cli("generate", f"{out.stem}.md", "--model", "none", "--out", str(out))

    return build


def passes():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(NEW)]
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("source", "marker"),
    [
        (LOG_LINES, 'log.info("STEP {}: {}")'),
        (SUBTESTS, 'with self.subTest("{1}"):'),
        (PYATS, 'with steps.start("{1}") as step:'),
    ],
    ids=["log lines", "subtests", "pyats"],
)
def test_a_test_is_written_with_the_suite_s_marker_and_revised(cli, suite, source, marker):
    generate = suite(source)
    assert generate("Light the kiln", "Vent the kiln").code == 0
    NEW.write_text(NEW.read_text().replace("kiln.vent()", "kiln.vent()  # Slowly."))

    steps = ["Light the kiln", "Verify that the heat is 900", "Vent the kiln"]
    assert generate(*steps).code == 0
    text = NEW.read_text()
    places = [text.index(marker.format(number, step)) for number, step in enumerate(steps, 1)]
    assert places == sorted(places)
    assert "# Slowly." in text
    assert cli("check", str(NEW)).code == 0
    assert "@aetest.test\n" in text if source is PYATS else passes()


def test_a_table_gets_the_expected_result_in_its_own_cell(cli, suite):
    generate = suite(TABLE)
    assert generate("Light the kiln", "Read the heat\n   Expected: The heat is 900").code == 0
    assert 'Row(2, "Read the heat.", expectation="The heat is 900")' in NEW.read_text()
    assert passes()
    assert generate("Light the kiln", "Read the heat\n   Expected: The heat is 800").code == 0
    assert 'Row(2, "Read the heat.", expectation="The heat is 800")' in NEW.read_text()
    assert cli("check", str(NEW)).code == 0
    assert not passes()


def test_a_plain_step_inherits_no_assertion_from_a_table_s_row(suite):
    suite(TABLE)("Light the kiln", "Read the heat")
    assert not any(line.strip().startswith("assert") for line in NEW.read_text().splitlines())


def test_the_docstring_lists_the_steps_and_follows_them(suite):
    generate = suite(DOCSTRING)
    generate("Light the kiln\n   Expected: It is hot", "Vent the kiln")
    NEW.write_text(NEW.read_text().replace("    :steps:", "    :importance: high\n    :steps:"))
    generate("Light the kiln\n   Expected: It is hot")
    docstring = NEW.read_text().split('"""')[1]
    assert [line.strip() for line in docstring.split("\n") if line.strip()] == [
        ":title: K-1: Firing",
        ":steps:",
        "1. Light the kiln",
        ":expectedresults:",
        "1. It is hot",
        ":importance: high",
    ]


def test_an_action_and_its_result_are_learned_apart_and_corrected_apart(cli, suite):
    generate = suite(LOG_LINES)

    def teach(out, code):
        generate("Light the kiln", "Open the damper to 5\n   Expected: It is cold", out=out)
        head = out.read_text().partition('Expected: It is cold")\n')
        out.write_text(f"{head[0]}{head[1]}    {code}\n    assert kiln.heat < 30\n")
        assert cli("kb", "learn", str(out)).code == 0
        pairs = map(json.loads, cli("kb", "export").out.splitlines())
        return {(p["step"], p["code"]) for p in pairs if p["origin"] == "learned"}

    learned = teach(Path("tests/test_first.py"), "kiln.damp(5)")
    assert ("Open the damper to 5", "kiln.damp(5)") in learned
    assert ("Verify that it is cold", "assert kiln.heat < 30") in learned
    assert generate("Light the kiln", "Open the damper to 7").code == 0
    assert "kiln.damp(7)" in NEW.read_text()

    learned = teach(Path("tests/test_second.py"), "kiln.damp(to=5)")
    assert {code for step, code in learned if "damper" in step} == {"kiln.damp(to=5)"}


def test_an_unmarked_suite_lends_no_action(cli, suite):
    generate = suite("def test_a(kiln):\n    kiln.vent()\n    # not None\n    assert kiln.heat\n")
    assert "1 whole test" in cli("kb", "stats").out
    assert generate("Check that the heat is 20").code == 1
    assert "vent" not in NEW.read_text()


def test_the_build_names_a_marker_that_it_does_not_know(cli, suite):
    suite(LOG_LINES.replace('log.info("STEP ', 'log.phase("'))
    assert "--marker log.phase" in cli("kb", "add", "tests").err
    assert "--marker" not in cli("kb", "add", "tests", "--marker", "log.phase").err
