"""The checks of `generate` on a candidate's assertions, and what running it needs of them."""

import ast
import copy
from collections.abc import Iterator
from collections.abc import Set as AbstractSet

from stepsmith import pycode
from stepsmith.checks.assertions import demands, expects_exception, is_assertion
from stepsmith.checks.blind import unheard_assertions
from stepsmith.checks.vacuity import empty_checks
from stepsmith.strengthen.candidates import Candidate


def assertions_in(tree: ast.AST) -> Iterator[ast.Assert | ast.Call]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) or (
            isinstance(node, ast.Call) and (is_assertion(node) or expects_exception(node))
        ):
            yield node


def emptiness(test: Candidate) -> str:
    """Why the test proves nothing, as far as its text shows; or ""."""
    found = [p for _, p in empty_checks(ast.Module(test.test.body, [])) if p.blocking]
    for problem in (*found, *unheard_assertions(test.test)):
        return problem.message
    return "" if any(assertions_in(pycode.parse_source(test.text))) else "it asserts nothing"


def is_weakened(before: Candidate, after: Candidate) -> bool:
    """Whether a repair lost an assertion, or changed an expected value or a row of parameters."""

    def counts(node: ast.AST) -> bool:
        is_table = isinstance(node, ast.Call) and pycode.last_name(node) == "parametrize"
        return is_table or is_assertion(node) or expects_exception(node)

    return not demands(before.test, counts) <= demands(after.test, counts)


def one_check_each(code: str) -> str:
    """Makes a test of each check, so that a wrong one does not cost those that are right."""
    while code and not pycode.parse(code):
        code = code.rpartition("\n")[0]  # The reply ended inside a statement.
    parts: list[ast.stmt] = []
    for node in pycode.parse_source(code).body:
        node = _PlainFalsehood().visit(node)
        is_plain_test = isinstance(node, ast.FunctionDef) and pycode.is_test(node)
        parts += _single_checks(node) if is_plain_test and any(assertions_in(node)) else [node]
    return "\n".join(map(ast.unparse, parts))


class _PlainFalsehood(ast.NodeTransformer):
    """A small model compares with False to say "is rejected", even where the result is None."""

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        match node.test:
            case ast.Compare(left, [ast.Eq() | ast.Is()], [ast.Constant(False)]):
                node.test = ast.UnaryOp(ast.Not(), left)
        return node


def _single_checks(test: ast.stmt) -> Iterator[ast.stmt]:
    assert isinstance(test, ast.FunctionDef)
    for place, check in enumerate(test.body):
        if any(assertions_in(check)):
            single = copy.copy(test)
            single.body = [check]
            for earlier in test.body[:place][::-1]:
                single.body[:0] = _actions(earlier) if _bears_on(earlier, single.body, test) else []
            yield single


def _actions(step: ast.AST) -> list[ast.stmt]:
    """Of an earlier assertion only the calls are kept, since its verdict may be wrong."""
    if isinstance(step, ast.Call):
        return [ast.Expr(step)]
    if isinstance(step, ast.stmt) and not isinstance(step, ast.Assert):
        return [step]
    return [action for child in ast.iter_child_nodes(step) for action in _actions(child)]


def _bears_on(step: ast.stmt, rest: list[ast.stmt], test: ast.FunctionDef) -> bool:
    """Whether the rest may need what a step assigns, or does to one of the test's variables."""
    variables = {*pycode.names_in(test.body).bound, *pycode.parameter_names(test)}
    wanted = variables.intersection(pycode.names_in(rest).free)
    if not (isinstance(step, ast.Assign) or any(assertions_in(step))):
        return True
    actions = [n for n in ast.walk(step) if isinstance(n, ast.Call)]
    actions += getattr(step, "targets", ())
    # No call can change a text or a number.
    others = [s for s in test.body if not isinstance(getattr(s, "value", None), ast.Constant)]
    changeable = {*pycode.names_in(others).bound, *pycode.parameter_names(test)}
    touched = changeable.intersection(pycode.names_in(actions).free)
    return not wanted.isdisjoint({*touched, *pycode.names_in([step]).bound})


def any_runs(test: Candidate, lines: AbstractSet[int]) -> bool:
    """Whether an assertion was among these lines of its file. One in an empty loop is not."""
    for node in assertions_in(pycode.parse_source(test.text)):
        # These two fail whenever they run, so it is their condition that asserts.
        is_trap = f"{ast.unparse(node)},".startswith(("pytest.fail(", "assert False,", "assert 0,"))
        if is_trap or node.lineno in lines:
            return True
    return False


class _Disarmer(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.Expr(self.visit(node.test))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if expects_exception(node):
            return ast.parse("__import__('contextlib').suppress(Exception)", mode="eval").body
        self.generic_visit(node)
        return ast.Tuple(node.args, ast.Load()) if is_assertion(node) else node

    def visit_With(self, node: ast.With) -> ast.AST:
        expected = any(expects_exception(item.context_expr) for item in node.items)
        self.generic_visit(node)
        if expected and any(item.optional_vars for item in node.items):
            # What follows looks at the exception, which is no longer there.
            return ast.If(ast.Constant(True), [node, ast.Return(None)], [])
        return node


def disarmed(test: Candidate) -> str:
    """The test's file with every verdict taken out. A mutant fails it only by a crash."""
    tree = _Disarmer().visit(pycode.parse_source(test.text))
    return ast.unparse(ast.fix_missing_locations(tree)) + "\n"
