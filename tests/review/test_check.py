import csv
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from stepsmith.generation.job import generate
from stepsmith.review.checking import check_tests

OPEN, PUMP, READ = 'Open the valve "a"', "Pump 7 litres", "Read the gauge"

BY_HAND = """
from benchkit import *

LIMIT = 4


def test_by_hand(bench):
    for name in ("a", "b"):
        with step(f"Open the valve {name}"):
            if name == "b":
                break
            bench.open(name)
    with open(__file__) as stream:
        with step("Read the gauge"):
            reading = bench.gauge() + len(stream.read())
    with step("Verify that the reading is above 4"):
        assert reading > LIMIT and Mode.FAST
"""


def messages(path, kb=None):
    tests = check_tests([path], kb).tests
    return [f"{f.line}: {f.message}" for test in tests for f in (*test.findings, *test.doubts)]


def test_a_suite_in_any_style_passes(styled):
    report = check_tests([styled.kb.path.parent / "tests"], styled.kb)
    assert report.passed
    assert [len(test.steps) for test in report.tests] == [8, 7, 6]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", None),
        ("bench.open(name)", "bench.open(nam)", "9: `nam` is not defined"),
        ("bench.gauge()", "bench.gage()", "14: Bench has no `gage`"),
        ("Mode.FAST", "Mode.QUICK", "16: Mode has no `QUICK`"),
        ("LIMIT = 4", "LIMIT = 5", '16: the step says "4"'),
        ("assert reading", "reading", "16: the step verifies something"),
        ("assert reading > LIMIT and Mode.FAST", "print(reading)  # stepsmith-ignore", None),
        ('in ("a", "b")', "in names", None),
        ("    for name", "    bench.warm_up()\n    for name", "8: Bench has no `warm_up`"),
        ("(bench):", "(bench)", "7: the file is not valid Python"),
    ],
)
def test_the_static_checks_see_what_a_file_itself_provides(project, old, new, expected):
    source = BY_HAND.replace(old, new)
    project.path.write_text(source + 'names = ["a"]\n')
    found = messages(project.path, project.kb)
    assert [message[: len(expected or "")] for message in found] == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("steps", "fields", "expected"),
    [
        ([OPEN, PUMP, READ], {}, []),
        ([OPEN, "Pump 8 litres", READ], {}, ['the procedure now says "Pump 8 litres"']),
        ([OPEN, PUMP, READ, READ], {}, ["is new in the procedure"]),
        ([OPEN, READ], {}, ["is no longer a step"]),
        ([READ, OPEN, PUMP], {}, ["stands elsewhere"]),
        ([OPEN, PUMP], {"cleanup": [READ]}, ["is now a clean-up step"]),
        ([OPEN, PUMP, READ], {"preconditions": ["It is cold"]}, ["is new", "preconditions"]),
        ([OPEN, PUMP, READ], {"id": "TC-2"}, ['no longer has the case "TC-1"']),
    ],
)
def test_drift(project, steps, fields, expected):
    project.generate(OPEN, PUMP, READ)
    project.describe(*steps, **fields)
    found = messages(project.path)
    assert len(found) == len(expected)
    assert all(part in message for part, message in zip(expected, found, strict=True))


def test_an_emptied_step_does_not_pass(styled):
    styled.generate(OPEN, PUMP, READ)
    styled.edit("bench.pump(7)", "pass" if "with step" in styled.text else "")
    assert styled.problems() == [("unresolved", "2")]


def test_the_command_writes_junit_and_a_trace(project, cli):
    hostile = "=cmd|'x' <b>\x07"
    project.generate(OPEN, hostile, requirements=["REQ-1", "REQ-2"])
    done = cli("check", project.folder, "--json", "--junit", "out.xml", "--trace", "trace.csv")
    assert (done.code, done.json["passed"]) == (1, False)
    assert "no knowledge base" in done.err
    (failure,) = ElementTree.parse("out.xml").iter("failure")
    assert failure.get("type") == "unresolved" and "<b>" in failure.text
    rows = list(csv.DictReader(Path("trace.csv").read_text("utf-8-sig").splitlines()))
    assert [(r["requirement"], r["case"], r["step"], r["test"], r["status"]) for r in rows] == [
        (requirement, "TC-1", step, "test_tc_1", status)
        for requirement in ("REQ-1", "REQ-2")
        for step, status in (("1", "ok"), ("2", "unresolved"))
    ]
    assert "Open the valve" in project.text.split("\n")[int(rows[0]["line"]) - 1]
    assert rows[1]["text"].startswith("'=cmd")


def test_the_command_refuses_bad_input(project, cli):
    project.generate(OPEN)
    assert cli("check", project.path).code == 0
    for arguments in (["absent.py"], [project.document], [project.path, "--junit", project.path]):
        assert cli("check", *arguments).code == 2
    assert cli("check", project.path, "--kb", "absent").code == 2


def test_a_doubt_is_shown_and_does_not_fail_the_command(project, cli):
    project.generate(OPEN, PUMP)
    project.edit("bench.pump(7)", "bench.pump(8)")
    done = cli("check", project.path)
    assert done.code == 0 and 'doubt: step 2: the step says "7"' in done.out
    (test,) = cli("check", project.path, "--json").json["tests"]
    assert (test["findings"], test["steps"][1]["status"]) == ([], "doubt")


def test_a_step_that_set_up_meets_needs_no_code(styled):
    styled.generate(OPEN, PUMP, READ)
    styled.edit("bench.pump(7)", "pass  # Met by: bench")
    assert styled.problems() == []


def test_a_return_between_steps_is_found(project):
    project.generate(OPEN, PUMP)
    project.edit('    with step("Pump', '    return\n    with step("Pump')
    assert [kind for kind, _ in project.problems()] == ["code"]


def test_a_case_with_no_test_is_found_wherever_the_other_tests_are(own, cli):
    own.generate("Pump 7 litres")
    other = {"id": "TC-2", "title": "More", "steps": [{"action": "Read the gauge"}]}
    own.describe("Pump 7 litres", others=[other | {"requirements": ["R-9"]}])
    outcome = cli("check", own.path, "--trace", "trace.csv")
    assert outcome.code == 1
    assert 'the case "TC-2" of tests/case.json has no test' in outcome.out
    assert "Checked 1 test in 1 file: 1 problem." in outcome.out
    assert "R-9,TC-2,1,,," in Path("trace.csv").read_text()

    places = {"TC-1": own.path, "TC-2": "elsewhere/test_more.py"}
    generate(own.document, kb=own.kb, model="none", places=places)
    assert cli("check", own.path).code == 0


def test_an_edit_after_learning_is_found_with_a_ledger_that_has_no_fingerprint_of_it(own, cli):
    own.generate("Pump 7 litres")
    own.edit("pump(7)", "pump(litres=7)")
    assert cli("kb", "learn", own.path).code == 0
    own.path.write_text(re.sub(r"\+\w{4}:", "+:", own.text))
    assert cli("check", own.path).code == 0
    own.edit("pump(litres=7)", "pump(litres=7)\nbench.drain()")
    assert "unlearned: step 1" in cli("check", own.path).out
