"""A handoff's default steps, in the words of a known test that sends a text and checks the result.

No team need call it "Send the input", so those steps are told by what their code does.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from stepsmith import pycode
from stepsmith.english import wording
from stepsmith.procedures.handoff import default_behavior
from stepsmith.records import Pair, Procedure

_USUAL_BEHAVIORS = ("blocked", "masked", "allowed")


@dataclass(frozen=True)
class Rewording:
    send: str
    check: str

    @property
    def steps(self) -> tuple[str, str]:
        return self.send, self.check


def rewordings(procedure: Procedure, tests: Iterable[Sequence[Pair]]) -> list[Rewording]:
    """The commonest wording for each function that the team sends such inputs through."""
    behavior = default_behavior(procedure)
    if not behavior.isalpha():
        return []
    chains = [
        (send, check, call)
        for test in tests
        for send, check in pairwise(test)
        if (call := _receiver(send)) and _looks_at(check, send)
    ]
    # The check of a sibling behaviour serves too, if its value can be carried into the code.
    for known in (behavior, *_USUAL_BEHAVIORS):
        found: dict[str, Counter[Rewording]] = {}
        for send, check, call in chains:
            word = re.compile(rf"(?i)\b{known}\b")
            if _expects(check, known) and (known == behavior or word.search(check.step)):
                (value,) = wording.read(send.step).values
                sent = re.sub(rf"""(?<=["'`“‘]){re.escape(value.text)}""", "${input}", send.step)
                checked = check.step if known == behavior else word.sub(behavior, check.step)
                found.setdefault(call, Counter())[Rewording(sent, checked)] += 1
        if found:
            return [counts.most_common(1)[0][0] for counts in found.values()]
    return []


def _receiver(pair: Pair) -> str:
    """The function that is given the step's one quoted text, if the step can open a test."""
    said = wording.read(pair.step)
    if said.verifies or [value.kind for value in said.values] != ["text"]:
        return ""
    if not {"self", *(need.name for need in pair.needs)}.issuperset(pycode.names(pair.code).free):
        return ""
    calls = (
        ast.unparse(call.func)
        for call in pycode.walk(pair.code)
        if isinstance(call, ast.Call)
        for argument in (*call.args, *call.keywords)
        for node in ast.walk(argument)
        if isinstance(node, ast.Constant) and node.value == said.values[0].text
    )
    return next(calls, "")


def _looks_at(check: Pair, send: Pair) -> bool:
    sent = pycode.names(send.code)
    fixtures = {need.name for need in send.needs if need.kind == "fixture"}
    return bool(set(sent.bound or fixtures) & set(pycode.names(check.code).free))


def _expects(check: Pair, behavior: str) -> bool:
    """The English ends in "is blocked", or the code asserts a value of that very name."""
    said = wording.read(check.step)
    if said.negations or any(value.text.lower() != behavior for value in said.values):
        return False
    if re.search(rf"(?i)\b(is|was|gets|got|be|been) \W?{behavior}\W*$", check.step):
        return True
    match pycode.parse(check.code):
        case ast.Module(body=[ast.Assert(test=test)]):
            return _names(test, behavior)
    return False


def _names(node: ast.expr, behavior: str) -> bool:
    match node:
        case ast.Attribute(attr=name) | ast.Name(id=name) | ast.Constant(value=str() as name):
            return name.lower().removeprefix("is_") == behavior
        case ast.Compare(left=left, ops=[ast.Eq() | ast.Is()], comparators=[right]):
            is_true = isinstance(right, ast.Constant) and right.value is True
            return _names(left if is_true else right, behavior)
    return False
