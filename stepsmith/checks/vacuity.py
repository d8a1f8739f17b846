"""Assertions that hold whatever the program does, or that hold the wrong way round."""

import ast
from collections.abc import Iterator

from stepsmith import pycode
from stepsmith.english import wording
from stepsmith.english.vocabulary import ABOVE, BELOW

# To catch or to expect one of these is to accept a failed assertion too.
CATCH_ALL = frozenset({"Exception", "BaseException", "AssertionError"})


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


def self_fulfilling(tree: ast.Module) -> Iterator[ast.Assert]:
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


def reversed_bounds(text: str, tree: ast.Module) -> Iterator[str]:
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
                        yield f"`{ast.unparse(node.test)}` is the reverse of what the step says"
