"""What `generate` says of a test, once the text of its file is settled."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepsmith import pycode
from stepsmith.checks import Checker, Problem
from stepsmith.checks.static import code_problems
from stepsmith.generation.planning.outline import Draft
from stepsmith.generation.results import GeneratedStep
from stepsmith.generation.writing.function import Drafted
from stepsmith.kb.mining.generated import FoundTest
from stepsmith.kb.symbols import Module
from stepsmith.marks import CONFLICT, notice_of, notices
from stepsmith.records import Step
from stepsmith.review.checking import claims_of
from stepsmith.review.drift import compare
from stepsmith.review.revision import Outcome, Revision


def _step(step: Step, draft: Draft, test: FoundTest | None, place: int) -> GeneratedStep:
    placed = test.of_entry.get(place) if test else None
    return GeneratedStep(
        step=step,
        code=draft.code,
        status=draft.status,
        confidence=draft.confidence,
        problems=draft.problems,
        examples=draft.examples,
        line=placed.line if placed else None,
    )


def new_steps(drafted: Drafted, test: FoundTest | None) -> Iterator[GeneratedStep]:
    for place, (step, draft) in enumerate(zip(drafted.plan.steps, drafted.drafts, strict=True)):
        yield _step(step, draft, test, place)


def revised_steps(
    revision: Revision,
    outcomes: Sequence[Outcome],
    test: FoundTest,
    module: Module,
    checker: Checker | None,
) -> Iterator[GeneratedStep]:
    """Kept code is checked again where a person, or a changed step, may have broken it."""
    is_edited = any(outcome.standing.edited for outcome in outcomes)
    lacks_names = any(n not in module.bindings for n in pycode.names_in([test.outline.node]).free)
    is_touched = is_edited or lacks_names or any(outcome.fresh for outcome in outcomes)
    found: dict[int, list[Problem]] = {}
    if checker and (is_touched or revision.comparison.removed or revision.comparison.reordered):
        claims = claims_of(compare(test, revision.comparison.procedure))
        for problem in code_problems(test.outline, module, checker, claims):
            found.setdefault(problem.line, []).append(problem)
    was_bound = pycode.names_in(revision.comparison.test.outline.node.body).bound
    for place, outcome in enumerate(outcomes):
        placed, edited = test.of_entry.get(place), outcome.standing.edited
        step = _step(outcome.match.step, outcome.draft, test, place)
        problems = found.get(placed.marker.line, []) if placed else []
        undefined = (problem for problem in problems if problem.kind == "undefined")
        lost = [problem for problem in undefined if problem.name in was_bound or not edited]
        in_conflict = any(n.startswith(CONFLICT) for n in notices(placed.code if placed else ""))
        yield replace(
            step,
            status="unresolved" if lost else step.status,
            problems=tuple(
                dict.fromkeys([*step.problems, *map(str, problems if edited else lost)])
            ),
            kept=placed is not None and not outcome.fresh,
            edited=edited,
            accepted=outcome.entry.accepted,
            conflict=in_conflict,
            proposal=outcome.proposal,
        )


def other_conflicts(test: FoundTest) -> Iterator[str]:
    """The statements that fail outside the procedure's steps, such as in a step that left it."""
    steps = test.of_entry.values()
    for node in ast.walk(test.outline.node):
        if isinstance(node, ast.Raise) and (notice := notice_of(node)).startswith(CONFLICT):
            what = " ".join(notice.partition(": ")[2].split())
            if not any(step.line <= node.lineno <= step.last_line for step in steps):
                yield f"line {node.lineno}: edited here, and changed in the procedure: {what}"
