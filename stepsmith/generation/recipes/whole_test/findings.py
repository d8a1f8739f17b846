"""What is wrong with an attempt, as far as parsing can tell."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from stepsmith import pycode
from stepsmith.checks import Checker, file_problems
from stepsmith.codebase.scope import Scope
from stepsmith.generation.planning.targets import TestPlan
from stepsmith.generation.recipes.whole_test.attempts import Attempt
from stepsmith.generation.reuse.validation import WEAKENED
from stepsmith.kb.mining.generated import FoundTest
from stepsmith.kb.mining.module_needs import acts_unnamed
from stepsmith.kb.symbols import Module
from stepsmith.marks import is_precondition, met_by
from stepsmith.review.drift import compare
from stepsmith.review.inspection import claims_of

# A repair of one of these has to change an assertion.
_ABOUT_ASSERTIONS = ("cannot-fail", "bound", "stale", "syntax")
_RUNNER_HOOK = re.compile(r"(?i)(async_?)?setup\w*")


@dataclass
class Findings:
    """Sentences by the place of their step, with None for the rest of the file."""

    faults: dict[int | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    """They go back to the model, and leave their step unresolved if they are not mended."""
    doubts: dict[int | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    """They are for the reviewer."""
    may_change: set[int] = field(default_factory=set)
    """The steps whose assertions a repair is allowed to change."""


def add_static(
    findings: Findings, attempt: Attempt, module: Module, test: FoundTest, checker: Checker
) -> None:
    """`module` is the file as it would be written. What was wrong with it before is passed over."""
    job = attempt.job
    old = _earlier_messages(job.test, checker)
    place_at = {step.marker.line: place for place, step in test.of_entry.items()}
    claims = claims_of(compare(test, job.plan.procedure))
    for problem in file_problems(module, checker, test.outline, claims):
        place, told = place_at.get(problem.line), problem.message
        if place not in job.wanted and told in old:
            continue
        if place is not None and place not in job.wanted:
            # New code can harm a step that was kept only by taking a name away from it.
            if problem.kind != "undefined":
                continue
            told = f"in step {place + 1}, {told}"
            place = None
        (findings.faults if problem.blocking else findings.doubts)[place].append(told)
        if place is not None and problem.kind in _ABOUT_ASSERTIONS:
            findings.may_change.add(place)
    for place, code in attempt.codes.items():
        name = met_by(code)
        if name and not _can_meet(name, place, attempt, module, test, checker):
            findings.faults[place].append(f'"{name}" is no fixture, set-up or step that meets it')
    findings.faults[None] += _reaching_other_tests(attempt)


def _earlier_messages(plan: TestPlan, checker: Checker) -> set[str]:
    if not (plan.revision and plan.target.existing):
        return set()
    test = plan.revision.comparison.test
    return {p.message for p in file_problems(plan.target.existing.module, checker, test.outline)}


def _can_meet(
    stand_in: str, place: int, attempt: Attempt, module: Module, test: FoundTest, checker: Checker
) -> bool:
    outline, steps = test.outline, attempt.job.plan.steps
    if other := re.match(r"(?i)steps? (\d+)", stand_in):
        number = int(other[1]) - 1
        step = test.of_entry.get(number)
        # A state that the test starts from cannot be made by one of its later actions.
        is_late = step and is_precondition(steps[place]) and not is_precondition(steps[number])
        return step is not None and not is_late and not met_by(step.code)
    fixtures = checker.tree.fixtures(module.path) | checker.tree.fixtures_of(module)
    members = [getattr(member, "name", "") for member in getattr(outline.owner, "body", ())]
    around = pycode.names_in([*outline.preamble, *outline.decorators]).free
    known = {*outline.arguments, *fixtures, *members, *module.bindings, *around} - {"self"}
    known |= set(pycode.names_in(outline.preamble).bound)
    words = re.findall(r"\w+", stand_in)
    inherits = bool(outline.owner and outline.owner.bases)
    return any(word in known or (inherits and _RUNNER_HOOK.fullmatch(word)) for word in words)


def _reaching_other_tests(attempt: Attempt) -> Iterator[str]:
    """Set-up that would act on every test of a file which the new test shares."""
    plan = attempt.job.test
    existing = plan.target.existing
    if plan.revision or not (existing or len(plan.target.procedures) > 1):
        return
    for statement in filter(acts_unnamed, attempt.split.module.tree.body):
        for name in pycode.bound_by(statement):
            if not existing or name not in existing.module.bindings:
                yield f"`{name}` would act on the file's other tests too. Keep it to this test"


def weakened(
    earlier: Mapping[int, str], attempt: Attempt, checker: Checker
) -> Iterator[tuple[int, str]]:
    """The steps in which a repair has lost or changed an assertion."""
    flow = checker.flow(Scope(), (), attempt.job.test.target.path.absolute())
    for place, code in attempt.codes.items():
        is_repair = place in earlier and place not in attempt.given_up
        if is_repair and checker.failing.weakens(earlier[place], code, flow):
            yield place, WEAKENED
