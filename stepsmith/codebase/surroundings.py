"""What the code at one line of a test file has around it, read from the file itself."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from stepsmith import pycode
from stepsmith.codebase.scope import Scope
from stepsmith.kb.mining.decorators import decorator_text, supplied_parameters
from stepsmith.kb.mining.module_needs import ModuleNeeds
from stepsmith.kb.mining.outline import Header, Outline
from stepsmith.kb.symbols import Module, SourceTree
from stepsmith.records import Need


class Surroundings:
    def __init__(self, module: Module, tree: SourceTree) -> None:
        self.module = module
        self.outer = ModuleNeeds(module, tree, module.path.parent)

    def needs_of(self, names: Iterable[str]) -> list[Need]:
        """The imports and definitions by which the file supplies some names."""
        needs = dict.fromkeys(need for name in names for need in self.outer.of(name))
        return [self._located(need) for need in needs]

    def _located(self, need: Need) -> Need:
        return replace(need, file=str(self.outer.root / need.file)) if need.file else need

    def parameters(self, outline: Outline) -> Iterator[Need]:
        supplied = supplied_parameters(outline.node, outline.decorators)
        for arg in (arg for name, arg in outline.arguments.items() if name != "self"):
            if call := supplied.get(arg.arg):
                yield Need("parameter", arg.arg, decorator_text(call, self.module))
            elif outline.is_test:
                needs, file = self.outer.fixture(arg.arg)
                yield self._located(Need("fixture", arg.arg, ast.unparse(arg), file))
                yield from (self._located(need) for need in needs if need.name != arg.arg)
            else:
                yield Need("parameter", arg.arg, "")

    def start(self, outline: Outline) -> Scope:
        """What a function has before its first statement."""
        given = {need.name: need for need in self.parameters(outline)}
        # The functions around it have run by the time that it is called.
        around: list[str] = []
        parent = outline.parent
        while parent:
            around += pycode.names_in(parent.node.body).bound
            around += (arg.arg for arg in ast.walk(parent.node.args) if isinstance(arg, ast.arg))
            parent = parent.parent
        read = self.outer.free(
            [*outline.node.decorator_list, outline.node.args, *outline.node.body]
        )
        read += _declared_global(outline.node)
        needs = self.needs_of(name for name in read if name not in given and name not in around)
        variables = dict.fromkeys((name for name in around if name not in given), "")
        return Scope(variables, {need.name: need for need in needs} | given)

    def scopes(self, outline: Outline, lines: Sequence[int]) -> Iterator[Scope]:
        """The scope before each of some lines of a function, which have to be in order."""
        scope = self.start(outline)
        parts = [part for part, _ in outline.parts]
        done = 0
        for line in lines:
            while done < len(parts) and _line_of(parts[done]) < line:
                scope = scope.after(self._code(parts[done]))
                done += 1
            later = [name for name in _bound_later(outline, line) if name not in scope]
            yield replace(scope, variables={**dict.fromkeys(later, ""), **scope.variables})

    def _code(self, part: ast.stmt | Header) -> str:
        if isinstance(part, ast.stmt):
            return self.module.code([part])
        if part.text.startswith(("for ", "with ", "async ")):
            return f"{part.text} pass"
        bound = filter(None, (*pycode.names_in(part.nodes).bound, part.binds))
        return "\n".join(f"{name} = _" for name in bound)


def _line_of(part: ast.stmt | Header) -> int:
    return part.line if isinstance(part, Header) else part.lineno


def _declared_global(function: ast.AST) -> list[str]:
    return [n for node in ast.walk(function) if isinstance(node, ast.Global) for n in node.names]


def _bound_later(outline: Outline, line: int) -> Iterator[str]:
    """What an earlier round of a loop may have left behind."""
    for statement in outline.node.body:
        if statement.lineno < line <= (statement.end_lineno or 0):
            loops = (n for n in ast.walk(statement) if isinstance(n, ast.For | ast.While))
            for loop in loops:
                if loop.lineno < line <= (loop.end_lineno or 0):
                    yield from pycode.names_in(loop.body).bound
