"""Scripted replies test the plumbing around a model, not what any model can do."""

import textwrap

import pytest

from tests.generation.conftest import built_example, git, project  # noqa: F401
from tests.llm.servers import OpenAIServer


def block(code, after=""):
    return f"```python\n{textwrap.dedent(code).strip()}\n```\n{after}"


class Writer:
    """Gives its replies in turn, and then the last one again. The auditor has its own."""

    def __init__(self, team, monkeypatch):
        self.team, self.monkeypatch = team, monkeypatch

    def answer(self, body):
        messages = [message["content"] for message in body["messages"]]
        is_audit = messages[0].startswith("You review")
        (self.audited if is_audit else self.asked).append(messages)
        queue = self.audits if is_audit else self.replies
        reply = queue.pop(0) if queue[1:] else queue[0]
        return reply(messages) if callable(reply) else reply

    def __call__(self, document, replies, *flags, audits=("[]",), out="tests/test_new.py"):
        """The steps of the first procedure. `document` is a list of steps, or Markdown."""
        team = self.team
        self.replies, self.audits, self.asked, self.audited = list(replies), list(audits), [], []
        if not isinstance(document, str):
            document = "# New\n\n" + "".join(f"{n}. {s}\n" for n, s in enumerate(document, 1))
        name = "new.json" if document.startswith(("{", "[")) else "new.md"
        team.write(name, document)
        place = () if "--into" in flags else ("--out", out)
        with OpenAIServer(self.answer) as server:
            server.use(self.monkeypatch)
            self.outcome = team.cli("generate", name, "--model=openai:m", "--json", *place, *flags)
        assert self.outcome.code in (0, 1), self.outcome.err
        self.test = self.outcome.json["procedures"][0]
        with open(self.test["path"], encoding="utf-8", newline="") as file:  # noqa: PTH123
            self.source = file.read()
        return self.test["steps"]

    @property
    def statuses(self):
        return [step["status"] for step in self.test["steps"]]


@pytest.fixture
def write(git, monkeypatch):  # noqa: F811
    return Writer(git, monkeypatch)


PROGRAM = """
class Kettle:
    def __init__(self):
        self.litres, self.degrees = 0, 20

    def fill(self, litres):
        self.litres += litres

    def boil(self):
        if not self.litres:
            raise ValueError("the kettle is dry")
        self.degrees = 100


def descale(kettle):
    return "citric acid"
"""
BY_HAND = """
import unittest

from kitchen import Kettle

SPARE  =  'as a person left it'


class KettleTest(unittest.TestCase):
    def setUp(self):
        self.kettle = Kettle()

    def brim(self):
        self.kettle.fill(2)

    def test_filling(self):
        self.brim()
        self.assertEqual(self.kettle.litres, 2)


if __name__ == "__main__":
    unittest.main()
"""


@pytest.fixture
def kitchen(project, monkeypatch):  # noqa: F811
    """A unittest suite with no step markers."""
    project.write("pytest.ini", "[pytest]\n")
    project.write("kitchen.py", PROGRAM)
    project.write("payroll.py", "def boil_kettle_salaries():\n    return 'unnamed'\n")
    project.write("tests/__init__.py", "")
    project.write("tests/test_old.py", BY_HAND)
    project.build("tests", "--program", "kitchen.py")
    return Writer(project, monkeypatch)
