"""What runs before a test's first step, and which of it acts on the system under test."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from stepsmith import pycode
from stepsmith.kb.symbols import Module, SourceTree, Symbol
from stepsmith.pycode import Definition, Function, Import, callee

_HOOK = re.compile(r"(?i)(async)?set_?up(_?(class|method|function|module|test_?data))?|prepare")
# These hand over to a base class, or say what to undo afterwards.
_BOOKKEEPING = re.compile(r"(?i)add_?(class|module|async)?_?(cleanup|finalizer)")
_GUARDS = re.compile(r"(?i)skip(_?test)?|x?fail|importorskip")
_DEEPEST_BASE = 10


@dataclass(frozen=True)
class Statement:
    """One statement of a set-up."""

    place: str
    """The name of the function that holds it: `setUp`, or `RigCase.setUp` if it is inherited."""
    node: ast.stmt

    @property
    def code(self) -> str:
        return ast.unparse(self.node)


def is_hook(node: ast.AST) -> bool:
    """Whether the runner calls a function before each test, though no test names it."""
    is_named_so = isinstance(node, Function) and bool(_HOOK.fullmatch(node.name))
    return is_named_so or pycode.is_autouse(node)


def opening_of(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """A hook's statements up to its `yield`, after which it tears down."""
    for statement in block:
        nodes = pycode.walk_outside([statement], Function | ast.Lambda)
        if any(isinstance(node, ast.Yield) for node in nodes):
            yield from opening_of(next(iter(pycode.blocks_of(statement)), []))
            return
        yield statement


def statements_of(members: Iterable[ast.stmt], prefix: str = "") -> list[Statement]:
    """The statements of the hooks among the members of a class or a module."""
    hooks = (member for member in members if isinstance(member, Function) and is_hook(member))
    return [Statement(prefix + hook.name, node) for hook in hooks for node in opening_of(hook.body)]


def names_made(node: ast.stmt) -> list[str]:
    """What an assignment binds, if that is variables and attributes of the test alone."""
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return []
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    parts = (p for t in targets for p in (t.elts if isinstance(t, ast.Tuple | ast.List) else [t]))
    names = [re.sub(r"^(self|cls)\.", "", pycode.dotted_name(part)) for part in parts]
    return names if all(name.isidentifier() for name in names) else []


def only_constructs(node: ast.stmt) -> bool:
    """Whether a statement plainly leaves the system as it was: `self.crane = Crane()`."""
    if names_made(node):
        calls = (call for call in ast.walk(node) if isinstance(call, ast.Call))
        return all(_name_of(call).lstrip("_")[:1].isupper() for call in calls)
    match node:
        case ast.Expr(ast.Await(ast.Call() as call) | (ast.Call() as call)):
            name = _name_of(call)
            return _calls_base(call) or bool(_BOOKKEEPING.match(name) or _GUARDS.fullmatch(name))
        case ast.If(body=body, orelse=orelse):
            return all(map(only_constructs, (*body, *orelse)))
        case ast.Expr(ast.Constant()):
            return True
    idle = Definition | Import | ast.Global | ast.Pass | ast.Raise | ast.Return
    return isinstance(node, idle)


def is_action(node: ast.stmt) -> bool:
    """Whether a statement is there for its effect, as it neither constructs nor binds anything."""
    return not (only_constructs(node) or names_made(node))


def _name_of(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else callee(call)


def _calls_base(call: ast.Call) -> bool:
    owner = call.func.value if isinstance(call.func, ast.Attribute) else call.func
    is_class = pycode.dotted_name(owner).rpartition(".")[2][:1].isupper()
    return callee(owner) == "super" or (is_class and bool(_HOOK.fullmatch(_name_of(call))))


def inherited(
    owner: ast.ClassDef, module: Module, tree: SourceTree, depth: int = 0
) -> list[Statement]:
    """The set-up that a class takes from its bases, as far as their source is known."""
    found: list[Statement] = []
    for base in owner.bases if depth < _DEEPEST_BASE else ():
        symbol = _symbol_of(base, module, tree)
        if symbol and isinstance(symbol.node, ast.ClassDef):
            found += inherited(symbol.node, symbol.module, tree, depth + 1)
            found += statements_of(symbol.node.body, f"{symbol.name}.")
    replaced = {
        member.name
        for member in owner.body
        if isinstance(member, Function)
        and not any(isinstance(n, ast.Call) and _calls_base(n) for n in ast.walk(member))
    }
    return [each for each in found if each.place.rpartition(".")[2] not in replaced]


def _symbol_of(base: ast.expr, module: Module, tree: SourceTree) -> Symbol | None:
    first, *rest = pycode.dotted_name(base).split(".")
    symbol = tree.lookup(module, first) if first else None
    for name in rest:
        symbol = tree.lookup(symbol.module, name) if symbol and symbol.kind == "module" else None
    return symbol


def set_up_in(
    module: Module, owner: ast.ClassDef | None, preamble: Sequence[ast.stmt], tree: SourceTree
) -> tuple[Statement, ...]:
    """All that runs before the first step of a test that is already in a file."""
    of_class = [*inherited(owner, module, tree), *statements_of(owner.body)] if owner else []
    return (*statements_of(module.tree.body), *of_class, *preamble_of(preamble))


def preamble_of(statements: Iterable[ast.stmt]) -> list[Statement]:
    return [Statement("the opening of the test", node) for node in statements]
