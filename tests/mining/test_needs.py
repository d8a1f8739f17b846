from stepsmith.kb.mining import mine, mine_framework
from stepsmith.records import Need


def named(record):
    return [(need.kind, need.name) for need in record.needs]


def test_needs_are_transitive_and_in_order(mined):
    first, second = mined("""
        import os, sys
        from units import Size as S, Unit

        BASE = S(1)
        SIZES = {}
        SIZES["big"] = BASE * 2

        def prepare():
            return os.getcwd(), SIZES

        def test_a():
            place = prepare()
            unused = 1
            with step("Make"):
                made = make(place)
            with step("Use"):
                use(made)
    """).pairs
    assert first.needs == (
        Need("import", "os", "import os"),
        Need("import", "S", "from units import Size as S"),
        Need("definition", "BASE", "BASE = S(1)"),
        Need("definition", "SIZES", 'SIZES = {}\nSIZES["big"] = BASE * 2'),
        Need("definition", "prepare", "def prepare():\n    return os.getcwd(), SIZES"),
        Need("setup", "place", "place = prepare()"),
    )
    assert second.needs == ()


def test_fixtures_come_from_conftests_above_the_root(write):
    root = write(
        {
            "conftest.py": "pytest_plugins = ['plugins.app']",
            "plugins/app.py": "@pytest.fixture(name='window')\ndef make(): ...",
            "ui/test_it.py": """
                import pytest
                from gui import Window

                @pytest.fixture
                def user(account): ...
                @pytest.fixture
                def account(): ...

                def test_a(window: Window, user, unused):
                    with step("Log in"):
                        window.login(user)

                def helper(window):
                    with step("Close"):
                        window.close()
            """,
        }
    )
    in_test, in_helper = mine(root / "ui").pairs
    assert Need("fixture", "window", "window: Window", "../plugins/app.py") in in_test.needs
    assert named(in_test) == [
        ("import", "Window"),
        ("fixture", "window"),
        ("import", "pytest"),
        ("definition", "account"),
        ("definition", "user"),
        ("fixture", "user"),
    ]
    assert in_helper.needs == ()


def test_star_imports_and_neighbours(mined):
    (pair,) = mined(
        """
        from outside.core import *
        from lib.a import *
        from lib.b import *
        from .near import close

        def test_a():
            with step("Go"):
                deep(close, unknown, hidden)
        """,
        {
            "lib/a.py": "from .c import *",
            "lib/b.py": "__all__ = ['other']\nother = hidden = deep = 1",
            "lib/c.py": "def deep(): ...",
            "near.py": "close = 1",
        },
    ).pairs
    assert pair.needs == (
        Need("import", "deep", "from lib.a import *", "lib/a.py"),
        Need("import", "close", "from .near import close", "near.py"),
        Need("import", "unknown", "from outside.core import *"),
        Need("import", "hidden", "from outside.core import *"),
    )


def test_parameters_and_resource_marks(mined):
    direct, through_helper, neither = mined(
        """
        from rig import spare
        MODES = [1, 2]

        @mark.skip("core")
        @mark.case("core")
        @mark.needs("cache", FAST)
        @mark.needs("core", SlowerThan("cache"))
        @mark.needs("spare1")
        @mark.each("filter, other", MODES)
        def test_a(filter, other):
            with step("Direct"):
                use(Rig.disks["core"], filter)
            with step("Through a helper"):
                spare(1)
            with step("Neither"):
                print("cache")
        """,
        {"rig.py": "def spare(n):\n    return Rig.disks[f'spare{n}']"},
    ).pairs
    assert [need.code for need in direct.needs] == [
        "MODES = [1, 2]",
        'mark.each("filter, other", MODES)',
        'mark.needs("cache", FAST)',
        'mark.needs("core", SlowerThan("cache"))',
    ]
    assert named(through_helper) == [("import", "spare"), ("mark", "spare1")]
    assert neither.needs == ()


def test_a_nested_function_sees_its_test(mined):
    (pair,) = mined("""
        def test_a(db):
            table = db.table()
            def fill(rows):
                with step("Fill"):
                    table.add(rows)
    """).pairs
    assert (pair.test, named(pair)) == ("test_a.fill", [("fixture", "db"), ("setup", "table")])


def test_the_shape_of_a_module_level_test(mined):
    result = mined(
        '''
        import os
        import sys
        HERE = os.path.dirname(__file__)
        sys.path.append(HERE + "/..")
        from lib import load, step

        pytestmark = ["slow"]
        topo = None

        def setup_module(module):
            global topo
            topo = load(f"{HERE}/net.json", "{}/router.conf".format("x"))

        def test_ping(request, tries=3):
            """
            title: Ping the peer
            description: More.
            """
            name = request.node.name
            step("Ping")
            topo.ping(name)

        if __name__ == "__main__":
            sys.exit(1)
        ''',
        {"net.json": "", "other.json": "", "r1/router.conf": ""},
    )
    (pair,), (shape,) = result.pairs, result.shapes
    (topo,) = (need for need in pair.needs if need.name == "topo")
    assert (topo.kind, topo.code) == ("definition", f"topo = None\n{shape.scaffolding[1]}")
    assert Need("definition", "topo", "topo = None") not in pair.needs
    assert (shape.title, shape.parameters) == ("Ping the peer", ("request", "tries=3"))
    assert shape.preamble == ("name = request.node.name",)
    assert shape.bootstrap == (
        "import sys",
        "import os",
        "HERE = os.path.dirname(__file__)",
        'sys.path.append(HERE + "/..")',
    )
    assert [text.split()[:2] for text in shape.scaffolding] == [
        ["pytestmark", "="],
        ["def", "setup_module(module):"],
    ]
    assert shape.epilogue == ('if __name__ == "__main__":\n    sys.exit(1)',)
    assert shape.data_files == ("net.json", "r1/router.conf")
    assert {("import", "step"), ("import", "load"), ("fixture", "request")} <= set(named(shape))
    assert not any("setup_module" in need.code for need in shape.needs)


def test_the_shape_of_a_method(mined):
    (shape,) = mined("""
        import unittest

        @tagged(
            "ui",
        )
        class TestLogin(unittest.TestCase):
            def setUp(self):
                self.page = 1

            @slow
            def test_bad_password(self):
                with step("Try"):
                    self.page.login()
                done()
    """).shapes
    assert (shape.class_header, shape.title) == (
        "class TestLogin(unittest.TestCase):",
        "bad password",
    )
    assert (shape.class_decorators, shape.decorators) == (('tagged(\n    "ui",\n)',), ("slow",))
    assert shape.class_body == ("def setUp(self):\n    self.page = 1",)
    assert (shape.footer, named(shape)) == (("done()",), [("import", "unittest")])


def test_registration_with_a_runner(write):
    root = write(
        {
            "db/run.py": 'Feature(run=load("db.tests.grant", "feature"))',
            "db/tests/grant.py": "@TestScenario\ndef grant(self):\n    with When('I go'): go()",
        }
    )
    assert mine(root).shapes[0].registration == (
        'db/run.py: Feature(run=load("db.tests.grant", "feature"))'
    )


def test_a_framework_gives_step_to_call_pairs(write):
    root = write(
        {
            "gui/__init__.py": "",
            "gui/main.py": '''
                class MainWindow:
                    @allure.step("Open {1} in {tab}")
                    def open(self, page, tab=None, wait=1): ...

                    @property
                    @allure.step("Get the title")
                    def title(self): ...

                    @classmethod
                    def launch(cls, *, path):
                        """Launch the program. It takes a while.

                        :param path: where
                        """

                    def undocumented(self): ...

                    def _private(self):
                        """Hidden."""

                @contextmanager
                def offline():
                    """Cut the network"""
                    yield

                async def reset(level):
                    """Reset everything"""
            ''',
        }
    )
    pairs = mine_framework([root / "gui"]).pairs
    assert [(pair.step, pair.code, pair.slots) for pair in pairs] == [
        ("Open {page} in {tab}", "main_window.open(page, tab=tab)", ("page", "tab")),
        ("Get the title", "title = main_window.title", ()),
        ("Launch the program.", "MainWindow.launch(path=path)", ()),
        ("Reset everything", "await reset(level)", ()),
    ]
    assert pairs[3].origin == "framework"
    assert pairs[3].needs == (Need("import", "reset", "from gui.main import reset"),)
