"""A small program with a suite that runs. Only the held-out files hold the word ZEBRA."""

import hashlib
import itertools

PROGRAM = """\
class Till:
    def __init__(self):
        self.total = 0

    def ring(self, price):
        self.total += price

    def halve(self):
        self.total = self.total // 2
"""

CONFTEST = """\
from pathlib import Path

import pytest

from shop.till import Till


@pytest.fixture
def till(request):
    assert Path(request.module.__file__).with_suffix(".txt").is_file(), "no receipt roll"
    return Till()
"""

KNOWN = """\
def test_{name}(till):
    # Ring up 10
    till.ring(10)
    # Halve the total
    till.halve()
    # Verify that the total is 5
    assert till.total == 5
"""

HELD = '''\
import pytest


def ZEBRA_helper(till):
    """Halve the total."""
    till.halve()


def test_half_price(till):
    """A sale halves the total."""
    # Ring up 10
    till.ring(10)
    # Halve the total
    ZEBRA_helper(till)
    # Verify that the total is 5
    assert till.total == 5, "ZEBRA"


def test_half_price_is_broken(till):
    # Ring up 10
    till.ring(10)
    # Halve the total
    till.halve()
    # Verify that the total is 6
    assert till.total == 6, "ZEBRA"


def test_too_short(till):
    # Verify that the total is 0
    assert till.total == 0
'''

HELD_CLASS = """\
import pytest


class TestBigOrders:
    @pytest.mark.parametrize("price", [7, 70])
    def test_two_items(self, till, price):
        # Scan a melon
        till.ring(price)
        # Scan a second melon
        till.ring(price)
        # Confirm that both melons were charged
        assert till.total == 2 * price, "ZEBRA"

    def test_free_gift(self, till):
        # Hand over a balloon
        till.ring(0)
        # Look at the display
        shown = till.total
        # Confirm that the balloon was free
        assert shown == 0, "ZEBRA"
"""


def names_in_fold(fold, folder):
    """Worked out here by the documented rule, and not by the code under test."""
    names = (f"{folder}test_{number}.py" for number in itertools.count())
    return (n for n in names if int(hashlib.sha256(n.encode()).hexdigest(), 16) % 5 == fold)


HELD_FILE, HELD_CLASS_FILE = next(names_in_fold(0, "")), next(names_in_fold(0, "orders/x/"))
KNOWN_FILES = list(itertools.islice(names_in_fold(1, ""), 2))


def write_shop(root):
    tests = {HELD_FILE: HELD, HELD_CLASS_FILE: HELD_CLASS}
    tests |= {file: KNOWN.format(name=f"sale_{n}") for n, file in enumerate(KNOWN_FILES)}
    # Following this import, or one of the same kind, would give a held-out file away.
    tests["helpers.py"] = f"from {HELD_FILE.removesuffix('.py')} import *\n"
    files = {f"tests/{name}": text for name, text in tests.items()}
    files |= {name.replace(".py", ".txt"): "" for name in files if "/test_" in name}
    files |= {"tests/conftest.py": CONFTEST, "shop/till.py": PROGRAM, "shop/__init__.py": ""}
    files |= {"pytest.ini": "[pytest]\naddopts = --import-mode=importlib\n", "conftest.py": ""}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
