"""A check's operands as a formula over leaves, which child/changes.py evaluates on other values."""

import ast
import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stepsmith import pycode
from stepsmith.proving.calls import acts
from stepsmith.proving.steps import statements_in
from stepsmith.pycode import Function, blocks_of, callee, last_name

_NOT_A_LITERAL = object()
# Calls that compute from their arguments alone, and are safe to make again.
_PURE = frozenset("abs all any approx bool isclose isinstance range round".split())
_PURE_METHODS = frozenset({"startswith", "endswith"})
_MAKERS = frozenset("dict float frozenset int list repr set sorted str tuple".split())
_COPIERS = frozenset({"copy", "deepcopy", "dict", "list"})
_DISPLAYS = ast.Dict | ast.Set | ast.ListComp | ast.SetComp | ast.DictComp


def is_literal(node: ast.expr) -> bool:
    return pycode.literal_value(node, _NOT_A_LITERAL) is not _NOT_A_LITERAL


def _is_constant(node: ast.expr) -> bool:
    """A literal that nothing can change later, unlike a list."""
    return is_literal(node) and not isinstance(pycode.literal_value(node), list | dict | set)


def bound_at(statement: ast.stmt) -> set[str]:
    """The names that a statement binds, apart from those in the blocks under it."""
    if isinstance(statement, pycode.Definition):
        return {statement.name}
    inner = {s for block in blocks_of(statement) for s in block}
    nodes = pycode.walk_outside(set(ast.iter_child_nodes(statement)) - inner, ast.stmt)
    return {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}


class Aliases:
    """What a function's names stand for at one of its statements."""

    def __init__(self, function: Function) -> None:
        self._statements = list(statements_in(function.body))
        self._place = {statement: n for n, statement in enumerate(self._statements)}
        self._block = {
            statement: block
            for owner in (function, *self._statements)
            for block in blocks_of(owner)
            for statement in block
        }
        self._bindings: dict[str, list[ast.stmt]] = {}
        for statement in self._statements:
            for name in bound_at(statement):
                self._bindings.setdefault(name, []).append(statement)
        nodes = ast.walk(function)
        self._shared = {
            n for x in nodes if isinstance(x, ast.Nonlocal | ast.Global) for n in x.names
        }

    def bindings(self, name: str) -> list[ast.stmt]:
        return self._bindings.get(name, [])

    def is_shared(self, name: str) -> bool:
        """Whether a function inside this one may bind the name."""
        return name in self._shared

    def origin(self, node: ast.expr, at: ast.stmt) -> str:
        """The code that last gave a name its value, whatever has happened since."""
        name = node.id if isinstance(node, ast.Name) else ""
        earlier = [s for s in self.bindings(name) if self._place[s] < self._place[at]]
        return ast.unparse(getattr(earlier[-1], "value", None) or node if earlier else node)

    def expanded(self, node: ast.expr, at: ast.stmt, *, calls: bool = True) -> ast.expr:
        """An expression with each name replaced by its value, where reading that now is the same.

        Without `calls`, a name that holds the result of a call stays.
        """
        aliases = self

        class Expander(ast.NodeTransformer):
            def visit_Name(self, name: ast.Name) -> ast.expr:
                return aliases._value(name.id, at, calls) or name

        result: ast.expr = Expander().visit(copy.deepcopy(node))
        return result

    def _value(self, name: str, at: ast.stmt, calls: bool) -> ast.expr | None:
        earlier = [s for s in self.bindings(name) if self._place[s] < self._place[at]]
        source = earlier[-1] if earlier and not self.is_shared(name) else None
        match source:
            case ast.Assign([ast.Name()], value) | ast.AnnAssign(
                ast.Name(), value=ast.expr() as value
            ):
                pass
            case _:
                return None
        # It has to run on every way here, and no loop may bring a later binding round.
        block = self._block[source]
        is_repeated = any(
            isinstance(loop, ast.For | ast.AsyncFor | ast.While)
            and source.lineno < loop.lineno <= at.lineno <= other.lineno <= pycode.last_line(loop)
            for other in self.bindings(name)
            for loop in self._statements
        )
        if at.lineno > pycode.last_line(block[-1]) or is_repeated or (acts(value) and not calls):
            return None
        between = self._statements[self._place[source] + 1 : self._place[at]]
        read = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
        if any(read & bound_at(statement) for statement in [source, *between]):
            return None
        value = self.expanded(value, source, calls=calls)
        is_timeless = _is_constant(value) or isinstance(value, ast.Name)
        if is_timeless or not (is_literal(value) or any(_may_change(s, value) for s in between)):
            return value
        return None


def _may_change(statement: ast.stmt, value: ast.expr) -> bool:
    """Whether reading `value` may give something else after a statement."""
    match statement:
        case ast.Assign([ast.Name()], other) | ast.AnnAssign(ast.Name(), value=ast.expr() as other):
            return acts(other) and ast.dump(other) != ast.dump(value)
        case ast.Pass():
            return False
        case ast.Assert(test):
            return acts(test)
        case ast.Expr(ast.Call() as call):
            name = last_name(call)
            is_quiet = name.startswith("assert") and not any(map(acts, call.args))
            return not (is_quiet or name.lower().endswith("step"))
        case ast.With(items):
            return not all(last_name(i.context_expr).lower().endswith("step") for i in items)
    return True


@dataclass
class Formula:
    """Made by `formula_of`."""

    text: str = ""
    nodes: list[ast.expr] = field(default_factory=list)
    leaves: list[dict[str, Any]] = field(default_factory=list)
    is_doubtful: bool = False
    """Whether only a rare value may make it fail, as in `a + b != 10`."""
    calls: int = 0
    """How often the test makes the calls that its leaves come from."""
    are_calls_apart: bool = False
    """Whether statements of their own make them all, as when a request is sent twice."""

    @property
    def reads_one_thing(self) -> bool:
        """Whether it only reads the same value several times."""
        keys = [leaf["same"] for leaf in self.leaves if leaf["role"] != "fixed"]
        return len(keys) > 1 and len(set(keys)) == 1

    @property
    def observes(self) -> bool:
        return any(leaf["role"] == "observed" for leaf in self.leaves)


def formula_of(
    operands: Sequence[ast.expr], at: ast.stmt, aliases: Aliases, *, method: str = ""
) -> Formula:
    """`method` is the assert method that takes the operands. Without one there is one condition."""
    formula = Formula()
    keys: dict[str, int] = {}
    results: set[int | str] = set()

    def leaf(node: ast.expr, *, is_fixed: bool = False, is_truth: bool = False) -> ast.expr:
        value = aliases.expanded(node, at)
        formula.nodes.append(node)
        if acts(value):
            written = aliases.expanded(node, at, calls=False)
            results.add(id(node) if acts(written) else _key(written))
        formula.leaves.append(
            {
                "text": ast.unparse(node),
                "role": "fixed" if is_fixed else _role(value),
                "same": keys.setdefault(_key(value), len(keys)),
                "origin": aliases.origin(node, at),
                "domain": _domain(value) or "truth" * is_truth,
                "literal": ast.unparse(value) if is_literal(value) else "",
            }
        )
        return ast.Subscript(ast.Name("v"), ast.Constant(len(formula.nodes) - 1))

    def part(node: ast.expr, is_truth: bool = False) -> ast.expr:
        match node:
            case _ if is_literal(node):
                return leaf(node)
            case ast.Compare(left, signs, rest):
                return ast.Compare(part(left), signs, [part(side) for side in rest])
            case ast.BoolOp(sign, values):
                return ast.BoolOp(sign, [part(value, is_truth) for value in values])
            case ast.UnaryOp(sign, operand):
                return ast.UnaryOp(sign, part(operand, is_truth and isinstance(sign, ast.Not)))
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                return ast.BinOp(part(left), sign, part(right))
            case ast.IfExp(test, body, other):
                return ast.IfExp(part(test), part(body), part(other))
            case ast.Tuple(items) | ast.List(items) if _has_no_stars(items):
                return type(node)([part(item) for item in items], ast.Load())
            case ast.Call(ast.Attribute(owner, name), given, []) if name in _PURE_METHODS:
                if _has_no_stars(given):
                    bound = ast.Attribute(part(owner), name)
                    return ast.Call(bound, [part(value) for value in given], [])
            case ast.Call(called, given, named) if _is_pure(node):
                function = leaf(called, is_fixed=True)
                is_class = last_name(node) == "isinstance"
                rest = [leaf(v, is_fixed=True) if is_class else part(v) for v in given[1:]]
                keywords = [ast.keyword(k.arg, leaf(k.value, is_fixed=True)) for k in named]
                return ast.Call(function, [part(given[0]), *rest], keywords)
        return leaf(node, is_truth=is_truth)

    is_class = method.endswith("IsInstance")
    parts = [
        leaf(node, is_fixed=True) if is_class and place else part(node, not method)
        for place, node in enumerate(operands)
    ]
    formula.text = ast.unparse(ast.Tuple(parts, ast.Load()))
    formula.calls = len(results)
    formula.are_calls_apart = all(isinstance(result, str) for result in results)
    # A named constant is what the check expects, unless it is all that the check reads.
    role = "expected" if formula.observes else "observed"
    for each in formula.leaves:
        each["role"] = role if each["role"] == "named" else each["role"]
    kinds = {type(node) for operand in parts for node in ast.walk(operand)}
    is_negative = bool(kinds & {ast.NotEq, ast.NotIn, ast.Not}) or "Not" in method
    formula.is_doubtful = is_negative and (ast.BinOp in kinds or "Regex" in method)
    return formula


def _key(value: ast.expr) -> str:
    """The same for two expressions that read one thing, even if one of them copies it."""
    match value:
        case ast.Call(ast.Attribute(inner, "copy"), [], []):
            return _key(inner)
        case ast.Call(args=[inner], keywords=[]) if last_name(value) in _COPIERS:
            return _key(inner)
    return ast.dump(value)


def _has_no_stars(nodes: Sequence[ast.expr]) -> bool:
    return not any(isinstance(node, ast.Starred | ast.GeneratorExp) for node in nodes)


def _is_pure(call: ast.Call) -> bool:
    is_known = callee(call).removeprefix("pytest.").removeprefix("math.") in _PURE
    if last_name(call) in ("all", "any") and call.args:
        is_known &= isinstance(call.args[0], ast.List | ast.Tuple)
    return is_known and bool(call.args) and _has_no_stars(call.args)


def _role(value: ast.expr) -> str:
    name = "" if isinstance(value, ast.Call) else last_name(value)
    if name == "ANY" or isinstance(value, ast.GeneratorExp | ast.Lambda):
        return "fixed"
    if isinstance(value, ast.Constant) and value.value is None:
        return "fixed"
    if not any(isinstance(node, ast.Name) for node in ast.walk(value)):
        return "expected"
    return "named" if len(name) > 1 and name.isupper() and pycode.dotted_name(value) else "observed"


def _domain(value: ast.expr) -> str:
    """What is known of all the values that an expression can have."""
    if isinstance(value, ast.Call) and callee(value) == "len":
        return "count"
    if isinstance(value, ast.Call) and last_name(value) == "count" and value.args:
        return "count"
    if isinstance(value, ast.JoinedStr) and pycode.strings_in(value):
        return "text"
    is_made = isinstance(value, ast.Call) and callee(value) in _MAKERS
    return "typed" if is_made or isinstance(value, _DISPLAYS | ast.Compare) else ""
