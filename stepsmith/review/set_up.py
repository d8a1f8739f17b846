"""The code that runs before a test's first step, as its reviewer is shown it."""

import ast
from collections.abc import Iterator
from itertools import groupby

from stepsmith import pycode
from stepsmith.generation.results import SetUp
from stepsmith.generation.writing.set_up import inherited, statements_of
from stepsmith.kb.mining.decorators import supplied_parameters
from stepsmith.kb.mining.generated import FoundTest
from stepsmith.kb.mining.outline import Outline
from stepsmith.kb.symbols import Module, SourceTree, Symbol
from stepsmith.pycode import Function, callee, fixture_name, parameter_names, strings_in


def set_up_of(test: FoundTest, module: Module, tree: SourceTree) -> tuple[SetUp, ...]:
    """Fixtures, each after those that it asks for; then hooks; then the test's opening lines."""
    outline, owner = test.outline, test.outline.owner
    found = list(_fixtures(test, module, tree))
    hooks = statements_of(_hooks(module.tree.body))
    if owner:
        hooks += [*inherited(owner, module, tree), *statements_of(_hooks(owner.body))]
    for place, statements in groupby(hooks, key=lambda statement: statement.place):
        found.append(SetUp(place, "\n".join(statement.code for statement in statements)))
    if outline.preamble:
        found.append(SetUp("the opening of the test", module.code(outline.preamble)))
    return tuple(found)


def _hooks(members: list[ast.stmt]) -> list[ast.stmt]:
    """Without the fixtures, which are shown whole."""
    return [member for member in members if not fixture_name(member)]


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
            yield SetUp(f"the fixture {name}", symbol.module.code([symbol.node]))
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
