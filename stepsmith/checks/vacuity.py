"""Assertions that hold whatever the program does."""

import ast
import re
from collections.abc import Collection, Iterator
from itertools import pairwise

from stepsmith import pycode
from stepsmith.checks.problems import Problem
from stepsmith.pycode import callee, last_name

# To catch or to expect one of these is to accept a failed assertion too.
CATCH_ALL = frozenset({"Exception", "BaseException", "AssertionError"})
# Calls from outside the team's code that are known to check nothing, and to change nothing.
_INERT = re.compile(
    r"print|len|str|int|float|abs|repr|bool|list|dict|set|tuple|sorted|range|any|all|isinstance"
    r"|hasattr|expect|(time\.)?sleep|(.*\.)?(?i:_?log(ger|ging)?)\.(debug|info)"
)
_OPPOSITES = ({ast.Eq, ast.NotEq}, {ast.Is, ast.IsNot}, {ast.In, ast.NotIn})
_COMPARISONS: dict[str, type[ast.cmpop]] = {
    "assertEqual": ast.Eq,
    "assertNotEqual": ast.NotEq,
    "assertIs": ast.Is,
    "assertGreater": ast.Gt,
    "assertGreaterEqual": ast.GtE,
    "assertLess": ast.Lt,
    "assertLessEqual": ast.LtE,
}


def is_vacuous(test: ast.expr) -> bool:
    """Whether a condition is true whatever the program does."""
    match test:
        case ast.Constant(value=value):
            return bool(value)
        case ast.Tuple(elts=[_, *_]) | ast.List(elts=[_, *_]):
            return True
        case ast.JoinedStr() | ast.Lambda() | ast.GeneratorExp():
            return True
        case ast.UnaryOp(op=ast.Not(), operand=ast.Constant(value=value)):
            return not value
        case ast.BoolOp(op=ast.Or(), values=values):
            return any(map(is_vacuous, values)) or any(
                _are_opposite(one, other) for one in values for other in values
            )
        case ast.Compare(ast.Call(ast.Name("len")), [ast.GtE()], [ast.Constant(0)]):
            return True
        case ast.Compare(left, [ast.Eq() | ast.Is() | ast.GtE() | ast.LtE()], [right]):
            return ast.dump(left) == ast.dump(right)
    return False


def _are_opposite(one: ast.expr, other: ast.expr) -> bool:
    if any(isinstance(node, ast.Call) for node in ast.walk(one)):
        return False
    match one, other:
        case _, ast.UnaryOp(ast.Not(), operand):
            return ast.dump(one) == ast.dump(operand)
        case ast.Compare(a, [sign], [b]), ast.Compare(c, [other_sign], [d]):
            is_same = (ast.dump(a), ast.dump(b)) == (ast.dump(c), ast.dump(d))
            return is_same and {type(sign), type(other_sign)} in _OPPOSITES
    return False


def is_inert(call: ast.Call) -> bool:
    return bool(_INERT.fullmatch(callee(call)))


def is_library_check(call: ast.Call) -> bool:
    """Whether a call is a check of pytest, unittest, mock or Playwright that could fail."""
    match call.func:
        case ast.Attribute(ast.Call() as subject) if callee(subject) in ("expect", "expect.soft"):
            return True
    name, owner = last_name(call), callee(call).partition(".")[0]
    is_named = owner in ("pytest", "self") and name in ("raises", "warns", "fail")
    test = condition_of(call)
    return (is_named or name.startswith("assert")) and not (test and is_vacuous(test))


def never_run(node: ast.AST, empty: Collection[str] = ()) -> list[ast.stmt]:
    """The block of a statement that is plainly never entered. `empty` names hold no items."""
    match node:
        case ast.If(ast.Constant(value)):
            return node.orelse if value else node.body
        case ast.While(ast.Constant(value)) if not value:
            return node.body
        case ast.For(iter=ast.List([]) | ast.Tuple([]) | ast.Dict([]) | ast.Constant("")):
            return node.body
        case ast.For(iter=ast.Call(ast.Name("range"), [ast.Constant(0)])):
            return node.body
        case ast.For(iter=ast.Name(name)) if name in empty:
            return node.body
    return []


def swallowing(node: ast.AST) -> list[ast.stmt] | None:
    """What runs instead, if the node is a block that keeps a failed assertion from its caller."""
    if isinstance(node, ast.With):
        calls = (i.context_expr for i in node.items if callee(i.context_expr).endswith("suppress"))
        return [] if any(CATCH_ALL & set(map(callee, ast.walk(c))) for c in calls) else None
    for handler in node.handlers if isinstance(node, ast.Try) else ():
        if not handler.type or CATCH_ALL & set(map(callee, ast.walk(handler.type))):
            raises = any(isinstance(child, ast.Raise) for child in ast.walk(handler))
            return None if raises else handler.body
    return None


def _mirrors(tree: ast.Module) -> Iterator[tuple[ast.AST, Problem]]:
    """`expected = got`, and straight after it `assert got == expected`."""
    for before, statement in pairwise(tree.body):
        check = statement.value if isinstance(statement, ast.Expr) else statement
        match before, condition_of(check):
            case ast.Assign([ast.Name(name)], value), ast.Compare(a, [ast.Eq()], [b]) as test:
                if {ast.unparse(a), ast.unparse(b)} == {name, ast.unparse(value)}:
                    is_plain = not any(isinstance(n, ast.Call) for n in ast.walk(value))
                    why = f"`{ast.unparse(test)}` compares a value with its own copy"
                    yield check, Problem("cannot-fail", why, blocking=is_plain)


def empty_checks(tree: ast.Module) -> Iterator[tuple[ast.AST, Problem]]:
    """Statements that look like checks, and pass whatever the program does."""
    yield from _mirrors(tree)
    for assertion in _self_fulfilling(tree):
        # Setting an attribute may run the program's own code.
        is_plain = not any(isinstance(node, ast.Attribute) for node in ast.walk(assertion.test))
        why = f"`{ast.unparse(assertion.test)}` tests only what the step itself set"
        yield assertion, Problem("cannot-fail", why, blocking=is_plain)
    expecting = {
        inner
        for node in ast.walk(tree)
        if isinstance(node, ast.With | ast.Try)
        and (
            isinstance(node, ast.Try) or any("raises" in ast.unparse(i).lower() for i in node.items)
        )
        for inner in node.body
    }
    for node in ast.walk(tree):
        if (test := condition_of(node)) and is_vacuous(test):
            shown = (
                f"assert {ast.unparse(test)}" if isinstance(node, ast.Assert) else ast.unparse(node)
            )
            yield node, Problem("cannot-fail", f"`{shown}` always passes", not _calls_twice(test))
        match node:
            case ast.Expr(ast.Compare()):
                why = f"`{ast.unparse(node)}` is compared, and the result is thrown away"
                yield node, Problem("cannot-fail", why, blocking=node not in expecting)
            case ast.Expr(ast.Call(ast.Name("expect"), [_], [])):
                why = f"`{ast.unparse(node)}` has no matcher, so it checks nothing"
                yield node, Problem("cannot-fail", why, blocking=_is_locator(node.value))
            case ast.Expr(ast.Attribute(owner, name)):
                if callee(owner) == "expect" or name.startswith("assert"):
                    why = f"`{ast.unparse(node)}` is not called, so it checks nothing"
                    yield (
                        node,
                        Problem("cannot-fail", why, blocking="to_" in name or "assert" in name),
                    )


def _is_locator(call: ast.expr) -> bool:
    """Some teams have an `expect(condition)` of their own, which needs no matcher."""
    assert isinstance(call, ast.Call)
    return not isinstance(call.args[0], ast.Compare | ast.BoolOp | ast.UnaryOp | ast.Constant)


def _calls_twice(test: ast.expr) -> bool:
    """`read() == read()` may be a fair test that two readings agree."""
    match test:
        case ast.Compare(left, _, [right]) if ast.dump(left) == ast.dump(right):
            return any(isinstance(node, ast.Call) for node in ast.walk(left))
    return False


def condition_of(node: ast.AST) -> ast.expr | None:
    """What an `assert`, or one of unittest's plain assertions, demands."""
    match node:
        case ast.Assert(test):
            return test
        case ast.Call(ast.Attribute(attr="assertTrue"), [test, *_]):
            return test
        case ast.Call(ast.Attribute(attr="assertFalse"), [test, *_]):
            return ast.UnaryOp(ast.Not(), test)
        case ast.Call(ast.Attribute(attr=name), [left, right, *_]) if name in _COMPARISONS:
            return ast.Compare(left, [_COMPARISONS[name]()], [right])
    return None


def _self_fulfilling(tree: ast.Module) -> Iterator[ast.Assert]:
    """Assertions on nothing but constants that the statements just before them assigned."""
    constants: set[str] = set()
    for statement in tree.body:
        match statement:
            case ast.Assign(targets=[target], value=ast.Constant()):
                constants.add(pycode.dotted_name(target))
            case ast.Assert(test=ast.Compare(left, _, rest)):
                sides = [side for side in (left, *rest) if not isinstance(side, ast.Constant)]
                if all(pycode.dotted_name(side) in constants - {""} for side in sides):
                    yield statement
            case _:
                constants.clear()
