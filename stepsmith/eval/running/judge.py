"""Running the team's tests and the new ones, on a throw-away copy, and remembering the results."""

import json
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from stepsmith.eval.running.suite import Suite
from stepsmith.eval.running.tasks import Task
from stepsmith.files import digest, write_atomic
from stepsmith.kb.mining.outline import functions_of
from stepsmith.kb.symbols import read_module
from stepsmith.kb.symbols.module import parse_module
from stepsmith.marks import UNRESOLVED
from stepsmith.runner import CaseResult, Failure, RunOptions, Workspace, copy_project, run_pytest

_LONGEST_REASON = 600
_LIST_PACKAGES = (
    "import importlib.metadata as m, sys;"
    "print(sys.version, sorted((str(d.metadata['Name']), d.version) for d in m.distributions()))"
)


@dataclass(frozen=True)
class Result:
    """How one test ended, with all its parameter rows."""

    outcome: str
    """passed, unresolved, unwritten, or another outcome of pytest's."""
    reason: str = ""
    seconds: dict[str, float] = field(default_factory=dict)
    """What each row took, by pytest's id, if it passed."""

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"


class Judge:
    """The copy is made when the first test has to run, and is removed when `stack` closes."""

    def __init__(self, suite: Suite, options: RunOptions, stack: ExitStack) -> None:
        options.interpreter()  # A wrong one is refused before any model is paid.
        self.suite, self.options = suite, options
        self._stack = stack

    @cached_property
    def copy(self) -> Workspace:
        return self._stack.enter_context(copy_project(self.suite.root))

    def team(self, task: Task) -> Result:
        """A failure is tried twice and remembered, so that a resumed run has the same tasks."""

        def run() -> dict[str, Any]:
            source = read_module(self.suite.root / task.file).source
            result = self._run(task.file, source, [task.test])
            return vars(result if result.passed else self._run(task.file, source, [task.test]))

        return Result(**self.remembered(("team", task.place), run))

    def forget_team(self, task: Task) -> None:
        self._path(("team", task.place)).unlink(missing_ok=True)

    def new(self, task: Task, source: str) -> Result:
        """Run a new file in the held-out file's place. All the tests that it defines must pass."""
        try:
            names = tests_defined_in(source)
        except (SyntaxError, ValueError, RecursionError) as error:
            return Result("error", f"it is not Python: {error}")
        if not names:
            return Result("error", "the file defines no test.")

        def run() -> dict[str, Any]:
            with self.in_place_of_held_out(task, source):
                return vars(self._run(task.file, source, names))

        key = "new", task.file, source, self.suite.held_out
        result = Result(**self.remembered(key, run))
        if not result.passed:
            self._path(key).unlink()  # The rig may be at fault, and be mended by the next run.
        return result

    @contextmanager
    def in_place_of_held_out(self, task: Task, source: str) -> Iterator[None]:
        """The other held-out files are emptied meanwhile, so that nothing is borrowed from them."""
        with ExitStack() as stack:
            for file in self.suite.held_out:
                content = source.encode() if file == task.file else b""
                stack.enter_context(self.copy.changed(file, content))
            yield

    def _run(self, file: str, source: str, names: Sequence[str]) -> Result:
        run = run_pytest(self.copy, [file], selecting(self.options, names))
        self.copy.restore()
        defined = tests_defined_in(source)
        cases = [case for case in run.tests if any(is_row_of(case, n, defined) for n in names)]
        if not cases:
            errors = [_describe(error, file) for error in run.collection_errors]
            return Result("error", errors[0] if errors else "pytest collected no such test.")
        for case in cases:
            if case.outcome != "passed":
                reason = _describe(case.failure, file) if case.failure else case.outcome
                return Result("unresolved" if UNRESOLVED in reason else case.outcome, reason)
        return Result("passed", seconds={case.id: case.seconds for case in cases})

    def remembered(self, key: object, work: Callable[[], Any]) -> Any:
        """What `work` gave before, while the project and its environment are the same."""
        path = self._path(key)
        with suppress(OSError, ValueError):
            return json.loads(path.read_bytes())
        result = work()
        write_atomic(path, json.dumps(result))
        return result

    def _path(self, key: object) -> Path:
        return self.suite.cache / "results" / f"{digest(self._conditions, key)[:32]}.json"

    @cached_property
    def _conditions(self) -> str:
        python = self.options.interpreter()
        listing = subprocess.run(
            [python, "-I", "-c", _LIST_PACKAGES], capture_output=True, check=False
        )
        options = self.options
        limits = options.timeout, options.memory_mb, options.pass_env, options.pytest_args
        return digest(self.suite.fingerprint, python, listing.stdout, limits)


def tests_defined_in(source: str) -> list[str]:
    module = parse_module(source, Path("test.py"), "test")
    return [each.name for each in functions_of(module) if each.is_test]


def selecting(options: RunOptions, names: Sequence[str]) -> RunOptions:
    """Options under which little else runs than these tests. `is_row_of` tells exactly."""
    choice = " or ".join(f"({name.replace('.', ' and ')})" for name in names)
    return replace(options, pytest_args=(*options.pytest_args, "-k", choice))


def is_row_of(case: CaseResult, name: str, defined: Sequence[str]) -> bool:
    """Libraries that give unittest parameters add a row's number to the function, or any
    ending to the class."""
    found = ".".join(case.id.partition("[")[0].split("::")[1:])
    *classes, function = map(re.escape, name.split("."))
    numbered = "".join(rf"{cls}(_\w+)?\." for cls in classes) + rf"{function}(_\d+(_\w*)?)?"
    return found == name or (found not in defined and bool(re.fullmatch(numbered, found)))


def _describe(failure: Failure, file: str) -> str:
    lines = [frame.line for frame in failure.frames if frame.file == file]
    parts = [f"line {lines[-1]}" if lines else "", failure.exception, failure.message]
    return " ".join(": ".join(filter(None, parts)).split())[:_LONGEST_REASON]
