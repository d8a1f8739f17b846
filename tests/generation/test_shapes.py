"""The file takes the shape of the team's own tests, whatever their runner."""

import json
import subprocess
import sys
from pathlib import Path

RIG = """
    import contextlib
    STATE = {}
    def step(text): return contextlib.nullcontext()
    Given = When = Then = Finally = step
    def TestScenario(function): return function
    def Name(name): return lambda function: function
    def put(volts): STATE["volts"] = volts
    def get(): return STATE["volts"]
"""
STEPS = ["Set 9 volts", "Verify that the meter shows 9 volts"]
BLOCKS = """
        with step("Set 5 volts"):
            put(5)
        with step("Verify that the meter shows 5 volts"):
            assert get() == 5
"""


def suite(project, text, name="test_old.py"):
    project.write("rig.py", RIG)
    project.write("conftest.py", "")
    project.write(name, text)
    project.build()


def test_identity_is_never_inherited_and_resources_follow_their_use(project):
    suite(
        project,
        """
    import pytest
    from rig import STATE, get, put, step
    pytestmark = [pytest.mark.bench, pytest.mark.skipif(True, reason="old")]

    @pytest.mark.xfail
    @pytest.mark.case(704433)
    @pytest.mark.requirement("REQ-1")
    @pytest.mark.parametrize("unused", [1, 2])
    @pytest.mark.require_disk("cache", 1)
    @pytest.mark.require_disk("core", 2)
    def test_old(unused):
        pytest.skip("not today")"""
        + BLOCKS
        + """
        with step("Take the cache disk"):
            STATE["cache"] = 1
        with step("Take the core disk"):
            STATE["core"] = 1
    """,
    )
    project.generate([*STEPS, "Take the cache disk"])
    for word in ("skip", "xfail", "704433", "REQ-1", "unused", '"core"'):
        assert word not in project.source
    assert '@pytest.mark.require_disk("cache", 1)' in project.source
    assert "pytestmark = [pytest.mark.bench]" in project.source
    assert "1 passed" in project.pytest().stdout


def test_call_markers_with_module_set_up_preamble_footer_and_data(project):
    project.write("old/topology.json", '{"scale": 1}')
    suite(
        project,
        """
    import json, os
    import pytest
    from rig import get, put, step
    HERE = os.path.dirname(__file__)

    def setup_module():
        global topology
        topology = json.load(open(os.path.join(HERE, "topology.json")))

    def test_old(request):
        name = request.node.name
        if not topology:
            pytest.skip("no rig")
        step("Set 5 volts")
        put(5 * topology["scale"])
        step("Verify that the meter shows 5 volts")
        assert get() == 5, name
    """,
        "old/test_old.py",
    )
    project.generate(STEPS, out="new/test_new.py")
    assert 'pytest.fail("no rig")' in project.source
    assert '    step("Set 9 volts")\n    put(9 * topology["scale"])' in project.source
    assert "topology.json" in project.test["notes"][0]
    project.write("new/topology.json", '{"scale": 1}')
    assert "1 passed" in project.pytest("new").stdout


def test_a_unittest_class_keeps_its_set_up(project):
    suite(
        project,
        """
    import unittest
    import rig

    class TestOld(unittest.TestCase):
        def setUp(self):
            super(TestOld, self).setUp()
            self.rig = rig

        def test_old(self):
            # Set 5 volts
            self.rig.put(5)

            # Verify that the meter shows 5 volts
            self.assertEqual(self.rig.get(), 5)
    """,
    )
    project.generate(STEPS)
    assert "# Step 1: Set 9 volts" in project.source
    run = subprocess.run([sys.executable, "-m", "unittest", "test_new"], capture_output=True)
    assert (run.returncode, b"Ran 1 test" in run.stderr) == (0, True)


def test_numbered_markers_get_a_table_of_their_own(project):
    suite(
        project,
        """
    from rig import get, put

    class TestOld:
        def step(self, number):
            assert number <= len(self.steps_new())

        def steps_old(self):
            return [(1, "Set 5 volts"), (2, "Verify that the meter shows 5 volts")]

        def test_old(self):
            self.step(1)
            put(5)
            self.step(2)
            assert get() == 5
    """,
    )
    project.generate(["Set 1 volts", *STEPS])
    assert '(2, "Set 9 volts")' in project.source
    assert "5 volts" not in project.source
    assert "1 passed" in project.pytest().stdout


def test_given_when_then_with_a_decorated_scenario(project):
    suite(
        project,
        """
    from rig import *

    @TestScenario
    @Name("the old one")
    def old(self):
        with When("Set 5 volts"):
            put(5)
        with Then("Verify that the meter shows 5 volts"):
            assert get() == 5
    """,
        "scenarios.py",
    )
    project.generate(STEPS)
    assert '@TestScenario\n@Name("New")\ndef test_new(self):' in project.source
    assert 'with When("Set 9 volts")' in project.source
    assert 'with Then("Verify' in project.source
    call = [sys.executable, "-c", "import test_new; test_new.test_new(None)"]
    assert subprocess.run(call).returncode == 0


def test_relative_imports_are_resolved_from_the_output_path(project):
    project.write("suite/__init__.py", "")
    project.write("suite/power/__init__.py", "")
    project.write("suite/power/tools.py", "from rig import get, put")
    test = "\n    from rig import step\n    from .tools import get, put\n    def test_old():"
    suite(project, test + BLOCKS, "suite/power/test_old.py")
    project.generate(STEPS, out="suite/power/test_new.py")
    assert "from .tools import get, put" in project.source
    project.generate(STEPS, out="elsewhere/test_new.py")
    assert "1 passed" in project.pytest("elsewhere").stdout


def test_helpers_of_one_name_are_told_apart(project):
    template = """
    from rig import STATE, step
    def prepare(): STATE["{0}"] = True
    def test_old():
        with step("Prepare the {0}"):
            prepare()
        with step("Verify the {0}"):
            assert STATE["{0}"]
    """
    project.write("test_valve.py", template.format("valve"))
    suite(project, template.format("pump"))
    project.generate(
        ["Prepare the pump", "Prepare the valve", "Verify the pump", "Verify the valve"]
    )
    assert "1 passed" in project.pytest().stdout


def test_a_step_keeps_the_loop_and_the_constants_that_it_needs(project):
    suite(
        project,
        """
    from rig import get, put, step
    BASE = 2
    LEVELS = [BASE, BASE * 2]
    UNUSED = 1
    def test_old():
        for level in LEVELS:
            with step("Try every level"):
                put(level)
                assert get() == level
    """,
    )
    (step,) = project.generate(["Try every level"])
    assert step["code"].startswith("for level in LEVELS:")
    assert "UNUSED" not in project.source
    assert "1 passed" in project.pytest().stdout


def test_a_snapshot_between_steps_is_not_moved(project):
    suite(
        project,
        """
    from rig import get, put, step
    def test_old():
        with step("Set 5 volts"):
            put(5)
        before = get()
        with step("Verify that nothing changed"):
            assert get() == before
    """,
    )
    assert project.generate(["Verify that nothing changed"])[0]["status"] == "unresolved"


def test_like_chooses_the_donor(project):
    head = "\n    from rig import get, put, step\n    def test_{}():\n        print('{}')"
    project.write(
        "test_other.py",
        head.format("other", "OTHER") + "\n        with step('Idle'):\n            get()",
    )
    suite(project, head.format("old", "OLD") + BLOCKS)
    project.generate(STEPS)
    assert (project.test["like"], "OLD" in project.source) == ("test_old.py::test_old", False)
    project.generate(STEPS, "--like", "test_other.py")
    assert "OTHER" in project.source
    assert "OLD" not in project.source


def test_imported_pairs_take_their_unexplained_names_as_fixtures(project):
    pairs = [
        {"step": "Set 5 volts", "code": "bench.put(5)"},
        {"step": "Verify that the meter shows 5 volts", "code": "assert bench.get() == 5"},
    ]
    project.write("pairs.json", json.dumps(pairs))
    project.write("rig.py", RIG)
    project.write("conftest.py", "import pytest, rig\n@pytest.fixture\ndef bench(): return rig")
    project.build("pairs.json")
    assert [step["status"] for step in project.generate(STEPS)] == ["adapted", "adapted"]
    assert "1 passed" in project.pytest().stdout


def test_a_framework_alone_is_enough_to_start(project):
    project.write(
        "kit/__init__.py",
        'def reset():\n    """Reset the bench."""\n',
    )
    project.build("--framework", "kit")
    assert project.generate(["Reset the bench"])[0]["code"] == "reset()"
    assert "1 passed" in project.pytest().stdout


def test_behave_steps_become_a_plain_test(project):
    project.write("rig.py", RIG)
    project.write(
        "steps/power.py",
        """
        from behave import then, when
        from rig import get, put

        @when("I set {volts:d} volts")
        def set_volts(context, volts):
            put(volts)
            context.last = volts

        @then("the meter agrees")
        def agrees(context):
            assert get() == context.last
        """,
    )
    project.build()
    project.generate(["I set 9 volts", "the meter agrees"])
    assert "put(9)" in project.source
    assert "1 passed" in project.pytest().stdout
    assert "behave" not in Path("test_new.py").read_text()
