"""Code that would pass for the wrong reason."""

import pytest

SUITE = """
def test_fetch(api):
    with step('Fetch "amy"'):
        answer = api.get("amy")
    with step("Verify that the status is 200"):
        assert answer.status == 200
    with step('Delete "amy"'):
        api.delete("amy")


def test_supplies(psu, backup):
    with step("Measure the backup"):
        v = backup.measure()
    with step("Verify that the backup gives 9 V"):
        assert v == 9
    with step("Measure the voltage"):
        v = psu.measure()
    with step("Verify that the voltage is 5 V"):
        assert v == 5


def test_batch(api):
    size = 3
    with step("Queue 3 jobs"):
        api.queue(size)
    with step("Verify that every job is listed"):
        assert len(api.jobs()) == size


def test_session(api):
    with api.session() as session:
        with step("Sign the form"):
            session.sign()
        with step("Verify that nothing is pending"):
            assert not session.pending()


def test_copies(api):
    with step("Open the primary"):
        primary = api.connect(1)
    with step("Open the replica"):
        replica = api.connect(2)
    with step("Verify that the replica is empty"):
        assert replica.count() == 0
    with step("Note the count"):
        before = primary.count()
    with step("Insert a row"):
        primary.insert()
    with step("Verify that the count grew"):
        assert primary.count() > before
"""
STEP_FUNCTIONS = """
from behave import given, then

@given("a log of {words}")
def _(context, words):
    context.log = words.split()

@then("the log lacks {word}")
def _(context, word):
    assert word not in context.log

@then("the log holds {count:d} words")
def _(context, count):
    assert len(context.log) == count

@then("the lamp is {state}")
def _(context, state):
    assert bool(context.log) == (state == "on")
"""


@pytest.fixture
def suite(project):
    project.write("test_known.py", SUITE)
    project.build()
    return project


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        (['Fetch "x"', 'Delete "bo"', "Verify that the status is 404"], "may be out of date"),
        (["Measure the voltage", "Verify that the backup gives 0 V"], '"Measure the voltage" here'),
        (["Queue 5 jobs", "Verify that every job is listed"], "the known test's value"),
        (["Sign the form", "Verify that nothing is pending"], "inside one such block"),
        (["Open the primary", "Verify that the replica is empty"], "`primary` is a guess"),
    ],
)
def test_a_verification_of_the_wrong_thing_is_unresolved(suite, steps, problem):
    last = suite.generate(steps)[-1]
    assert last["status"] == "unresolved"
    assert problem in " ".join(last["problems"])


@pytest.mark.parametrize(
    "steps",
    [
        ['Delete "bo"', 'Fetch "bo"', "Verify that the status is 404"],
        ["Open the primary", "Note the count", "Insert a row", "Verify that the count grew"],
    ],
)
def test_a_fresh_reading_and_a_baseline_are_fine(suite, steps):
    suite.generate(steps)
    assert suite.outcome.code == 0


def test_a_parameter_does_not_share_its_name_with_a_steps_variable(suite):
    steps = ["Measure the voltage", "Verify that the voltage is ${v} V"]
    suite.write("v.yaml", f"id: V\nparameters: [{{v: 5}}]\nsteps: {steps}")
    result = suite.cli("generate", "v.yaml", "--model", "none", "--json").json
    assert result["procedures"][0]["steps"][1]["code"] == "assert v == int(v_value)"


@pytest.mark.parametrize(
    ("then", "outcome"),
    [
        ("the log lacks 12", "failed"),
        ("the log lacks errors", "passed"),
        ("the log holds 2 words", "passed"),
        ("the lamp is on", "passed"),
        ("the lamp is off", "failed"),
        ("the lamp is enabled", "unresolved"),
        ("the lamp is not on", "unresolved"),
    ],
)
def test_a_step_functions_slots_are_filled_as_behave_fills_them(project, then, outcome):
    project.write("steps/log.py", STEP_FUNCTIONS)
    project.build()
    project.write("a.feature", f"Feature: F\nScenario: S\nGiven a log of start 12\nThen {then}\n")
    result = project.cli("generate", "a.feature", "--model", "none", "--run", "--json").json
    assert result["procedures"][0]["run"] == outcome
