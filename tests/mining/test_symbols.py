import pytest

from stepsmith.kb.symbols import SourceTree, public_api

FILES = {
    "tests/conftest.py": "sys.path.append('../tools')\n@fixture\ndef db(): ...",
    "tests/a/conftest.py": "from shared import *\n@fixture\ndef db(): ...",
    "tests/a/test_it.py": "import os.path, kit\nfrom kit import Disk, net\nfrom loop import *",
    "tests/shared.py": "@pytest.fixture(scope='session')\ndef user(): ...",
    "tests/loop.py": "from loop2 import *",
    "tests/loop2.py": "from loop import *\nfrom outside import *",
    "vendor/kit/__init__.py": "from .disk import *\nfrom . import net",
    "vendor/kit/disk.py": "class Disk:\n    def wipe(self): ...\n    def _raw(self): ...\nSIZE = 1",
    "vendor/kit/net.py": "raise SystemExit('never run')",
    "vendor/kit/json.py": "",
    "vendor/kit/yaml.py": "",
    "misc/requests.py": "",
    "tools/probe.py": "",
}


@pytest.fixture
def root(write):
    return write(FILES)


@pytest.mark.parametrize(
    ("dotted", "file"),
    [
        ("kit.disk", "vendor/kit/disk.py"),
        ("shared", "tests/shared.py"),
        ("probe", "tools/probe.py"),
        ("json", None),
        ("yaml", None),
        ("requests", None),
    ],
)
def test_imports_find_the_project_and_not_namesakes_of_libraries(root, dotted, file):
    module = SourceTree([root]).module(dotted, root / "tests/a/test_it.py")
    assert (module and module.path) == (file and root / file)


def test_lookup_follows_re_exports(root):
    tree = SourceTree([root])
    test = tree.module_at(root / "tests/a/test_it.py")
    found = [tree.lookup(test, name) for name in ("Disk", "net", "kit", "os")]
    assert [(symbol.kind, symbol.qualified_name) for symbol in found] == [
        ("class", "kit.disk.Disk"),
        ("module", "kit.net"),
        ("module", "kit"),
        ("external", "os"),
    ]
    assert tree.lookup(test, "missing") is None
    assert tree.unresolved_stars(test) == {"outside"}


def test_hidden_files_are_absent(root):
    tree = SourceTree([root], hidden=[root / "vendor/kit/disk.py"])
    assert tree.module("kit.disk") is None
    assert tree.lookup(tree.module("kit"), "Disk") is None


def test_the_nearest_fixture_wins(root):
    fixtures = SourceTree([root]).fixtures(root / "tests/a/test_it.py")
    assert {name: symbol.module.path for name, symbol in fixtures.items()} == {
        "db": root / "tests/a/conftest.py",
        "user": root / "tests/shared.py",
    }


def test_public_api(root):
    assert [symbol.qualified_name for symbol in public_api([root / "vendor/kit"])] == [
        "kit.disk.Disk",
        "kit.disk.Disk.wipe",
        "kit.disk.SIZE",
    ]
