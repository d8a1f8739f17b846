"""Running a drafted test on a copy of the project, to tell its own errors from the program's."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.generation.planning.plan import Plan
from stepsmith.generation.recipes.stepwise.drafter import Drafter
from stepsmith.generation.results import GeneratedTest
from stepsmith.generation.scheduler import draft_all
from stepsmith.marks import UNRESOLVED
from stepsmith.runner import Failure, RunOptions, copy_project, find_root, run_pytest

# Raised by a line of the test itself, these say that the line is wrong. A missing key or index, or
# a None where an object was due, may just as well be the program's doing.
_OWN_ERRORS = frozenset({"NameError", "UnboundLocalError", "AttributeError", "TypeError"})
_LONGEST_MESSAGE = 300


@dataclass(frozen=True)
class Finding:
    """How one test's run ended."""

    outcome: str
    message: str = ""
    step: int | None = None
    """The place of the step at which it stopped."""
    error: str = ""
    """The exception's name, if the fault lies in the step's own code."""
    statement: str = ""

    def applied_to(self, test: GeneratedTest) -> GeneratedTest:
        steps, notes = list(test.steps), test.notes
        if self.step is not None and self.message:
            steps[self.step] = replace(
                steps[self.step], problems=(*steps[self.step].problems, self.message)
            )
        elif self.message:
            notes = (*notes, self.message)
        return replace(test, steps=tuple(steps), notes=notes, run=self.outcome)


class Trial:
    def __init__(self, roots: Sequence[Path], outputs: Sequence[Path], options: RunOptions) -> None:
        options.interpreter()  # A wrong one is refused before any model is paid.
        self.options = options
        self.root = find_root(roots or [Path.cwd()])
        for path in outputs:
            if not path.resolve().is_relative_to(self.root):
                raise InputError(
                    f"--run works on a copy of {self.root}, and {path} is outside it. "
                    "Choose an --out inside the project."
                )

    def run(self, path: Path, source: str, tests: Sequence[GeneratedTest]) -> list[Finding]:
        """A finding for each test. Of a parametrized test, the first row that fails speaks."""
        file = path.resolve().relative_to(self.root).as_posix()
        with copy_project(self.root) as copy:
            copy.write(file, source)
            run = run_pytest(copy, [file], self.options)
        findings = []
        for test in tests:
            cases = [c for c in run.tests if c.id.partition("[")[0].endswith(f"::{test.name}")]
            bad = next((case for case in cases if case.outcome != "passed"), None)
            if not cases:
                why = _brief(run.collection_errors[0]) if run.collection_errors else "not collected"
                findings.append(Finding("error", f"pytest could not run it: {why}"))
            elif bad is None:
                findings.append(Finding("passed"))
            else:
                failure = bad.failure or Failure(message=bad.outcome)
                findings.append(_finding(bad.outcome, failure, test, file, source))
        return findings


def _brief(failure: Failure) -> str:
    message = " ".join(failure.message.split())
    is_named = not failure.exception or message.startswith(failure.exception)
    return (message if is_named else f"{failure.exception}: {message}")[:_LONGEST_MESSAGE]


def _finding(
    outcome: str, failure: Failure, test: GeneratedTest, file: str, source: str
) -> Finding:
    if UNRESOLVED in failure.message:
        return Finding("unresolved")
    line = next((f.line for f in failure.frames if (f.file, f.function) == (file, test.name)), 0)
    begun = [place for place, step in enumerate(test.steps) if step.line and step.line <= line]
    if not begun:
        return Finding(outcome, f"its run ended as {outcome} outside its steps: {_brief(failure)}")
    last = failure.frames[-1]
    is_own = failure.exception in _OWN_ERRORS and "NoneType" not in failure.message
    if is_own and (last.file, last.line) == (file, line):
        message = f"the step's code broke when it ran: {_brief(failure)}"
        return Finding(outcome, message, begun[-1], failure.exception, _statement_at(source, line))
    message = f"it failed when it ran, which may be a real bug: {_brief(failure)}"
    return Finding(outcome, message, begun[-1])


def _statement_at(source: str, line: int) -> str:
    """The first line, normalised, of the innermost statement at a line."""
    holders = [
        node
        for node in ast.walk(pycode.parse_source(source))
        if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
    ]
    return ast.unparse(holders[-1]).partition("\n")[0]


def with_rejection(plan: Plan, finding: Finding, drafter: Drafter) -> Plan:
    """The plan with the code that broke ruled out, if it is code that may be drafted again."""
    if finding.step is None or not finding.error:
        return plan
    # An error's message may quote a parameter's value, which no model is to see.
    error = f"the code raised {finding.error} when it ran" if plan.columns else finding.message
    (drafts,) = draft_all(drafter, [plan.outline])
    tasks = list(plan.outline.tasks)
    for place in plan.tasks_of[finding.step]:
        draft = drafts[place]
        if draft and finding.statement in (code := pycode.normalise(draft.code)):
            tasks[place] = replace(tasks[place], rejected=(*tasks[place].rejected, (code, error)))
            return replace(plan, outline=replace(plan.outline, tasks=tuple(tasks)))
    return plan
