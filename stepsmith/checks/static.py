"""The static checks, run over the code of a file as it stands."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from stepsmith import pycode
from stepsmith.checks.blind import stale_assertions, unheard_assertions
from stepsmith.checks.checker import Checker
from stepsmith.checks.collection import skips
from stepsmith.checks.problems import Problem
from stepsmith.codebase.scope import Scope
from stepsmith.codebase.surroundings import Surroundings
from stepsmith.kb.mining.outline import Outline, Section, functions_of
from stepsmith.kb.symbols import Module, Symbol
from stepsmith.marks import is_unresolved, met_by
from stepsmith.pycode import Definition, first_line, last_line
from stepsmith.records import Pair

IGNORE = "stepsmith-ignore"
_MOST_EXAMPLES = 20
_ALSO_IN_FILES = re.compile("skip|xfail")


@dataclass(frozen=True)
class Claim:
    """What the procedure asks of a step, which counts for more than its marker."""

    text: str
    verifies: bool


def file_problems(
    module: Module, checker: Checker, outline: Outline, claims: Mapping[int, Claim] | None = None
) -> list[Problem]:
    """Everything static about one test and the file around it, but for the file's other tests.

    The module need not be on disk. `claims` are keyed by a marker's line. Threads may call this.
    """
    found = [
        *shared_problems(module, checker, [outline]),
        *running_problems(outline, module, checker),
        *code_problems(outline, module, checker, claims),
    ]
    return sorted(dict.fromkeys(found), key=lambda problem: problem.line)


def shared_problems(module: Module, checker: Checker, checked: Sequence[Outline]) -> list[Problem]:
    """The problems of imports, set-up and helpers: of all but the tests and `checked`."""
    functions = functions_of(module)
    apart = [o.node for o in (*checked, *(o for o in functions if o.is_test))]
    with checker.lock:
        found = list(checker.names_in(module))
        runner = checker.runner(module.path)
        for outline in functions:
            found += runner.missing_fixtures(outline, module) if outline.node not in apart else ()
    return [
        problem
        for problem in found
        if not any(first_line(node) <= problem.line <= last_line(node) for node in apart)
        and not _is_waived(module, problem.line, problem.line)
    ]


def running_problems(outline: Outline, module: Module, checker: Checker) -> list[Problem]:
    """What keeps a test that stands for a procedure from running: skips, or the wrong shape."""
    english = " ".join(m.label.text for section in outline.sections for m in section.markers)
    with checker.lock:
        found = list(checker.runner(module.path).uncollected(outline, module))
    return _at_their_steps([*found, *skips(outline, module, english)], outline, module)


def code_problems(
    outline: Outline, module: Module, checker: Checker, claims: Mapping[int, Claim] | None = None
) -> list[Problem]:
    """The problems inside one function. `claims` are keyed by a marker's line."""
    first, last = first_line(outline.node), last_line(outline.node)
    with checker.lock:
        found = [problem for problem in checker.names_in(module) if first <= problem.line <= last]
        found += checker.runner(module.path).missing_fixtures(outline, module)
        found += _step_problems(outline, module, checker, claims or {})
    markers = {marker.line for section in outline.sections for marker in section.markers}
    found += (*unheard_assertions(outline.node), *stale_assertions(outline.node, markers))
    return _at_their_steps(found, outline, module)


def _at_their_steps(problems: list[Problem], outline: Outline, module: Module) -> list[Problem]:
    """Gives a problem inside a step the line of its marker, and drops those that are waived."""
    steps = [s for s in outline.sections if s.innermost and s.body]
    placed = []
    for problem in problems:
        spans = ((s.markers[-1].line, last_line(s.body[-1]), s) for s in steps)
        holders = (span for span in spans if span[0] <= problem.line <= span[1])
        first, last, step = next(holders, (problem.line, problem.line, None))
        if not _is_waived(module, first, last) and not (step and is_unresolved(step.code(module))):
            placed.append(replace(problem, line=first))
    return sorted(dict.fromkeys(placed), key=lambda problem: problem.line)


def _is_waived(module: Module, first: int, last: int) -> bool:
    return any(IGNORE in text.partition("#")[2] for text in module.lines[first - 1 : last])


def _step_problems(
    outline: Outline, module: Module, checker: Checker, claims: Mapping[int, Claim]
) -> Iterator[Problem]:
    pieces = sorted(_pieces(outline, module, claims), key=lambda piece: piece[1][0].lineno)
    starts = [body[0].lineno for _, body, _, _ in pieces]
    scopes = Surroundings(module, checker.tree).scopes(outline, starts)
    owner = Symbol("class", outline.owner.name, module, outline.owner) if outline.owner else None
    for (line, body, code, claim), scope in zip(pieces, scopes, strict=True):
        if is_unresolved(code) or _is_waived(module, line, last_line(body[-1])):
            continue
        is_last = body[-1].end_lineno == outline.node.end_lineno
        is_guarded = not claim.text and body[0] not in _top_level(outline.node.body)
        may_leave = is_guarded or is_last or not outline.is_test
        code = _standing_alone(code, may_leave=may_leave)
        for problem in _check(checker, claim, code, scope, module, owner):
            yield replace(problem, line=line)


def _top_level(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements that run under no condition."""
    for statement in block:
        yield statement
        if isinstance(statement, ast.Try | ast.With | ast.AsyncWith):
            yield from _top_level(statement.body)


def _pieces(
    outline: Outline, module: Module, claims: Mapping[int, Claim]
) -> Iterator[tuple[int, Sequence[ast.stmt], str, Claim]]:
    """The innermost steps, and each statement that is in none of them."""
    covered: set[ast.stmt] = set()
    for section in outline.sections:
        if section.innermost and (not section.is_empty or met_by(section.code(module))):
            covered.update(section.body)
            line = section.markers[-1].line
            yield line, section.body, section.code(module), claims.get(line) or _claim(section)
    for part, _ in outline.parts:
        if isinstance(part, ast.stmt) and part not in covered and _acts(part):
            yield part.lineno, [part], module.code([part]), Claim("", False)


def _claim(section: Section) -> Claim:
    return Claim(section.markers[-1].label.text, False)


def _acts(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return not isinstance(statement.value, ast.Constant | ast.Name)
    return not isinstance(statement, Definition | ast.Pass | ast.Import | ast.ImportFrom)


def _check(
    checker: Checker, claim: Claim, code: str, scope: Scope, module: Module, owner: Symbol | None
) -> list[Problem]:
    def check(examples: Sequence[Pair]) -> list[Problem]:
        found = checker.against_the_step(
            claim.text,
            code,
            scope,
            examples=examples,
            verifies=claim.verifies,
            near=module.path,
            owner=owner,
        )
        # Skips are looked for in the file as a whole.
        return [p for p in found if p.kind != "skip" or not _ALSO_IN_FILES.search(p.name)]

    problems = check(())
    if not claim.text:
        # Outside a step there is no English that could ask for a shell call.
        return [problem for problem in problems if problem.kind != "hazard"]
    # A call that the team's other steps make is accounted for.
    calls = [f"{p.name.rpartition('.')[2]}(" for p in problems if p.kind == "hazard"]
    examples = [
        pair
        for call in calls
        for pair in islice((p for p in checker.kb.pairs if call in p.code), _MOST_EXAMPLES)
    ]
    return check(examples) if examples else problems


class _Leaving(ast.NodeTransformer):
    """Turns the ways out of a step, which only compile in their place, into plain statements."""

    def __init__(self, kept: Sequence[ast.stmt]) -> None:
        self.kept = kept

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, Definition | ast.Lambda) or node in self.kept:
            return node
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return ast.List([node.value] if node.value else [])
        if isinstance(node, ast.Return | ast.Break | ast.Continue | ast.Global | ast.Nonlocal):
            value = getattr(node, "value", None) or ast.Constant(None)
            return ast.Assign([ast.Name("_", ast.Store())], value, lineno=node.lineno)
        return self.generic_visit(node)


def _standing_alone(code: str, *, may_leave: bool) -> str:
    if met_by(code) or not re.search(r"\b(return|yield|break|continue|global|nonlocal)\b", code):
        return code
    if pycode.parse(code) is None:
        return code
    tree = pycode.parse_source(code)
    kept = [] if may_leave else [node for node in tree.body if isinstance(node, ast.Return)]
    return ast.unparse(_Leaving(kept).visit(tree))
