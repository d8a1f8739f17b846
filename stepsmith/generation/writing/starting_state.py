"""Holding a test's preconditions against its set-up, and telling the reviewer of that set-up."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from stepsmith import pycode
from stepsmith.generation.planning.outline import Draft
from stepsmith.generation.reuse.ranking.catalogue import masked
from stepsmith.generation.writing.frame import Frame
from stepsmith.generation.writing.function import Drafted
from stepsmith.generation.writing.set_up import Statement, is_action, names_made
from stepsmith.marks import MET_BY, is_precondition

_MOST_LISTED = 5
_LONGEST_LISTED = 70


def without_repeats(test: Drafted, set_up: Sequence[Statement]) -> Drafted:
    """A precondition does not do again what the set-up did, since twice may undo it."""
    actions = [each for each in set_up if is_action(each.node)]
    done = [each.code for each in actions]
    drafts = list(test.drafts)
    stated = {
        place: _statements(draft.code)
        for place, (step, draft) in enumerate(zip(test.plan.steps, drafts, strict=True))
        if is_precondition(step) and draft.status != "unresolved"
    }
    wanted = {code for codes in stated.values() for code in codes}
    for place, codes in stated.items():
        repeated = [n for n, code in enumerate(done) if code in codes and "assert" not in code]
        if not repeated:
            continue
        where, draft = actions[repeated[0]].place, drafts[place]
        is_whole = [done[n] for n in repeated] == codes
        is_undisturbed = wanted.issuperset(done[repeated[0] :]) and all(
            _statements(earlier.code) == ["pass"] for earlier in drafts[:place]
        )
        if is_whole and is_undisturbed:
            code = f"pass  {MET_BY}{where}"
            drafts[place] = Draft(code=code, status="reused", confidence=draft.confidence)
        elif draft.status != "generated":
            problem = f"{where} already runs `{done[repeated[0]]}`, and twice may undo it"
            drafts[place] = replace(draft, status="unresolved", problems=(problem,))
    return replace(test, drafts=drafts)


def without_idle_checks(test: Drafted, frame: Frame) -> Drafted:
    """A check that nothing moves proves nothing if the action that made it matter is left out.

    "The motor is stopped" holds on any crane whose power the donor's setUp would have turned on.
    """
    known = (task.known.code for task in test.plan.outline.tasks if task.known)
    written = (draft.code for draft in test.drafts if draft.status != "unresolved")
    done = {statement for code in (*known, *written) for statement in _statements(code)}
    lacking = [code for code in frame.left_out if code not in done]
    if not lacking:
        return test
    relying = {check for pair in frame.donor_steps for check in _checks_of_rest(pair.code)}
    problem = (
        f"this holds on an idle system too, and {frame.donor.test} checks it after "
        f"{_listed(lacking)}, which this test does not run. Add that as a precondition, or write "
        "the step by hand"
    )
    drafts = [
        replace(draft, status="unresolved", problems=(*draft.problems, problem))
        if relying & _checks_of_rest(draft.code) and not _is_settled(draft)
        else draft
        for draft in test.drafts
    ]
    return replace(test, drafts=drafts)


def _is_settled(draft: Draft) -> bool:
    """A person has accepted this code, or a model wrote it with the set-up in sight."""
    is_learned = any(pair.origin == "learned" for pair in draft.examples[:1])
    return is_learned or draft.status in ("generated", "unresolved")


def _checks_of_rest(code: str) -> set[str]:
    """The assertions that something is absent, off, empty or zero, without their values."""
    return {masked(ast.unparse(node)) for node in pycode.walk(code) if _checks_rest(node)}


def _checks_rest(node: ast.AST) -> bool:
    match node:
        case ast.Assert(ast.UnaryOp(ast.Not()) | ast.Compare(ops=[ast.NotIn()])):
            return True
        case ast.Assert(ast.Compare(left, [ast.Eq() | ast.Is()], [right])):
            sides = [left, right]
        case ast.Call(ast.Attribute(attr="assertFalse" | "assertIsNone" | "assertNotIn")):
            return True
        case ast.Call(ast.Attribute(attr="assertEqual" | "assertIs"), arguments):
            sides = arguments[:2]
        case _:
            return False
    return any(not pycode.literal_value(side, otherwise=True) for side in sides)


def borrowing_notes(frame: Frame, tests: Sequence[Drafted], source: str) -> list[str]:
    """What the file runs before its steps that no procedure asked for, and what it leaves out."""
    written = {ast.unparse(node) for node in pycode.walk(source) if isinstance(node, ast.stmt)}
    drawn = [need.code for test in tests for need in test.needs if need.kind == "setup"]
    own = (each for each in frame.set_up if each.code in written and frame.shape.test)
    borrowed = [*frame.borrowed, *(each.code for each in own if _makes_a_call(each.node))]
    borrowed += (pycode.normalise(code) for code in drawn if "(" in code)
    donor = f"{frame.donor.file}::{frame.donor.test}"
    notes = [f"its set-up is borrowed from other tests: {_listed(borrowed)}."] if borrowed else []
    if left_out := [code for code in frame.left_out if frame.shape.test and code not in borrowed]:
        notes.append(
            f"it does not take over {_listed(left_out)} from {donor}. If it needs that, give "
            "the procedure a precondition."
        )
    return notes


def _statements(code: str) -> list[str]:
    tree = pycode.parse(code)
    return [ast.unparse(node) for node in tree.body] if tree else []


def _makes_a_call(node: ast.stmt) -> bool:
    has_call = any(isinstance(child, ast.Call) for child in ast.walk(node))
    return is_action(node) or (bool(names_made(node)) and has_call)


def _listed(codes: Sequence[str]) -> str:
    lines = [" ".join(code.split()) for code in dict.fromkeys(codes)]
    short = [t if len(t) <= _LONGEST_LISTED else f"{t[:_LONGEST_LISTED]}..." for t in lines]
    shown = [text if text.startswith("the fixture ") else f"`{text}`" for text in short]
    more = len(shown) - _MOST_LISTED
    return "; ".join(shown[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
