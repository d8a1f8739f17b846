"""From a model's reply to the statements of one step."""

import ast
import math
from dataclasses import dataclass

from stepsmith import pycode
from stepsmith.generation.recipes.stepwise.prompts import DECLINED, STEP_HEADING
from stepsmith.kb.mining import steps_of
from stepsmith.llm import Reply, extract_code


@dataclass(frozen=True)
class Written:
    code: str
    problems: tuple[str, ...]
    declined: bool
    likelihood: float | None
    """The probability that the model gave its reply as a whole, where the provider says."""


def read_reply(reply: Reply, *, continued: bool) -> Written:
    code = pycode.dedent(reply.text).rstrip() if continued else extract_code(reply)
    lines = code.split("\n")
    reasons = [line.strip().removeprefix(DECLINED) for line in lines if DECLINED in line]
    kept = [line for line in lines if not line.lstrip().startswith((DECLINED, STEP_HEADING))]
    code = _unwrapped("\n".join(kept).strip("\n"))
    problems = [f"the model says that this needs a person: {r.strip()}" for r in reasons[:1]]
    if reply.finish == "length":
        problems.append("the model's reply was cut off")
    elif reply.finish == "refused":
        problems.append("the model did not answer")
    likelihood = math.exp(sum(token.logprob for token in reply.tokens)) if reply.tokens else None
    return Written(code, tuple(problems), bool(reasons), likelihood)


def _unwrapped(code: str) -> str:
    """Models add a test function or a step marker around the code, whatever they are told."""
    match pycode.parse(code):
        case ast.Module(body=[ast.FunctionDef(name=name) as outer]) if name.startswith("test"):
            return _unwrapped(_body(code, outer))
        case ast.Module(body=[ast.With() | ast.Expr(ast.Call()), *_]) if "(" in code:
            steps = steps_of(f"def test():\n{pycode.indent(code)}\n")
            if len(steps) == 1 and steps[0].marker_line == 2 and "#" not in steps[0].marker:
                is_whole = steps[0].last_line == code.count("\n") + 2
                return steps[0].code if is_whole else code
    return code


def _body(code: str, outer: ast.FunctionDef) -> str:
    if outer.body[0].lineno == outer.lineno:
        return "\n".join(map(ast.unparse, outer.body))
    return pycode.dedent("\n".join(code.split("\n")[outer.body[0].lineno - 1 :]))
