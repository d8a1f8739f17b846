"""The small changes that make mutants, by family."""

import ast
import copy
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from stepsmith.faults.syntax import Statement
from stepsmith.pycode import Definition, Function, dotted_name

FAMILIES = (
    "comparison",
    "boundary",
    "arithmetic",
    "boolean",
    "constant",
    "return",
    "statement",
    "exception",
)
CONTROL = "control"

_Swaps = dict[type[ast.AST], type[ast.AST]]
_Node = TypeVar("_Node", bound=ast.AST)


def _both_ways(*pairs: tuple[type[ast.AST], type[ast.AST]]) -> _Swaps:
    return dict(pairs) | {second: first for first, second in pairs}


_OPPOSITE = _both_ways(
    (ast.Eq, ast.NotEq),
    (ast.Lt, ast.GtE),
    (ast.Gt, ast.LtE),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
)
_NEIGHBOUR = _both_ways((ast.Lt, ast.LtE), (ast.Gt, ast.GtE))
_ARITHMETIC: _Swaps = {ast.FloorDiv: ast.Div, ast.Mod: ast.FloorDiv, ast.Pow: ast.Mult}
_ARITHMETIC |= {ast.BitXor: ast.BitAnd} | _both_ways(
    (ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.LShift, ast.RShift), (ast.BitAnd, ast.BitOr)
)
# Positions inside an f-string differ between versions of Python, and the rest are types.
_UNTOUCHED_NODES = (ast.JoinedStr, ast.pattern)
_UNTOUCHED_FIELDS = ("annotation", "returns", "type_params")
_TYPE_MAKERS = frozenset("TypeVar ParamSpec NewType cast Literal Optional Union".split())
_MESSAGE_CALLS = frozenset("debug info warn warning error exception critical".split())
_METADATA_THAT_RUNS = ("__slots__", "__match_args__")


class Edit(NamedTuple):
    family: str
    old: ast.expr | ast.stmt
    new: ast.expr | ast.stmt
    parent: ast.AST


def edits(statement: Statement) -> Iterator[Edit]:
    node = statement.node
    if _is_boilerplate(statement):
        return
    if isinstance(node, ast.stmt):
        for family, new in _of_statement(statement):
            yield Edit(family, node, new, node)
    if isinstance(node, ast.ExceptHandler) and node.type:
        yield Edit("exception", node.type, ast.Tuple([], ast.Load()), node)
    if isinstance(node, ast.Raise) and node.exc:
        raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        name = dotted_name(raised).rpartition(".")[2]
        if name[:1].isupper():
            other = "LookupError" if name in ("RuntimeError", "Exception") else "RuntimeError"
            yield Edit("exception", raised, ast.Name(other, ast.Load()), node)
    for field, part in statement.parts:
        in_message = isinstance(node, ast.Raise) or field == "msg"
        yield from _within(part, node, field, in_message=in_message, at_boundary=False)


def control(statement: Statement) -> Edit | None:
    """A change that keeps the behaviour, so that a test which fails on it is a false kill."""
    node = statement.node
    if _is_boilerplate(statement):
        return None
    if isinstance(node, ast.If | ast.While):
        return Edit(CONTROL, node.test, _negated(_negated(node.test)), node)
    if isinstance(node, ast.Return | ast.Assign) and node.value:
        wrapped = ast.Subscript(ast.Tuple([node.value], ast.Load()), ast.Constant(0), ast.Load())
        return Edit(CONTROL, node.value, wrapped, node)
    return None


def _is_boilerplate(statement: Statement) -> bool:
    if isinstance(statement.node, ast.If):
        return bool(statement.mentions & {"TYPE_CHECKING"}) or "'__main__'" in statement.text
    return (
        statement.function is None
        and isinstance(statement.node, ast.Assign | ast.AnnAssign | ast.AugAssign)
        and any(n[:2] == n[-2:] == "__" and n not in _METADATA_THAT_RUNS for n in statement.binds)
    )


def _of_statement(statement: Statement) -> Iterator[tuple[str, ast.stmt]]:
    node = statement.node
    if isinstance(node, ast.AugAssign) and type(node.op) in _ARITHMETIC:
        yield "arithmetic", _with(node, op=_ARITHMETIC[type(node.op)]())
    # Removing these changes the whole function, even for a test that never runs them.
    if any(isinstance(n, ast.Yield | ast.YieldFrom | ast.NamedExpr) for n in statement.nodes):
        return
    if isinstance(node, ast.Return):
        if node.value is None:
            yield "statement", ast.Pass()
        elif statement.text != "return None":
            yield "return", ast.Return(ast.Constant(None))
    elif isinstance(node, ast.Raise):
        yield "exception", ast.Pass()
    elif statement.function and _is_removable(statement, statement.function):
        yield "statement", ast.Pass()


def _is_removable(statement: Statement, function: Function) -> bool:
    """Not a name's first assignment: without that, any test at all fails on a NameError."""
    node = statement.node
    if isinstance(node, ast.Assign | ast.AugAssign):
        earlier = {arg.arg for arg in ast.walk(function.args) if isinstance(arg, ast.arg)}
        for other in _in_scope_of(function) if statement.binds else ():
            if isinstance(other, ast.Global | ast.Nonlocal):
                earlier.update(other.names)
            elif isinstance(other, ast.Name) and other.lineno < node.lineno:
                earlier.update([other.id] if isinstance(other.ctx, ast.Store) else [])
        return earlier.issuperset(statement.binds)
    return isinstance(node, ast.Expr | ast.Delete | ast.Break | ast.Continue)


def _in_scope_of(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Definition | ast.Lambda | ast.comprehension):
            yield child
            yield from _in_scope_of(child)


def _within(
    node: ast.AST, parent: ast.AST, field: str, *, in_message: bool, at_boundary: bool
) -> Iterator[Edit]:
    if isinstance(node, _UNTOUCHED_NODES) or field in _UNTOUCHED_FIELDS:
        return
    is_limit = isinstance(parent, ast.Slice) or (field == "args" and _called(parent) == "range")
    at_boundary = at_boundary or is_limit or field == "slice" or isinstance(parent, ast.Compare)
    if isinstance(node, ast.expr):
        for family, new in _of_expression(node, in_message, at_boundary):
            yield Edit(family, node, new, parent)
        if is_limit and isinstance(node, ast.Name | ast.Attribute | ast.Call):
            yield Edit("boundary", node, ast.BinOp(node, ast.Add(), ast.Constant(1)), parent)
        if field in ("test", "ifs") and isinstance(node, ast.Name | ast.Attribute | ast.Call):
            yield Edit("boolean", node, _negated(node), parent)
    for name, value in ast.iter_fields(node):
        for index, child in enumerate(value if isinstance(value, list) else [value]):
            is_type = _called(node) in _TYPE_MAKERS and (index == 0 or _called(node) != "cast")
            if isinstance(child, ast.AST) and not is_type:
                yield from _within(
                    child,
                    node,
                    name,
                    in_message=in_message or _called(node) in _MESSAGE_CALLS,
                    at_boundary=at_boundary and isinstance(node, ast.BinOp | ast.UnaryOp),
                )


def _of_expression(
    node: ast.expr, in_message: bool, at_boundary: bool
) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Compare(ops=operators):
            for index, operator in enumerate(operators):
                for family, swaps in (("comparison", _OPPOSITE), ("boundary", _NEIGHBOUR)):
                    if other := swaps.get(type(operator)):
                        changed = [*operators[:index], other(), *operators[index + 1 :]]
                        yield family, _with(node, ops=changed)
        case ast.BinOp(left=ast.Constant(value=str()), op=ast.Mod()):
            pass  # Formatting, not arithmetic.
        case ast.BinOp(op=sign) if type(sign) in _ARITHMETIC:
            yield "arithmetic", _with(node, op=_ARITHMETIC[type(sign)]())
        case ast.UnaryOp(op=ast.USub() | ast.Invert()):
            yield "arithmetic", node.operand
        case ast.UnaryOp(op=ast.Not()):
            yield "boolean", node.operand
        case ast.BoolOp():
            yield "boolean", _with(node, op=ast.Or() if isinstance(node.op, ast.And) else ast.And())
        case ast.Constant(value=bool(truth)):
            yield "boolean", ast.Constant(not truth)
        case ast.Constant(value=int(number) | float(number)):
            yield "boundary" if at_boundary else "constant", ast.Constant(number + 1)
            if at_boundary:
                below = ast.Constant(abs(number - 1))
                yield "boundary", below if number >= 1 else ast.UnaryOp(ast.USub(), below)
        case ast.Constant(value=str(text)) if not in_message:
            yield "constant", ast.Constant(f"XX{text}")
        case ast.Constant(value=bytes(data)) if not in_message:
            yield "constant", ast.Constant(b"XX" + data)


def _called(node: ast.AST) -> str:
    target = node.func if isinstance(node, ast.Call) else None
    target = node.value if isinstance(node, ast.Subscript) else target
    return dotted_name(target).rpartition(".")[2] if target else ""


def _negated(node: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.Not(), node)


def _with(node: _Node, **fields: Any) -> _Node:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed
