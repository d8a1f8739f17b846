"""What a call is for, as far as its name tells."""

import ast
import re

from stepsmith.pycode import callee, last_name

BUILT_IN_READERS = frozenset(
    "abs all any bool dict enumerate float frozenset int isinstance len list max min range repr "
    "round set sorted str sum tuple type zip".split()
)
_LOGGER = re.compile(r"(?i)(?:^|\.)_?(?:log|logger|logging|caplog|warnings)\.\w+$")
_WAITS = frozenset("sleep pump advance wait_for_timeout".split())
_IDLE = _WAITS | {"print", "pprint", "flush"}
_CHECKING = re.compile(
    r"_*(?:(?:assert|verify|expect|should|must)(?:_|[A-Z]|$)"
    r"|check(?:[A-Z]|$|_(?!(?:out|in|call|output|box)(?:_|$))))|.*_should_"
)
_FAILING = re.compile(r"(?i)_*(?:fail(?:_\w*)?|(?:add|log|record|report|test)_?fail(?:ure)?)")


def is_idle(call: ast.Call) -> bool:
    """It prints, logs or waits, and neither acts on the program nor checks it."""
    return last_name(call) in _IDLE or bool(_LOGGER.search(callee(call)))


def is_wait(call: ast.Call | None) -> bool:
    return call is not None and last_name(call) in _WAITS


def acts(node: ast.AST) -> bool:
    """Whether code calls something that may reach the program."""
    calls = (child for child in ast.walk(node) if isinstance(child, ast.Call))
    return any(callee(call) not in BUILT_IN_READERS and not is_idle(call) for call in calls)


def chain_of(call: ast.Call) -> list[ast.Call]:
    """The calls of `expect(x).to_be(1)`, the outermost first."""
    calls = [call]
    node: ast.expr = call.func
    while isinstance(node, ast.Attribute | ast.Call):
        calls += [node] if isinstance(node, ast.Call) else []
        node = node.func if isinstance(node, ast.Call) else node.value
    return calls


def is_checking_name(name: str) -> bool:
    return bool(_CHECKING.match(name))


def is_named_as_a_check(call: ast.Call) -> bool:
    """`verify_lamp(...)`, `assert_that(x).is_true()` and `check.equal(a, b)` are."""
    if last_name(call) == "check" and not call.args:
        return False  # That ticks a box.
    owner = callee(call).partition(".")[0]
    names = [
        *map(last_name, chain_of(call)),
        owner if owner in ("check", "verify", "expect") else "",
    ]
    return any(map(is_checking_name, names))


def discarded_call(statement: ast.stmt) -> ast.Call | None:
    """The call that a statement consists of."""
    return _call(statement.value) if isinstance(statement, ast.Expr) else None


def assigned_call(statement: ast.stmt) -> ast.Call | None:
    return _call(statement.value) if isinstance(statement, ast.Assign | ast.AnnAssign) else None


def _call(value: ast.expr | None) -> ast.Call | None:
    value = value.value if isinstance(value, ast.Await) else value
    return value if isinstance(value, ast.Call) else None


def fails_outright(statement: ast.stmt) -> bool:
    """`raise`, `assert False` or a call such as `pytest.fail()`."""
    match statement:
        case ast.Raise(exc=raised):
            return raised is None or "skip" not in last_name(raised).lower()
        case ast.Assert(ast.Constant(value)):
            return not value
    call = discarded_call(statement)
    if call and last_name(call) == "assertTrue" and call.args:
        return isinstance(call.args[0], ast.Constant) and not call.args[0].value
    return bool(call and _FAILING.fullmatch(last_name(call)))
