"""Procedures made of the English of the held-out tests."""

import ast
import itertools
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass

from stepsmith.errors import InputError
from stepsmith.eval.running.suite import Suite
from stepsmith.files import digest
from stepsmith.kb.mining import steps_of
from stepsmith.kb.mining.outline import functions_of
from stepsmith.kb.symbols import read_module
from stepsmith.pycode import first_line
from stepsmith.records import Procedure, Step

log = logging.getLogger(__name__)

FEWEST_STEPS, MOST_STEPS = 3, 10

_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[^\W_A-Z]+")


@dataclass(frozen=True, kw_only=True)
class Task:
    """A held-out test, and the procedure from which it is to be written again."""

    file: str
    """From the project's root. The new test takes this file's place."""
    test: str
    """Its name, after its class's if it has one: `TestLogin.test_expiry`."""
    procedure: Procedure

    @property
    def id(self) -> str:
        return self.procedure.id

    @property
    def place(self) -> str:
        """As pytest writes it."""
        return f"{self.file}::{self.test.replace('.', '::')}"


def tasks_of(suite: Suite, *, seed: int, match: str = "", skip: str = "") -> list[Task]:
    """In a seeded order that takes from each file in turn, so that any start of it is a sample.

    `match` and `skip` are looked for in a test's place, followed by its code.
    """
    wanted, unwanted = _pattern(match, "--match"), _pattern(skip, "--skip")
    by_file = []
    for file in sorted(suite.held_out, key=lambda file: digest(seed, file)):
        try:
            found = [(task, f"{task.place}\n{code}") for task, code in _tests_in(suite, file)]
        except (InputError, SyntaxError, RecursionError) as error:
            log.warning("%s is held out, but cannot be read: %s", file, error)
            continue
        kept = [
            t for t, text in found if wanted.search(text) and not (skip and unwanted.search(text))
        ]
        by_file.append(sorted(kept, key=lambda task: digest(seed, task.place)))
    return [task for turn in itertools.zip_longest(*by_file) for task in turn if task]


def _pattern(text: str, flag: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise InputError(f"{flag} {text} is not a regular expression: {error}.") from None


def _tests_in(suite: Suite, file: str) -> Iterator[tuple[Task, str]]:
    """Each test that has a procedure's number of steps, with its code."""
    module = read_module(suite.root / file)
    marked = steps_of(module.source, suite.kb.markers)
    # Of two functions with one name, Python keeps the last.
    tests = {each.name: each.node for each in functions_of(module) if each.is_test}
    for name, node in tests.items():
        lines = range(first_line(node), (node.end_lineno or node.lineno) + 1)
        texts = [step.text for step in marked if step.marker_line in lines]
        if FEWEST_STEPS <= len(texts) <= MOST_STEPS:
            procedure = Procedure(
                id=f"P{digest(file, name)[:7]}",
                title=_title(name),
                description=ast.get_docstring(node) or "",
                steps=tuple(Step(label=str(n), action=text) for n, text in enumerate(texts, 1)),
            )
            code = "\n".join(module.lines[lines.start - 1 : lines.stop - 1])
            yield Task(file=file, test=name, procedure=procedure), code


def _title(test: str) -> str:
    """`LoginTestCase.test_wrong_password` becomes "Login: wrong password"."""
    bare = (re.sub(r"^[Tt]est(?![a-z])|Tests?(Case)?$", "", part) for part in test.split("."))
    parts = (" ".join(_WORD.findall(part)).lower() for part in bare)
    return ": ".join(filter(None, parts)).capitalize() or test
