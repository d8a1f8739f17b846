"""What a function's names stand for, and what is known to hold, at each of its statements."""

import ast
import copy
from collections.abc import Iterator

from stepsmith import pycode
from stepsmith.proving.calls import acts, discarded_call, fails_outright, is_named_as_a_check
from stepsmith.proving.steps import statements_in
from stepsmith.pycode import Function, blocks_of, last_name

_NOT_A_LITERAL = object()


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
                return aliases._value(name, at, calls) or name

        result: ast.expr = Expander().visit(copy.deepcopy(node))
        return result

    def source(self, node: ast.expr, at: ast.stmt) -> tuple[ast.stmt, ast.expr] | None:
        """The assignment that gave a name its value, if only one can have, and that value."""
        name = node.id if isinstance(node, ast.Name) else ""
        earlier = [s for s in self.bindings(name) if self._place[s] < self._place[at]]
        if not earlier or self.is_shared(name) or not (value := assigned(earlier[-1], name)):
            return None
        source = earlier[-1]
        # It has to run on every way here, and no loop may bring a later binding round.
        block = self._block[source]
        is_repeated = any(
            isinstance(loop, ast.For | ast.AsyncFor | ast.While)
            and source.lineno < loop.lineno <= at.lineno <= other.lineno <= pycode.last_line(loop)
            for other in self.bindings(name)
            for loop in self._statements
        )
        return None if at.lineno > pycode.last_line(block[-1]) or is_repeated else (source, value)

    def between(self, first: ast.stmt, second: ast.stmt) -> list[ast.stmt]:
        return self._statements[self._place[first] + 1 : self._place[second]]

    def before(self, at: ast.stmt) -> list[ast.stmt]:
        return self._statements[: self._place[at]]

    def _value(self, name: ast.Name, at: ast.stmt, calls: bool) -> ast.expr | None:
        if not (found := self.source(name, at)):
            return None
        source, written = found
        between = self.between(source, at)
        if (acts(written) and not calls) or _rebinds([source, *between], written):
            return None
        value = self.expanded(written, source, calls=calls)
        is_timeless = _is_constant(value) or isinstance(value, ast.Name)
        if is_timeless or not (is_literal(value) or may_change(between, value)):
            return value
        return written if isinstance(written, ast.Name) else None

    def guards(self, at: ast.stmt) -> Iterator[tuple[ast.If, bool]]:
        """Each `if` that quietly keeps a statement from running, and the outcome that lets it run.

        There are none where the way round the statement may end in a failure.
        """
        for guard in [] if any(map(fails_outright, self._statements)) else self.before(at):
            if not isinstance(guard, ast.If):
                continue
            body, other = list(statements_in(guard.body)), list(statements_in(guard.orelse))
            is_ahead = at in statements_in(self._block[guard]) and _leaves_quietly(guard.body)
            if at in body or at in other or is_ahead:
                avoided = other if at in body else body
                between = [s for s in self.between(guard, at) if s not in avoided]
                is_current = not (may_change(between, guard.test) or _rebinds(between, guard.test))
                if is_current and not any(map(_checks, avoided)):
                    yield guard, at in body


def _rebinds(statements: list[ast.stmt], value: ast.expr) -> bool:
    read = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
    return any(read & bound_at(statement) for statement in statements)


def may_change(statements: list[ast.stmt], value: ast.expr) -> bool:
    """Whether reading `value` may give something else after some statements."""
    return any(_may_change(statement, value) for statement in statements)


def _may_change(statement: ast.stmt, value: ast.expr) -> bool:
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
            is_printed = name == "print" and not acts(call)
            return not (is_quiet or is_printed or name.lower().endswith("step"))
        case ast.With(items):
            return not all(last_name(i.context_expr).lower().endswith("step") for i in items)
    return True


def assigned(statement: ast.stmt, name: str) -> ast.expr | None:
    """The value that a statement gives a name, also in `a = b = x` and `a, b = x, y`."""
    match statement:
        case ast.Assign(targets, value):
            pairs = [(target, value) for target in targets]
        case ast.AnnAssign(target, value=ast.expr() as value):
            pairs = [(target, value)]
        case _:
            return None
    for left, right in pairs:
        if isinstance(left, ast.Name) and left.id == name:
            return right
        has_star = any(isinstance(node, ast.Starred) for node in ast.walk(statement))
        if isinstance(left, ast.Tuple) and isinstance(right, ast.Tuple) and not has_star:
            pairs += zip(left.elts, right.elts, strict=False)
    return None


def _leaves_quietly(block: list[ast.stmt]) -> bool:
    call = discarded_call(block[-1])
    is_skip = call is not None and last_name(call) in ("skip", "skipTest", "xfail")
    return is_skip or isinstance(block[-1], ast.Return | ast.Continue | ast.Break)


def _checks(statement: ast.stmt) -> bool:
    call = discarded_call(statement)
    return isinstance(statement, ast.Assert) or bool(call and is_named_as_a_check(call))
