"""The code that runs besides a test's steps, as its reviewer is shown it."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from stepsmith import pycode
from stepsmith.generation.results import SetUp
from stepsmith.generation.writing.set_up import inherited, is_hook, statements_of
from stepsmith.kb.mining.decorators import supplied_parameters
from stepsmith.kb.mining.generated import FoundTest
from stepsmith.kb.mining.outline import Outline
from stepsmith.kb.symbols import Module, SourceTree, Symbol
from stepsmith.pycode import Definition, Function, callee, fixture_name, parameter_names, strings_in


def set_up_of(
    test: FoundTest, module: Module, tree: SourceTree, labels: Mapping[int, str]
) -> tuple[SetUp, ...]:
    """In the order in which it runs, and then the helpers. `labels` are by a marker's line."""
    owner = test.outline.owner
    found = [*_on_import(module), *_fixtures(test, module, tree)]
    hooks = statements_of(_hooks(module.tree.body))
    if owner:
        hooks += [*inherited(owner, module, tree), *statements_of(_hooks(owner.body))]
    for place, statements in groupby(hooks, key=lambda statement: statement.place):
        code = "\n".join(statement.code for statement in statements)
        found.append(SetUp(place, code, is_own="." not in place))
    if frame := _outside_steps(test, module, labels):
        found.append(SetUp("the test, outside its steps", frame, is_own=True))
    return (*found, *_helpers(test.outline, module))


def _hooks(members: list[ast.stmt]) -> list[ast.stmt]:
    """Without the fixtures, which are shown whole."""
    return [member for member in members if not fixture_name(member)]


def _on_import(module: Module) -> Iterator[SetUp]:
    codes = (module.code([node]) for node in module.tree.body if _acts(node))
    if code := "\n".join(code for code in codes if not code.startswith("if __name__")):
        yield SetUp("on import", code, is_own=True)


def _acts(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return not (is_docstring or isinstance(node, pycode.Import) or _defined_by(node))


def _defined_by(node: ast.stmt) -> str:
    match node:
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return name
    return node.name if isinstance(node, Definition) else ""


def _outside_steps(test: FoundTest, module: Module, labels: Mapping[int, str]) -> str:
    """The function with dots for its steps, or "" if nothing in it is left to read."""
    node = test.outline.node
    lines = {n: module.lines[n - 1] for n in _lines_of(node)}
    header = range(node.lineno, pycode.first_line(node.body[0]))
    for number in _lines_of(node.body[0]) if ast.get_docstring(node) is not None else ():
        del lines[number]
    for step in (step for step in test.steps if step.line in labels):
        for number in range(step.line + 1, step.last_line + 1):
            lines.pop(number, None)
    left = [line.strip() for n, line in lines.items() if n not in labels and n not in header]
    if set(left) <= {"", "try:", "finally:"}:
        return ""
    shown: list[str] = []
    filled = [number for number, line in lines.items() if line.strip()]
    for (is_step, margin), group in groupby(
        filled, key=lambda n: (n in labels, pycode.margin_of(lines[n]))
    ):
        numbers = list(group)
        if is_step:
            first, last = labels[numbers[0]], labels[numbers[-1]]
            which = f"steps {first} to {last}" if numbers[1:] else f"step {first}"
            shown.append(f"{margin}...  # {which}")
        else:
            shown += (lines[number] for number in numbers)
    return pycode.dedent("\n".join(shown))


def _lines_of(node: ast.stmt) -> range:
    return range(pycode.first_line(node), pycode.last_line(node) + 1)


def _helpers(outline: Outline, module: Module) -> Iterator[SetUp]:
    """The definitions of the test's own file that it or its set-up uses, directly or not."""
    members = [*module.tree.body, *(outline.owner.body if outline.owner else ())]
    members = [node for node in members if node not in (outline.node, outline.owner)]
    run = [node for node in members if is_hook(node) or fixture_name(node)]
    unused = [node for node in members if _defined_by(node) and node not in run]
    used: list[ast.stmt] = []
    users: Sequence[ast.stmt] = [outline.node, *run]
    while users and unused:
        nodes = (node for user in users for node in ast.walk(user))
        named = {"pytestmark", *(getattr(n, "id", None) or getattr(n, "attr", "") for n in nodes)}
        users = [node for node in unused if _defined_by(node) in named]
        unused = [node for node in unused if node not in users]
        used += users
    if used:
        codes = (module.code([node]) for node in sorted(used, key=lambda node: node.lineno))
        yield SetUp("what it uses from its own file", "\n\n".join(codes), is_own=True)


def _fixtures(test: FoundTest, module: Module, tree: SourceTree) -> Iterator[SetUp]:
    outline = test.outline
    offered = tree.fixtures(module.path) | tree.fixtures_of(module)
    for member in outline.owner.body if outline.owner else ():
        if name := fixture_name(member):
            offered[name] = Symbol("function", name, module, member)
    seen = {"self", "request", *test.ledger.columns}
    seen.update(supplied_parameters(outline.node, outline.decorators))

    def visit(name: str) -> Iterator[SetUp]:
        if name in seen:
            return
        seen.add(name)
        symbol = offered.get(name)
        if symbol and isinstance(symbol.node, Function):
            for other in parameter_names(symbol.node):
                yield from visit(other)
            code, is_own = symbol.module.code([symbol.node]), symbol.module.path == module.path
            yield SetUp(f"the fixture {name}", code, is_own=is_own)
        else:
            yield SetUp(f"the fixture {name}", "")

    automatic = (name for name, symbol in offered.items() if pycode.is_autouse(symbol.node))
    for name in (*automatic, *_asked_by_marks(outline, module), *outline.arguments):
        yield from visit(name)


def _asked_by_marks(outline: Outline, module: Module) -> Iterator[str]:
    holders = [*module.bindings.get("pytestmark", ()), *outline.decorators]
    for node in (node for holder in holders for node in ast.walk(holder)):
        if isinstance(node, ast.Call) and callee(node).endswith("usefixtures"):
            yield from strings_in(node)
