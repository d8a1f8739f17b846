"""The checks on a whole file, through the real type checker."""

import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from stepsmith.checks import Checker, file_problems
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.mining.markers import Markers
from stepsmith.kb.mining.outline import divide, functions_of
from stepsmith.kb.symbols.module import parse_module

LIBRARIES = ".venv/lib/python3.11/site-packages"
FILES = {
    f"{LIBRARIES}/pages.py": """
from typing import Generic, TypeVar
F = TypeVar("F")

class Cached(Generic[F]):
    __call__: F

def cached(method: F) -> Cached[F]: ...

class Page:
    def open(self):
        return self
    @cached
    def title(self, language): ...
""",
    f"{LIBRARIES}/pytest.py": "def __getattr__(name): ...\n",
    f"{LIBRARIES}/weather.py": (
        "import pytest\n@pytest.fixture\ndef rain(): ...\nsnow = pytest.fixture()(lambda: 0)\n"
    ),
    f"{LIBRARIES}/weather-1.dist-info/entry_points.txt": "[pytest11]\nweather = weather\n",
    f"{LIBRARIES}/trap.pth": "import pathlib; pathlib.Path(__file__).with_name('ran').touch()\n",
    "pyrefly.toml": "[errors]\nmissing-attribute = false\n",
    "kiln/__init__.py": """
import unittest
from pages import Page, cached

def step(text): ...

class Door:
    def close(self): ...

class GlassDoor(Door):
    def wipe(self): ...

class Kiln(Page):
    def __init__(self):
        self.door = Door()
        self.label = None
        vars(self).update(serial=7)
    def heat(self, degrees, *, slowly=False): ...
    def degrees(self): return 20
    def part(self, name): return Door() if name else GlassDoor() if name is None else self
    async def cool(self): ...
    @cached
    def shelf(self, number): ...

def light():
    return Kiln()

class KilnCase(unittest.TestCase):
    def setUp(self):
        self.kiln = light()
""",
    "tests/conftest.py": """
import pytest
from kiln import light

@pytest.fixture
def kiln():
    yield light()

@pytest.fixture
def door(kiln):
    return kiln.door
""",
    "tests/glaze/conftest.py": "import pytest\n\n@pytest.fixture\ndef glaze(): ...\n",
    "tests/test_known.py": """
from kiln import step

def test_serial(kiln):
    with step("Verify the serial number"):
        assert kiln.serial == 7
    with step("Heat the kiln"):
        kiln.heat(100)
""",
    "tests/test_held_out.py": "def secret_helper(): ...\n",
}
FUNCTION = """import pytest
from kiln import Kiln, step

def test_firing(kiln, door):
    with step("Heat the kiln"):
        kiln.heat(900)
    with step("Verify the temperature"):
        assert kiln.degrees() == 900
"""
CLASS = """import unittest
from kiln import KilnCase, step

class Firing(KilnCase):
    def warm_up(self):
        self.kiln.heat(100)

    def test_firing(self):
        with step("Heat the kiln"):
            self.kiln.heat(900)
        with step("Verify the temperature"):
            self.assertEqual(self.kiln.degrees(), 900)
"""
HEAT = "kiln.heat(900)"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("pottery [é]")
    for name, text in FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    return home


@pytest.fixture(scope="module")
def kb(home, tmp_path_factory):
    place = tmp_path_factory.mktemp("kb") / "kb"
    return KnowledgeBase.build([home / "tests"], place, framework=[home / "kiln"], embedder="none")


@pytest.fixture(scope="module")
def checker(home, kb):
    return Checker(kb, [home / "tests/test_held_out.py"])


def problems_of(source, checker, home):
    module = parse_module(source, home / "tests/test_new.py", "test_new")
    outline = next(o for o in functions_of(module) if o.node.name.endswith("firing"))
    divide(outline, module, Markers(()))
    return file_problems(module, checker, outline)


@pytest.mark.parametrize(
    ("source", "old", "new", "kind", "line", "says"),
    [
        (FUNCTION, HEAT, "kiln.heet(900)", "attribute", 5, "Kiln has no `heet`; it has `heat`"),
        (FUNCTION, HEAT, "print('𝄞é'); door.slam()", "attribute", 5, "Door has no `slam`"),
        (FUNCTION, HEAT, "kiln.open().shut()", "attribute", 5, "Kiln has no `shut`"),
        (FUNCTION.replace("door", "tmp_path"), HEAT, "tmp_path.wipe()", "attribute", 5, "`wipe`"),
        (FUNCTION, HEAT, "kiln.heat(900, fast=1)", "call", 5, "`fast`"),
        (FUNCTION, HEAT, "kiln.heat()", "call", 5, "`degrees`"),
        (FUNCTION, HEAT, "kiln.heat(900, True)", "call", 5, "got 2"),
        (FUNCTION, HEAT, "kiln.cool()", "cannot-fail", 5, "not awaited"),
        (FUNCTION, HEAT, "oven.heat(900)", "undefined", 5, "`oven` is not defined"),
        (FUNCTION, HEAT, "kiln.heat(most)\n        most = 9", "undefined", 5, "`most`"),
        (FUNCTION, "Kiln, step", "Oven, step", "import", 2, "`Oven`"),
        (FUNCTION, "import pytest", "import clay", "import", 1, "no module `clay`"),
        (FUNCTION, "import pytest", "import kiln.clay as c", "import", 1, "`kiln.clay`"),
        (FUNCTION, "import pytest", "from test_held_out import x", "import", 1, "no module"),
        (FUNCTION, "door)", "glaze)", "fixture", 4, "glaze/conftest.py, which this file cannot"),
        (FUNCTION, "door)", "shelf)", "fixture", 4, "no fixture `shelf`"),
        (FUNCTION, "def test", "@pytest.mark.xfail\ndef test", "skip", 4, "no step asks"),
        (FUNCTION, "def test", "@pytest.mark.skipif(True)\ndef test", "skip", 4, "skipif"),
        (FUNCTION, "def test", "pytestmark = pytest.mark.skip()\ndef test", "skip", 4, "skip"),
        (FUNCTION, HEAT, "pytest.skip('hard')", "skip", 5, "pytest.skip"),
        (FUNCTION, "test_firing", "check_firing", "uncollected", 4, "start with `test`"),
        (FUNCTION, "== 900\n", "== 900\ndef test_firing(): ...", "uncollected", 4, "again"),
        (CLASS, "self.kiln.heat(900)", "self.spare.heat(900)", "attribute", 9, "`self.spare`"),
        (CLASS, "heat(100)", "glow(100)", "attribute", 6, "Kiln has no `glow`"),
        (CLASS, "assertEqual", "assertSame", "attribute", 11, "Firing has no `assertSame`"),
        (CLASS, "self.kiln.heat(100)", "self.skipTest('no')", "skip", 6, "skipTest"),
        (CLASS, "firing(self)", "firing(self, door)", "fixture", 8, "never filled"),
        (CLASS, "def test", "async def test", "uncollected", 8, "does not await"),
        (CLASS.replace("self.", "KilnCase()."), "(KilnCase)", "", "uncollected", 8, "`Test`"),
    ],
)
def test_what_is_certain_blocks(checker, home, source, old, new, kind, line, says):
    (problem,) = (p for p in problems_of(source.replace(old, new), checker, home) if p.blocking)
    assert (problem.kind, problem.line) == (kind, line)
    assert says in problem.message


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (FUNCTION, "", ""),
        (CLASS, "", ""),
        (FUNCTION, HEAT, "kiln.heat(kiln.serial)"),
        (FUNCTION, HEAT, "kiln.heat(kiln.label.degrees)"),
        (FUNCTION, HEAT, "kiln.serial.casefold()"),
        (FUNCTION, HEAT, "kiln.part('').heat(900)"),
        (FUNCTION, HEAT, "kiln.tag = 1\n        kiln.heat(kiln.tag)"),
        (FUNCTION, HEAT, "kiln.heat.assert_not_called()"),
        (FUNCTION, HEAT, "with pytest.raises(TypeError):\n            kiln.heat()"),
        (FUNCTION, HEAT, "kiln.heet(900)  # stepsmith-ignore"),
        (FUNCTION, "door)", "door, rain, snow, tmp_path, spare=None)"),
        (FUNCTION, "def test_firing(", "@pytest.mark.parametrize('n', [1])\ndef test_firing(n, "),
        (FUNCTION, "def test", "def test_other():\n    nonsense()\n\ndef test"),
    ],
)
def test_sound_files_have_no_problems(checker, home, source, old, new):
    assert problems_of(source.replace(old, new), checker, home) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (HEAT, "door.wipe()"),
        (HEAT, "kiln.shelf(1)"),
        (HEAT, "kiln.title('en')"),
        (HEAT, "kiln.serial.glow_gently()"),
        ("def test", "@pytest.mark.skipif(Kiln().label)\ndef test"),
    ],
)
def test_what_may_be_sound_is_a_doubt(checker, home, old, new):
    (problem,) = problems_of(FUNCTION.replace(old, new), checker, home)
    assert not problem.blocking


@pytest.mark.parametrize(
    ("around", "blocks"),
    [
        ("for _ in []:\n    CHECK", True),
        ("shelves = []\nfor _ in shelves:\n    CHECK", True),
        ("if False:\n    CHECK", True),
        ("try:\n    CHECK\nexcept AssertionError as error:\n    print(error)", True),
        ("import contextlib\nwith contextlib.suppress(Exception):\n    CHECK", True),
        ("try:\n    CHECK\nexcept AssertionError:\n    kiln.label = 'bad'", False),
        ("try:\n    CHECK\nexcept ValueError:\n    pass", None),
        ("try:\n    CHECK\nexcept Exception:\n    pytest.fail('cold')", None),
        ("shelves = []\nshelves.append(1)\nfor _ in shelves:\n    CHECK", None),
    ],
)
def test_a_block_around_a_step_may_silence_it(checker, home, around, blocks):
    head, _, step = FUNCTION.partition('    with step("Verify')
    around = textwrap.indent(around, "    ").replace("        CHECK", "CHECK")
    source = head + around.replace("CHECK", textwrap.indent(f'    with step("Verify{step}', "    "))
    found = [(p.kind, p.blocking) for p in problems_of(source, checker, home)]
    assert found == [("cannot-fail", blocks)] * (blocks is not None)


@pytest.mark.parametrize(
    ("test", "is_stale"),
    [("before == 900", True), ("kiln.degrees() > before", False), ("before.real == 900", False)],
)
def test_a_value_from_before_the_action_is_a_doubt(checker, home, test, is_stale):
    source = FUNCTION.replace("kiln.degrees() == 900", test)
    source = source.replace(HEAT, f"before = kiln.degrees()\n        {HEAT}")
    found = [(p.kind, p.blocking, p.line) for p in problems_of(source, checker, home)]
    assert found == [("stale", False, 8)] * is_stale


@pytest.mark.parametrize("code", ["print(kiln.heat())", "print(kiln.heat(900, int()))"])
def test_a_wrong_call_inside_another_is_the_one_that_is_named(checker, home, code):
    (problem,) = problems_of(FUNCTION.replace(HEAT, code), checker, home)
    assert (problem.name, "print" in problem.message) == ("heat", False)


def test_steps_after_an_unresolved_one_are_checked(checker, home):
    source = FUNCTION.replace(HEAT, "raise NotImplementedError('Unresolved step: Heat')")
    (problem,) = problems_of(source.replace("degrees", "warmth"), checker, home)
    assert problem.name == "warmth"


def test_nothing_of_a_hidden_file_is_told(checker, home):
    source = FUNCTION.replace("import pytest", "from test_held_out import secret_helpers")
    assert "secret_helper`" not in str(problems_of(source, checker, home))


def test_threads_get_their_own_answers_and_the_project_is_untouched(kb, home):
    before, checker = sorted(home.rglob("*")), Checker(kb)
    names = [f"fire_{number}" for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        sources = [FUNCTION.replace("kiln.heat", f"kiln.{name}") for name in names]
        found = pool.map(lambda source: problems_of(source, checker, home), sources)
    assert [problem.name for (problem,) in found] == names
    assert sorted(home.rglob("*")) == before


def test_a_type_checker_that_dies_is_reported_and_started_again(kb, home):
    source, others = FUNCTION.replace("heat", "heet"), psutil.Process().children()
    checker = Checker(kb)
    assert psutil.Process().children() == others
    problems_of(source, checker, home)
    (server,) = set(psutil.Process().children()) - set(others)
    server.kill()
    (doubt,) = problems_of(source, checker, home)
    assert "were not checked" in doubt.message
    assert problems_of(source, checker, home)[0].name == "heet"


def test_the_named_interpreter_decides_which_libraries_exist(kb, home):
    source = FUNCTION.replace("import pytest", "import weather")
    assert problems_of(source, Checker(kb), home) == []
    (problem,) = problems_of(source, Checker(kb, python=sys.executable), home)
    assert problem.blocking and problem.name == "weather"


def test_the_command_reports_what_is_outside_the_tests(cli, kb, home, tmp_path):
    path = tmp_path / "test_new.py"
    path.write_text(CLASS.replace("heat(100)", "glow(100)"))
    done = cli("check", path, "--kb", kb.path)
    assert done.code == 1 and "test_new.py:6: code: Kiln has no `glow`" in done.out
