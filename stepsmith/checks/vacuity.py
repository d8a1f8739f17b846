"""Assertions that hold whatever the program does, or that hold the wrong way round."""

import ast
from collections.abc import Iterator

from stepsmith import pycode
from stepsmith.checks.problems import Problem
from stepsmith.english import wording
from stepsmith.english.vocabulary import ABOVE, BELOW

# To catch or to expect one of these is to accept a failed assertion too.
CATCH_ALL = frozenset({"Exception", "BaseException", "AssertionError"})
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
            return any(map(is_vacuous, values))
        case ast.Compare(ast.Call(ast.Name("len")), [ast.GtE()], [ast.Constant(0)]):
            return True
        case ast.Compare(left, [ast.Eq() | ast.Is() | ast.GtE() | ast.LtE()], [right]):
            return ast.dump(left) == ast.dump(right)
    return False


def empty_checks(tree: ast.Module) -> Iterator[tuple[ast.AST, Problem]]:
    """Statements that look like checks, and pass whatever the program does."""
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
                if pycode.callee(owner) == "expect" or name.startswith("assert"):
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


def reversed_bounds(text: str, tree: ast.Module) -> Iterator[Problem]:
    """ "Above 100" asserted as `speed < 100`."""
    step = wording.read(text)
    for place, term in enumerate(step.terms if not step.negations else ()):
        before = set(step.keys[max(0, place - 2) : place])
        if term.kind != "number" or bool(before & ABOVE) == bool(before & BELOW):
            continue
        wrong = (ast.Lt, ast.LtE) if before & ABOVE else (ast.Gt, ast.GtE)
        for node in tree.body:
            match node:
                case ast.Assert(ast.Compare(_, [sign], [ast.Constant(bound)])):
                    if bound == wording.number_of(term) and isinstance(sign, wrong):
                        why = f"`{ast.unparse(node.test)}` is the reverse of what the step says"
                        yield Problem("bound", why, blocking=False)
