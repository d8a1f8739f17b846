"""Running a drafted test on a copy of the project, to tell its own errors from the program's."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.generation.results import GeneratedTest
from stepsmith.kb import KnowledgeBase
from stepsmith.marks import UNRESOLVED, is_precondition
from stepsmith.runner import Failure, RunOptions, copy_project, find_root, run_pytest

# Raised by a line of the test itself, these say that the line is wrong. A missing key or index, or
# a None where an object was due, may just as well be the program's doing.
_OWN_ERRORS = frozenset(
    "NameError UnboundLocalError AttributeError TypeError ImportError ModuleNotFoundError".split()
)
_LONGEST_MESSAGE = 300
_LONGEST_DETAIL = 1200
_MOST_FRAMES = 8
# These differ from run to run, and a request that quotes them would never be found in the cache.
_VOLATILE = re.compile(r"0x[0-9a-f]+|\S*stepsmith-copy-[^/\\\s]*|\b[0-9a-f-]{32,}\b")


@dataclass(frozen=True)
class Finding:
    """How one test's run ended."""

    outcome: str
    message: str = ""
    step: int | None = None
    """The place of the step at which it stopped."""
    error: str = ""
    """The exception's name, if the fault lies in the test's own code or in its set-up."""
    statement: str = ""
    traceback: str = ""
    """Without the exception's message, which is in `detail`."""
    detail: str = ""

    def applied_to(self, test: GeneratedTest) -> GeneratedTest:
        steps, notes = list(test.steps), test.notes
        if self.step is not None and self.message:
            step = steps[self.step]
            problems = (*step.problems, self.message)
            steps[self.step] = replace(step, problems=problems, trouble="failed")
        elif self.message:
            notes = (*notes, self.message)
        return replace(test, steps=tuple(steps), notes=notes, run=self.outcome)


class Trial:
    def __init__(self, roots: Sequence[Path], outputs: Sequence[Path], options: RunOptions) -> None:
        options.interpreter()  # A wrong one is refused before any model is paid.
        self.options = options
        self.root = find_root(roots or [Path.cwd()])
        self._findings: dict[tuple[Path, str, str], Finding] = {}
        for path in outputs:
            if not path.resolve().is_relative_to(self.root):
                raise InputError(
                    f"--run works on a copy of {self.root}, and {path} is outside it. "
                    "Choose an --out inside the project."
                )

    def run(self, path: Path, source: str, test: GeneratedTest) -> Finding:
        """Of a parametrized test, the first row that fails speaks. No text is run twice."""
        key = (path, test.name, source)
        if key not in self._findings:
            self._findings[key] = self._run(path, source, test)
        return self._findings[key]

    def vacuous_steps(
        self, path: Path, source: str, test: GeneratedTest, kb: KnowledgeBase
    ) -> dict[int, str]:
        """Why some steps of a test that passes cannot fail, by their place. The proof is stored."""
        from stepsmith.proving import ProofOptions, prove_source

        options = ProofOptions(
            run=self.options, program=kb.program, markers=kb.markers, masker=kb.masker
        )
        proofs = prove_source(path, source, options, root=self.root, tests=[test.name])
        place_at = {step.line: place for place, step in enumerate(test.steps)}
        return {
            place_at[step.line]: f"its check cannot fail: {step.reason}"
            for proof in proofs
            for step in proof.steps
            if step.has_vacuous_check and step.line in place_at
        }

    def _run(self, path: Path, source: str, test: GeneratedTest) -> Finding:
        file = path.resolve().relative_to(self.root).as_posix()
        # The file's other tests may be a person's, and may drive a rig for hours.
        others = re.findall(rf"\bdef ({test.name}\w+)", source)
        chosen = " and not ".join([test.name, *others])
        options = replace(self.options, pytest_args=(*self.options.pytest_args, "-k", chosen))
        with copy_project(self.root) as copy:
            copy.write(file, source)
            run = run_pytest(copy, [file], options)
        cases = [c for c in run.tests if c.id.partition("[")[0].endswith(f"::{test.name}")]
        if not cases:
            failure = next(iter(run.collection_errors), Failure(message="not collected"))
            finding = Finding("error", f"pytest could not run it: {_brief(failure)}")
            return finding if run.stopped else _as_own(finding, failure, file, source)
        bad = next((case for case in cases if case.outcome != "passed"), None)
        if bad is None:
            return Finding("passed")
        return _finding(
            bad.outcome, bad.failure or Failure(message=bad.outcome), test, file, source
        )


def _brief(failure: Failure, length: int = _LONGEST_MESSAGE) -> str:
    message = " ".join(_VOLATILE.sub("...", failure.message).split())
    is_named = not failure.exception or message.startswith(failure.exception)
    message = message if is_named else f"{failure.exception}: {message}"
    # The dots let masking know the start of a secret that is cut in two.
    return f"{message[:length]}..." if len(message) > length else message


def _finding(
    outcome: str, failure: Failure, test: GeneratedTest, file: str, source: str
) -> Finding:
    if UNRESOLVED in failure.message:
        return Finding("unresolved")
    line = next((f.line for f in failure.frames if (f.file, f.function) == (file, test.name)), 0)
    begun = [place for place, step in enumerate(test.steps) if step.line and step.line <= line]
    is_own = failure.exception in _OWN_ERRORS and "NoneType" not in failure.message
    is_own = is_own and any(frame.file == file for frame in failure.frames[-1:])
    is_error = outcome in ("failed", "error")
    if not begun:
        finding = Finding(
            outcome, f"its run ended as {outcome} outside its steps: {_brief(failure)}"
        )
        is_set_up = line or failure.where == "setup"
        is_set_up = is_set_up or any(f.function.lower().startswith("setup") for f in failure.frames)
        return (
            _as_own(finding, failure, file, source)
            if is_own or (is_error and is_set_up)
            else finding
        )
    if is_own or (is_error and is_precondition(test.steps[begun[-1]].step)):
        message = f"the step's code broke when it ran: {_brief(failure)}"
        finding = Finding(outcome, message, begun[-1], statement=_statement_at(source, line))
        return _as_own(finding, failure, file, source)
    message = f"it failed when it ran, which may be a real bug: {_brief(failure)}"
    return Finding(outcome, message, begun[-1])


def _as_own(finding: Finding, failure: Failure, file: str, source: str) -> Finding:
    """With a traceback that quotes lines of the test alone, since other files may be unnamed."""
    lines = source.split("\n")
    frames = [
        f"{frame.file}, in {frame.function}"
        + (f": {lines[frame.line - 1].strip()}" if frame.file == file else f", line {frame.line}")
        for frame in failure.frames
        if frame.in_project
    ]
    return replace(
        finding,
        error=failure.exception or "an error",
        traceback="\n".join(frames[-_MOST_FRAMES:]),
        detail=_brief(failure, _LONGEST_DETAIL),
    )


def _statement_at(source: str, line: int) -> str:
    """The first line, normalised, of the innermost statement at a line."""
    holders = [
        node
        for node in ast.walk(pycode.parse_source(source))
        if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
    ]
    return ast.unparse(holders[-1]).partition("\n")[0]
