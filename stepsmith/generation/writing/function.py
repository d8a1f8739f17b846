"""One test function: its decorators, parameters, docstring, preamble, steps and footer."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

from stepsmith import pycode
from stepsmith.codebase.sites import literal
from stepsmith.generation.planning.outline import Draft
from stepsmith.generation.planning.plan import Plan
from stepsmith.generation.writing.body import body_of, marked, marker_for, with_cleanup
from stepsmith.generation.writing.docstrings import docstring_of
from stepsmith.generation.writing.frame import Frame, is_title, parameter_name
from stepsmith.generation.writing.rows import looped, rows_decorator
from stepsmith.marks import met_by, step_text
from stepsmith.records import Need

_HEADINGS = {
    "preconditions": "Preconditions",
    "waived": "Preconditions that a person has waived, and that no code establishes",
    "requirements": "Requirements",
}


@dataclass(frozen=True)
class Drafted:
    """A procedure with a draft for each of its plan's steps."""

    name: str
    plan: Plan
    drafts: Sequence[Draft]

    @property
    def bodies(self) -> list[str]:
        steps = zip(self.plan.steps, self.drafts, strict=True)
        return [body_of(step, draft, self.drafts[n + 1 :]) for n, (step, draft) in enumerate(steps)]

    @property
    def needs(self) -> list[Need]:
        resolved = (draft for draft in self.drafts if draft.status != "unresolved")
        return [need for draft in resolved for need in draft.needs]


def write_function(test: Drafted, frame: Frame, *, is_method: bool, is_pytest: bool) -> str:
    shape, plan = frame.shape, test.plan
    blocks: dict[bool, list[str]] = {False: [], True: []}
    for number, (step, code) in enumerate(zip(plan.steps, test.bodies, strict=True), 1):
        block = marked(marker_for(frame, step), number, step_text(step), code)
        blocks[step.phase == "cleanup"].append(block)
    steps = with_cleanup(blocks[False], blocks[True])
    decorators, rows = [], []
    takes_rows = is_pytest or is_method
    if plan.columns and takes_rows:
        rows.append(rows_decorator(plan, is_pytest=is_pytest))
    elif plan.columns:
        steps = looped(plan, steps)

    needs = _first_of_each([*frame.needs, *test.needs])
    old_name = shape.test.rpartition(".")[2]
    preamble, footer = (
        [code.replace(literal(old_name), literal(test.name)) if old_name else code for code in part]
        for part in (shape.preamble, shape.footer)
    )
    setups = [n.code for n in needs if n.kind == "setup" and n.code not in shape.preamble]
    opening = _without_unused([*preamble, *dict.fromkeys(setups)], "\n".join([steps, *footer]))
    body = "\n\n".join(filter(None, ["\n".join(opening), steps, "\n".join(footer)]))

    used = set(pycode.names(body).free) - set(plan.columns.values())
    used |= set(map(met_by, test.bodies))
    inputs = [n for n in needs if n.kind == "fixture" or (n.kind == "parameter" and n.code)]
    parameters = {parameter_name(parameter): parameter for parameter in shape.parameters}
    for need in (need for need in inputs if need.name in used):
        parameters.setdefault(need.name, need.code if need.kind == "fixture" else need.name)
        if need.kind == "parameter":
            decorators.append(need.code)
            parameters |= {name: name for name in _supplied_by(need.code)}
    parameters |= {name: name for name in plan.columns.values() if takes_rows}
    ordered = sorted(
        {*parameters.values(), *["self"] * is_method},
        key=["self", *sorted(parameters.values(), key=lambda written: "=" in written)].index,
    )

    title = literal(plan.procedure.title)
    inherited = [f"{d.partition('(')[0]}({title})" if is_title(d) else d for d in shape.decorators]
    is_async = shape.is_async or _awaits(body)
    if is_async and is_pytest and not shape.is_async:
        decorators.append("pytest.mark.asyncio")
    decorators = [*inherited, *(need.code for need in needs if need.kind == "mark"), *decorators]
    # The rows come first, so that every other decorator has been applied to what they repeat.
    lines = [f"@{decorator}" for decorator in dict.fromkeys([*rows, *decorators])]
    lines.append(f"{'async ' * is_async}def {test.name}({', '.join(ordered)}):")
    lines.append(pycode.indent(f"{docstring_of(plan.procedure, frame)}\n{body}"))
    return "\n".join(lines)


def _first_of_each(needs: Sequence[Need]) -> list[Need]:
    """Of several ways to get a name, the test keeps the first. One way may take several needs."""
    chosen: dict[tuple[str, bool], Need] = {}
    for need in needs:
        if need.kind not in ("import", "definition"):
            chosen.setdefault((need.name, need.kind == "mark"), need)
    return list(chosen.values())


def _without_unused(statements: Sequence[str], rest: str) -> list[str]:
    """Plain values that only the donor's own steps had a use for are left out."""
    used = set(pycode.names(rest).free)
    kept: list[str] = []
    for code in reversed(statements):
        tree, names = pycode.parse(code), pycode.names(code)
        acts = tree is None or any(isinstance(node, ast.Call) for node in ast.walk(tree))
        if acts or not names.bound or used.intersection(names.bound):
            kept.insert(0, code)
            used.update(names.free)
    return kept


def _supplied_by(decorator: str) -> list[str]:
    match pycode.parse(decorator):
        case ast.Module(body=[ast.Expr(ast.Call(args=[first, _, *_]))]) if "patch" not in decorator:
            strings = [n.value for n in ast.walk(first) if isinstance(n, ast.Constant)]
            return re.findall(r"\w+", " ".join(map(str, strings)))
    return []


def _awaits(code: str) -> bool:
    tree = pycode.parse(code)
    nodes = pycode.walk_outside([tree] if tree else [], ast.AsyncFunctionDef)
    return any(isinstance(node, ast.Await | ast.AsyncWith | ast.AsyncFor) for node in nodes)
