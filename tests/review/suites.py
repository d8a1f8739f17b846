"""One small suite for a bench with valves, written out in each style of marker."""

import ast
import importlib.util
import json
import sys
import textwrap
import unittest
from dataclasses import dataclass
from pathlib import Path

from stepsmith.generation.job import generate
from stepsmith.kb import KnowledgeBase
from stepsmith.review.checking import check_tests

STYLES = ("with", "call", "comment", "table", "unittest")

FRAMEWORK = """
import contextlib
import enum

LOG = []


class Mode(enum.Enum):
    SLOW = 1
    FAST = 2


class Bench:
    def open(self, name):
        LOG.append(f"open {name}")

    def close(self, name):
        LOG.append(f"close {name}")

    def pump(self, litres):
        LOG.append(f"pump {litres}")

    def set_mode(self, mode):
        LOG.append(f"mode {mode.name}")

    def drain(self):
        LOG.append("drain")

    def note(self, text):
        LOG.append(text)

    def gauge(self):
        LOG.append("gauge")
        return 0


@contextlib.contextmanager
def step(text):
    yield


def log_step(text):
    pass


def finish():
    LOG.append("finish")


class Case:
    def step(self, number):
        (table,) = [getattr(self, name) for name in dir(self) if name.startswith("steps_")]
        assert number == getattr(self, "done", 0) + 1 == table()[number - 1][0]
        self.done = number
"""

CONFTEST = """
import pytest

import benchkit


@pytest.fixture
def bench():
    return benchkit.Bench()


@pytest.fixture
def spare():
    return benchkit.Bench()
"""

STEPS = {
    'Open the valve "inlet"': 'bench.open("inlet")',
    "Pump 5 litres": "bench.pump(5)",
    "Read the gauge": "reading = bench.gauge()",
    "Verify that the reading is below 9": "assert reading < 9",
    "Switch to fast mode": "bench.set_mode(Mode.FAST)",
    "Rinse 3 times": "rinse(bench, 3)",
    "Drain the spare tank": "spare.drain()",
    'Close the valve "inlet"': 'bench.close("inlet")',
}

HELPER = """
def rinse(bench, times):
    bench.note(f"rinse {times}")
"""


def _marked(style, number, text, code):
    if style in ("with", "unittest"):
        return f"with step({text!r}):\n    {code}"
    markers = {
        "call": f"log_step({text!r})",
        "comment": f"# {text}",
        "table": f"self.step({number})",
    }
    return f"{markers[style]}\n{code}"


def _test(style, name, steps):
    body = "\n\n".join(_marked(style, n, *step) for n, step in enumerate(steps, 1))
    if style == "unittest":
        body = "bench = Bench()\nspare = Bench()\n\n" + body
    if style in ("call", "comment"):
        body += "\n\nfinish()"
    parameters = {"unittest": "self", "table": "self, bench, spare"}.get(style, "bench, spare")
    code = f"def test_{name}({parameters}):\n{textwrap.indent(body, '    ')}"
    if style == "table":
        rows = [(number, text) for number, (text, _) in enumerate(steps, 1)]
        code = f"def steps_{name}(self):\n    return {rows}\n\n{code}"
    if base := {"table": "Case", "unittest": "unittest.TestCase"}.get(style):
        code = f"class Test{name.title()}({base}):\n{textwrap.indent(code, '    ')}"
    return code


def write_suite(folder, style):
    (folder / "tests").mkdir(parents=True)
    (folder / "benchkit.py").write_text(FRAMEWORK)
    (folder / "conftest.py").write_text(CONFTEST)
    steps = list(STEPS.items())
    tests = [_test(style, name, steps[: 8 - n]) for n, name in enumerate(["aa", "bb", "cc"])]
    imports = "import unittest\n\nfrom benchkit import Bench, Case, Mode, finish, log_step, step\n"
    (folder / "tests/test_bench.py").write_text("\n\n".join([imports + HELPER, *tests]) + "\n")
    return KnowledgeBase.build(
        [folder / "tests"], folder / ".stepsmith", framework=[folder / "benchkit.py"]
    )


@dataclass
class Project:
    """A procedure and its test, beside a suite."""

    kb: KnowledgeBase
    folder: Path

    @property
    def document(self):
        return self.folder / "case.json"

    @property
    def path(self):
        return self.folder / "test_case.py"

    @property
    def text(self):
        return self.path.read_text()

    def describe(self, *steps, cleanup=(), others=(), **fields):
        listed = [{"action": step} for step in steps]
        listed += [{"action": step, "phase": "cleanup"} for step in cleanup]
        cases = [{"id": "TC-1", "title": "Fill the tank", "steps": listed} | fields, *others]
        self.document.write_text(json.dumps({"procedures": cases}))

    def generate(self, *steps, **fields):
        if steps or fields:
            self.describe(*steps, **fields)
        return generate(self.document, self.path, kb=self.kb, model="none", like="test_aa")

    def edit(self, old, new):
        """Replace some code, at the indentation that it has."""
        before, found, after = self.text.partition(old)
        assert found, self.text
        line = before.rpartition("\n")[2]
        margin = line[: len(line) - len(line.lstrip())]
        self.path.write_text(before + new.replace("\n", f"\n{margin}") + after)

    def problems(self):
        report = check_tests([self.path], self.kb)
        return [(found.kind, found.step) for test in report.tests for found in test.findings]

    def run(self, name="test_tc_1", **values):
        """What the bench is told when the test runs."""
        kit = sys.modules["benchkit"] = _load("benchkit", FRAMEWORK)
        path = list(sys.path)
        try:
            module = _load("generated", self.text, self.path)
        finally:
            sys.path[:] = path
            del sys.modules["benchkit"]
        first_row = f"{name}[row-1]"
        name = first_row if any(hasattr(c, first_row) for c in vars(module).values()) else name
        owner = next(
            (c for c in vars(module).values() if isinstance(c, type) and hasattr(c, name)), None
        )
        arguments = [name] if owner and issubclass(owner, unittest.TestCase) else []
        test = getattr(owner(*arguments) if owner else module, name)
        wanted = test.__code__.co_varnames[bool(owner) : test.__code__.co_argcount]
        test(**{each: values.get(each) or kit.Bench() for each in wanted})
        return [line for line in kit.LOG if line != "finish"]


def _load(name, source, path="benchkit.py"):
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader(name, None))
    module.__file__ = str(path)
    exec(compile(ast.parse(source), str(path), "exec"), vars(module))
    return module
