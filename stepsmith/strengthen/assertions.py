"""What a test demands: whether it is anything, and whether a repair kept it."""

import ast
from collections import Counter
from collections.abc import Iterator
from collections.abc import Set as AbstractSet

from stepsmith import pycode
from stepsmith.checks.vacuity import CATCH_ALL, is_vacuous
from stepsmith.pycode import last_name
from stepsmith.strengthen.candidates import Candidate

_EXPECTING = ("raises", "warns", "assertRaises", "assertRaisesRegex", "assertWarns")


def expects_exception(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node) in _EXPECTING


def _is_check(node: ast.Call) -> bool:
    return last_name(node).startswith("assert") or pycode.dotted_name(node.func) == "pytest.fail"


def assertions_in(tree: ast.AST) -> Iterator[ast.Assert | ast.Call]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) or (
            isinstance(node, ast.Call) and (expects_exception(node) or _is_check(node))
        ):
            yield node


def emptiness(test: Candidate) -> str:
    """Why the test proves nothing, as far as its text shows; or ""."""
    tree = pycode.parse_source(test.text)
    found = list(assertions_in(tree))
    for node in found:
        if isinstance(node, ast.Assert) and is_vacuous(node.test):
            return f"`{ast.unparse(node)}` cannot fail"
        if isinstance(node, ast.Call) and expects_exception(node):
            expected = {last_name(n) for arg in node.args[:1] for n in ast.walk(arg)}
            if expected & CATCH_ALL and len(node.args) + len(node.keywords) == 1:
                return f"`{ast.unparse(node)}` accepts the test's own mistakes"
    for block in (node for node in ast.walk(tree) if isinstance(node, ast.With)):
        expects = any("raises" in last_name(item.context_expr).lower() for item in block.items)
        if expects and any(isinstance(node, ast.Assert) for node in block.body[1:]):
            return "an assertion stands where an expected exception would skip it"
    return "" if found else "it asserts nothing"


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
        return ast.Tuple(node.args, ast.Load()) if _is_check(node) else node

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


def same_demands(before: Candidate, after: Candidate) -> bool:
    """Whether a repair left the assertions' comparisons and expected values alone."""
    return _demands(before) == _demands(after)


def _demands(test: Candidate) -> Counter[str]:
    values = {
        ast.unparse(node.targets[0]): node.value
        for node in ast.walk(test.test)
        if isinstance(node, ast.Assign)
    }

    def expected(node: ast.expr) -> str:
        return ast.unparse(values.get(ast.unparse(node), node))

    demands: Counter[str] = Counter()
    for node in assertions_in(test.test):
        match node:
            case ast.Assert(ast.Compare(ast.Constant() as left, [operator], _)):
                demands[f"{expected(left)} {type(operator).__name__}"] += 1
            case ast.Assert(ast.Compare(_, [operator], [right])):
                demands[f"{type(operator).__name__} {expected(right)}"] += 1
            case ast.Assert(ast.UnaryOp(ast.Not(), ast.Name() | ast.Call() | ast.Attribute())):
                demands["false"] += 1
            case ast.Assert(ast.Name() | ast.Attribute()):
                demands["true"] += 1
            case ast.Call(args=[_, right]) if not expects_exception(node):
                demands[f"{last_name(node)} {expected(right)}"] += 1
            case _:
                demands[ast.unparse(node)] += 1
    return demands
