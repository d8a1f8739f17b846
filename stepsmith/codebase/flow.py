"""Following types through the statements of a test."""

import ast
from dataclasses import dataclass, field
from pathlib import Path

from stepsmith import pycode
from stepsmith.codebase.types import Many, Type, Types
from stepsmith.kb.symbols import Module
from stepsmith.pycode import Function
from stepsmith.records import Need

_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
_Assignment = ast.Assign | ast.AnnAssign | ast.NamedExpr
_Loop = ast.For | ast.AsyncFor | ast.comprehension
_InnerScope = Function | ast.Lambda | _Comprehension
_Declaration = ast.Import | ast.ImportFrom | ast.ClassDef
_Typed = ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.List | ast.ListComp | ast.Await
_UNBOUND = (None,)


@dataclass
class Flow:
    """The type of every name, attribute and call that a walk came by."""

    types: Types
    module: Module
    variables: dict[str, Type | None]
    seen: dict[ast.expr, Type | None] = field(default_factory=dict)

    def run(self, code: str) -> "Flow":
        """A new flow: this one's variables, carried through some code."""
        flow = Flow(self.types, self.module, dict(self.variables))
        if tree := pycode.parse(code):
            flow.walk(tree)
        return flow

    def walk(self, node: ast.AST) -> None:
        if isinstance(node, _Assignment):
            self._assign(node)
        elif isinstance(node, _Loop):
            self.walk(node.iter)
            found = self.seen.get(node.iter)
            self._bind(node.target, found.element if isinstance(found, Many) else None)
            rest = node.ifs if isinstance(node, ast.comprehension) else [*node.body, *node.orelse]
            for part in rest:
                self.walk(part)
        elif isinstance(node, _InnerScope):
            self._inner_scope(node)
        elif isinstance(node, ast.If):
            self._branches(node)
        elif isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store):
                self.variables[node.id] = None
        else:
            if isinstance(node, _Declaration):
                self.variables |= dict.fromkeys(pycode.names_in([node]).bound)
            elif isinstance(node, ast.ExceptHandler) and node.name:
                self.variables[node.name] = None
            for child in ast.iter_child_nodes(node):
                self.walk(child)
        if isinstance(node, _Typed):
            self.seen[node] = self.types.of(node, self.variables, self.module)

    def _assign(self, node: _Assignment) -> None:
        if node.value:
            self.walk(node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            self._bind(target, self.seen.get(node.value) if node.value else None)

    def _bind(self, target: ast.expr, found: Type | None) -> None:
        self.walk(target)
        if isinstance(target, ast.Name):
            self.variables[target.id] = found

    def _branches(self, node: ast.If) -> None:
        self.walk(node.test)
        before, outcomes = self.variables, []
        for block in (node.body, node.orelse):
            self.variables = dict(before)
            for statement in block:
                self.walk(statement)
            outcomes.append(self.variables)
        first, second = outcomes
        self.variables = {
            name: found if first.get(name, found) == found else None
            for name, found in (first | second).items()
        }

    def _inner_scope(self, node: _InnerScope) -> None:
        outer = self.variables
        self.variables = dict(outer)
        if isinstance(node, _Comprehension):
            children = [*node.generators]
            children += [c for c in ast.iter_child_nodes(node) if c not in node.generators]  # type: ignore[misc]
        else:
            arguments = (a.arg for a in ast.walk(node.args) if isinstance(a, ast.arg))
            self.variables |= dict.fromkeys(arguments)
            children = list(ast.iter_child_nodes(node))  # type: ignore[arg-type]
        for child in children:
            self.walk(child)
        self.variables = outer
        if isinstance(node, Function):
            outer[node.name] = None


class Flows:
    """Flows for the points of many tests, sharing the work on their common beginnings."""

    def __init__(self, types: Types) -> None:
        self.types = types
        self._known: dict[tuple[object, ...], dict[str, Type | None]] = {}

    def at(self, earlier: tuple[str, ...], needs: tuple[Need, ...], near: Path) -> Flow:
        module = self.types.module_of(needs, near)
        given = {
            need.name: self.types.of_need(need, near, module)
            for need in needs
            if need.kind in ("fixture", "parameter")
        }
        flow, bindings, folder = Flow(self.types, module, given), module.bindings, str(near.parent)
        for code in (*(need.code for need in needs if need.kind == "setup"), *earlier):
            # The same code on the same inputs leaves the same types.
            used = pycode.names(code)
            inputs = [flow.variables.get(n, bindings.get(n, _UNBOUND)[-1]) for n in used.free]
            key = (code, folder, *inputs)
            if key not in self._known:
                after = flow.run(code).variables
                self._known[key] = {name: after.get(name) for name in used.bound}
            flow.variables |= self._known[key]
        return flow
