"""The static checks, run over the code of a file as it stands."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from stepsmith import pycode
from stepsmith.checks import Checker
from stepsmith.checks.problems import Problem
from stepsmith.codebase.scope import Scope
from stepsmith.codebase.surroundings import Surroundings
from stepsmith.kb.mining.outline import Outline, Section
from stepsmith.kb.symbols import Module
from stepsmith.marks import is_unresolved, met_by
from stepsmith.pycode import Definition, Function
from stepsmith.records import Pair

IGNORE = "stepsmith-ignore"
_MOST_EXAMPLES = 20
# The kinds of problem that go away if a step, or the team's other tests, call for the thing.
_ASKED_FOR = ("hazard", "skip")


@dataclass(frozen=True)
class Claim:
    """What the procedure asks of a step, which counts for more than its marker."""

    text: str
    verifies: bool


def code_problems(
    outline: Outline, module: Module, checker: Checker, claims: Mapping[int, Claim] | None = None
) -> Iterator[Problem]:
    """Each problem of a function, with the line of its step's marker or of its own statement.

    `claims` are keyed by a marker's line.
    """
    pieces = sorted(_pieces(outline, module, claims or {}), key=lambda piece: piece[1][0].lineno)
    starts = [body[0].lineno for _, body, _, _ in pieces]
    scopes = Surroundings(module, checker.tree).scopes(outline, starts)
    for (line, body, code, claim), scope in zip(pieces, scopes, strict=True):
        written = module.lines[line - 1 : body[-1].end_lineno]
        if is_unresolved(code) or any(IGNORE in text.partition("#")[2] for text in written):
            continue
        is_last = body[-1].end_lineno == outline.node.end_lineno
        is_guarded = not claim.text and body[0] not in _top_level(outline.node.body)
        may_leave = is_guarded or is_last or not outline.is_test
        code = _standing_alone(code, may_leave=may_leave)
        # A function that is defined here runs later, when the names below it are bound too.
        if any(isinstance(node, Function | ast.Lambda) for s in body for node in ast.walk(s)):
            later = set(pycode.names_in(outline.node.body).bound) - set(_read_at_once(code))
            unbound = dict.fromkeys((name for name in later if name not in scope), "")
            scope = Scope({**unbound, **scope.variables}, scope.needs, scope.marks, scope.code)
        for problem in _check(checker, claim, code, scope, module):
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
    checker: Checker, claim: Claim, code: str, scope: Scope, module: Module
) -> list[Problem]:
    def check(examples: Sequence[Pair]) -> list[Problem]:
        return checker.check(
            claim.text, code, scope, examples=examples, verifies=claim.verifies, near=module.path
        )

    problems = check(())
    if not claim.text:
        # Outside a step there is no English that could ask for a shell call or a skip.
        return [problem for problem in problems if problem.kind not in _ASKED_FOR]
    # A call that the team's other steps make is accounted for.
    calls = [f"{p.name.rpartition('.')[2]}(" for p in problems if p.kind in _ASKED_FOR]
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


def _read_at_once(code: str) -> Iterator[str]:
    tree = pycode.parse(code)
    nodes = pycode.walk_outside([tree] if tree else [], Function | ast.Lambda)
    return (node.id for node in nodes if isinstance(node, ast.Name))


def file_problems(
    module: Module, checker: Checker, outline: Outline, claims: Mapping[int, Claim] | None = None
) -> list[Problem]:
    return list(code_problems(outline, module, checker, claims))
