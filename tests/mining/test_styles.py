"""Suites that mark steps in other ways than with a step function, or do not mark them."""

import textwrap

import pytest

from stepsmith.codebase.dependencies import Dependencies
from stepsmith.codebase.scope import Scope
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.mining import steps_of
from stepsmith.kb.mining.halves import halves
from stepsmith.kb.symbols import SourceTree
from stepsmith.records import Need, Pair


def told(result):
    return [(pair.step, pair.code) for pair in result.pairs]


def test_pyats_steps_nest_and_their_tests_are_known_by_a_decorator(mined):
    result = mined("""
        from pyats import aetest

        class Connect(aetest.CommonSetup): ...

        class Links(aetest.Testcase):
            @aetest.test
            def up(self, steps, router):
                # One port is enough
                with steps.start("Raise the link", continue_=True) as link_step:
                    with link_step.start("Check the light") as step:
                        if not router.light:
                            step.failed("dark")
                    thread.start("Not a step")

            @aetest.test
            def down(self, router):
                router.drop()
    """)
    assert [(pair.step, pair.innermost) for pair in result.pairs] == [
        ("Raise the link", False),
        ("Check the light", True),
    ]
    (shape,) = result.shapes
    assert (result.tests, shape.class_body) == (2, ())
    assert shape.scaffolding == ("class Connect(aetest.CommonSetup): ...",)


def test_a_subtest_is_a_step_only_where_it_has_a_message(mined):
    result = mined("""
        class TestKiln:
            def test_fires(self):
                with self.subTest("Light the kiln"):
                    self.light()
                with self.subTest(msg="Let it cool", hours=2):
                    for cone in CONES:
                        with self.subTest(name="cone six", cone=cone), self.subTest(cone):
                            self.cool()
    """)
    assert [(pair.step, pair.innermost) for pair in result.pairs] == [
        ("Light the kiln", True),
        ("Let it cool", True),
    ]


def test_a_subtest_takes_no_steps_from_markers_or_from_comments_that_tell_the_test(mined):
    result = mined("""
        def test_told(self):
            # Light the kiln
            light()
            # Fire each pot
            for pot in POTS:
                with self.subTest(f"pot {pot}"):
                    fire(pot)
    """)
    assert [pair.step for pair in result.pairs] == ["Light the kiln", "Fire each pot"]


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ('log.info("Step 1: Light it")', "Light it"),
        ('self.log.debug("STEP-1 - Light it")', "Light it"),
        ('print("=== Step 1.2. Light it ===")', "Light it"),
        ('LOGGER.info("[Step 1a] Light it")', "Light it"),
        ('logging.info("Step 1: Heat to %d", degrees)', "Heat to {degrees}"),
        ('log.info(f"Step 1: -5 is {cold}")', "-5 is {cold}"),
        ('log.info("Step 3 & 4: Light it")', "Light it"),
        ('log.info("Stepping down 1")', None),
        ('log.info("Done with step 1")', None),
        ('page.type("Step 1: Light it")', None),
    ],
)
def test_which_log_lines_are_steps(line, text):
    steps = steps_of(f"def test_a():\n    {line}\n    light()\n")
    assert [step.text for step in steps] == ([text] if text else [])


@pytest.mark.parametrize("markers", [(), ("log.info",)])
def test_other_log_lines_and_reports_on_a_step_are_not_steps(mined, markers):
    source = """
        def test_a(kiln):
            log.info("Step 1: Light the kiln")
            kiln.light()
            log.info("Step 1: The kiln was lit")
            kiln.tidy()
            log.info("Step 2: It is warm")
            log.info("Step 3: Verify that it is hot")
            heat = kiln.heat()
            log.info(f"Read {heat}")
            assert heat > 900
            log.info("Step 4: All is well")
            log.info("Finished")
    """
    assert told(mined(source, markers=markers)) == [
        ("Light the kiln", "kiln.light()"),
        (
            "Verify that it is hot",
            'heat = kiln.heat()\nlog.info(f"Read {heat}")\nassert heat > 900',
        ),
    ]


def test_a_log_line_does_not_divide_a_marked_step(mined):
    source = """
        def test_a():
            with step("Fire"):
                log.info("Step 1: Light")
                light()
    """
    assert [(pair.step, pair.innermost) for pair in mined(source).pairs] == [("Fire", True)]


@pytest.mark.parametrize(
    "row",
    [
        'Row(1, "Read the heat", "It is 900")',
        'Row(1, description="Read the heat", expectation="It is 900")',
        '(1, "Read the heat.", "It is 900")',
    ],
)
def test_a_step_table_keeps_the_expected_result(row):
    source = f"STEPS = [{row}]\ndef test_a(self):\n    self.step(1)\n    assert heat() == 900\n"
    assert [step.text for step in steps_of(source)] == ["Read the heat. Expected: It is 900"]


def test_a_docstring_with_steps_is_the_english_of_its_whole_test(mined):
    result = mined('''
        def test_a(kiln):
            """
            :title: A kiln heats
            :steps:
                1. Light the
                   kiln
                2. Read the heat
            :expectedresults:
                1. It burns
                2. It is 900
            :customerscenario: False
            """
            # The first try may fail
            kiln.light()
            # In degrees
            assert kiln.heat() == 900
    ''')
    (pair,), (shape,) = result.pairs, result.shapes
    assert pair.step == "Light the kiln. Expected: It burns. Read the heat. Expected: It is 900."
    assert pair.code.startswith("# The first") and pair.code.endswith("== 900")
    assert (pair.innermost, shape.title, shape.preamble) == (False, "A kiln heats", ())


@pytest.mark.parametrize(
    "body",
    [
        "empty()\n# none, not zero\nassert not left()",
        "# Seen in the field\nempty()\nassert not left()",
        "empty()\n# none, not zero\nassert not left()\n# twice is safe\nempty()",
    ],
)
def test_stray_comments_are_not_steps(mined, body):
    result = mined(f"def test_a():\n    fill()\n\ndef test_b():\n{textwrap.indent(body, '    ')}\n")
    assert (result.pairs, result.shapes, result.tests) == ([], [], 2)


def test_a_lone_comment_is_a_step_where_comments_are_a_habit(mined):
    tests = (f"def test_{n}():\n    # Fire pot {n}\n    fire({n})\n" for n in range(3))
    assert len(mined("".join(tests)).pairs) == 3


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("r.section('Light the kiln')\nlight()\nr.section('Let it cool')\ncool()", "r.section"),
        ("with phase('Light the kiln'):\n a()\nwith phase('Let it cool'):\n b()", "phase"),
        ("sh('git add the file')\nwait()\nsh('git commit all of it')\nwait()", ""),
        ("say('Light the kiln')\nsay('Let it cool')\nsay('Take it out')", ""),
        ("step('Light the kiln')\nlight()\nstep('Let it cool')\ncool()", ""),
    ],
)
def test_a_marker_that_is_not_known_is_named(mined, body, name):
    assert mined(f"def test_a():\n{textwrap.indent(body, '    ')}\n").unknown_marker == name


@pytest.mark.parametrize(
    ("code", "action"),
    [
        ("kiln.light()\nassert lamp.on", "kiln.light()"),
        ("kiln.light()\n# Look\nlamp = panel.lamp()\nself.assertTrue(lamp.on)", "kiln.light()"),
        (
            "open_gas()\nresult = kiln.light()\nassert result.on",
            "open_gas()\nresult = kiln.light()",
        ),
        ("open_gas()\nassert kiln.light().on", None),
        ("open_gas()\nwith raises(Cold):\n    assert go()", None),
        ("kiln.light()\nassert lamp.on\nkiln.close()", None),
        ("kiln.light(); assert lamp.on", None),
        ("assert lamp.on", None),
    ],
)
def test_a_step_is_halved_only_where_its_code_divides_plainly(code, action):
    whole = Pair(step="Light the kiln. Expected: The lamp is on", code=code)
    expected = [(whole.step, code)]
    if action:
        check = code.removeprefix(f"{action}\n")
        expected = [("Light the kiln", action), ("Verify that the lamp is on", check)]
    assert [(pair.step, pair.code) for pair in halves(whole)] == expected


def test_each_half_keeps_its_own_needs():
    needs = (Need("fixture", "kiln", "kiln"), Need("import", "ON", "from lamps import ON"))
    pair = Pair(step="Light it. Expected: It is on", code="kiln.go()\nassert ON", needs=needs)
    assert [half.needs for half in halves(pair)] == [needs[:1], needs[1:]]


def test_folders_of_one_name_without_init_files_are_one_package(write):
    root = write({"tests/clay/test_it.py": "from clay import pot\n", "lib/clay/pot.py": "A = 1\n"})
    tree = SourceTree([root / "tests", root / "lib"])
    test = tree.module_at(root / "tests/clay/test_it.py")
    assert tree.lookup(test, "pot").module.path == root / "lib/clay/pot.py"
    assert tree.lookup(tree.module("clay", test.path), "jug") is None


@pytest.mark.parametrize(
    ("known", "code", "meant"),
    [
        ("from shop import glaze", "run(glaze, ['-n'])", "from shop.cli import glaze"),
        ("from shop import glaze", "glaze.mix()", "from shop import glaze"),
        ("from shop import glaze", "patch.object(glaze, 'mix')", "from shop import glaze"),
        ("from shop.cli import glaze", "glaze.mix()", "from shop import glaze"),
        ("from shop.cli import glaze", "glaze.callback()", "from shop.cli import glaze"),
    ],
)
def test_a_module_is_told_from_a_function_of_the_same_name(write, known, code, meant):
    root = write({"shop/__init__.py": "", "shop/glaze.py": "def mix(): ...\n"})
    write({"shop/cli.py": "def glaze(): ...\n"})
    kb = KnowledgeBase.empty([root / "shop"])
    example = Pair(step="Glaze", code="glaze", needs=(Need("import", "glaze", known),))
    supply = Dependencies(kb, SourceTree(kb.framework)).resolve(code, Scope(), [example])
    assert [need.code for need in supply.needs if need.name == "glaze"] == [meant]
