"""A small program with its framework, for the tests of `prove` and `adopt`."""

import textwrap

PROGRAM = """\
LIMIT = 900


class Kiln:
    def __init__(self, listener=None):
        self.degrees = 20
        self.locked = False
        self.log = []
        self.listener = listener

    def heat(self, degrees):
        if degrees > LIMIT:
            raise ValueError("too hot")
        self.degrees = degrees
        self.locked = degrees > 100
        self.log.append(f"heated to {degrees}")
        if self.listener:
            self.listener(degrees)
        return "ok"

    def read(self):
        return self.degrees

    def is_hot(self):
        return self.degrees > 100

    def ping(self):
        return None

    def is_visible(self):
        return self.locked
"""
KIT = """\
import logging
from contextlib import contextmanager

PROBLEMS = []


@contextmanager
def step(text):
    yield


def verify_equal(actual, expected):
    assert actual == expected


def verify_locked(kiln):
    if not kiln.locked:
        raise RuntimeError("open")


def door_is_shut(kiln):
    assert kiln.locked


def verify_loosely(actual, expected):
    if actual != expected:
        logging.warning("they differ")


def verify_sloppily(kiln, expected):
    assert kiln.degrees == kiln.degrees


def verify(condition):
    if not condition:
        raise AssertionError


def soft_equal(actual, expected):
    if actual != expected:
        PROBLEMS.append(actual)


def report_error(text):
    PROBLEMS.append(text)


class expect:
    def __init__(self, kiln):
        self.kiln = kiln

    def to_have_text(self, text, timeout=None):
        assert self.kiln.log[-1] == text

    def to_be_visible(self, timeout=None):
        assert self.kiln.locked

    def not_to_be_visible(self, timeout=None):
        assert not self.kiln.locked
"""
CONFTEST = """\
import kit
import pytest
from kiln import Kiln


@pytest.fixture
def kiln():
    yield Kiln()
    assert not kit.PROBLEMS
"""
IMPORTS = """\
import contextlib
import os
import time
import unittest
import warnings
from unittest import mock

import pytest
from kiln import Kiln
from kit import *
"""


def make_project(root, tests=""):
    files = {
        "pytest.ini": "[pytest]\n",
        "kiln/__init__.py": PROGRAM,
        "kit.py": KIT,
        "conftest.py": CONFTEST,
        "tests/test_kiln.py": f"{IMPORTS}\n\n{textwrap.dedent(tests)}",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root / "tests/test_kiln.py"


def heating(name, check, text="Verify that the kiln is at 500 degrees", before="pass"):
    """A test that heats the kiln, and then runs `check` in its second step."""
    return (
        f"def test_{name}(kiln):\n"
        f"{textwrap.indent(before, '    ')}\n"
        '    with step("Heat the kiln to 500 degrees"):\n'
        "        answer = kiln.heat(500)\n"
        f'    with step("{text}"):\n'
        f"{textwrap.indent(check, '        ')}\n\n\n"
    )
