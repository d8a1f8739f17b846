"""What an expression is, as far as the framework's source says. None means "unknown"."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

from stepsmith import pycode
from stepsmith.kb.symbols import Module, SourceTree, Symbol, python_files
from stepsmith.kb.symbols.paths import text_or_nothing
from stepsmith.pycode import Function, callee, fixture_name
from stepsmith.records import Need

_DEEPEST = 12
# Bases from outside the tree that add no members worth knowing about.
_PLAIN_BASES = frozenset({"object", "ABC", "Generic", "Protocol", "Enum", "Flag"})
_SEQUENCES = frozenset({"list", "List", "Sequence", "Iterable", "Iterator", "set", "Set"})
_ASSIGNED_ATTRIBUTE = re.compile(r"\b(\w+)\.(\w+)\s*(?::[^=\n]+)?=(?!=)")


@dataclass(frozen=True)
class Named:
    """A module, class or function itself."""

    symbol: Symbol
    bound: bool = False
    """For a method: its first parameter is filled already."""


@dataclass(frozen=True)
class Instance:
    of: Symbol


@dataclass(frozen=True)
class Many:
    element: "Type"


Type = Named | Instance | Many
Variables = Mapping[str, Type | None]


def decorators_of(node: ast.AST) -> set[str]:
    return {callee(d).rpartition(".")[2] for d in getattr(node, "decorator_list", ())}


@lru_cache(maxsize=4096)
def own_nodes(function: Function) -> tuple[ast.AST, ...]:
    """The nodes of a function's body, without those of the functions inside it."""
    return tuple(pycode.walk_outside(function.body, pycode.Definition | ast.Lambda))


@lru_cache(maxsize=4096)
def _module_of(codes: tuple[str, ...], near: Path) -> Module:
    statements = [node for tree in filter(None, map(pycode.parse, codes)) for node in tree.body]
    return Module(near, near.stem, "", ast.Module(statements, []))


class Types:
    def __init__(self, tree: SourceTree, framework: tuple[Path, ...]) -> None:
        self.tree = tree
        self.framework = framework
        self.lineage = cache(self._lineage)
        self.own_members = cache(self._own_members)
        self.result = cache(self._result)
        self._known_attribute = cache(self._attribute)
        self._in_progress: set[Symbol] = set()

    def of_need(self, need: Need, near: Path, module: Module | None = None) -> Type | None:
        """`module` holds the imports and definitions that stand beside the need."""
        if need.kind == "fixture":
            holder = self.tree.module_at(Path(need.file)) if need.file else module
            fixture = self.tree.fixtures_of(holder).get(need.name) if holder else None
            fixture = fixture or self.tree.fixtures(near).get(need.name)
            match pycode.parse(need.code):
                case ast.Module(body=[ast.AnnAssign(annotation=annotation)]) if module:
                    if found := self.annotated(annotation, module):
                        return found
            return self.result(fixture) if fixture else None
        if need.kind in ("import", "definition") and module:
            return self.of_symbol(self.tree.lookup(module, need.name))
        return None

    def module_of(self, needs: tuple[Need, ...], near: Path) -> Module:
        """The top of a test file that has these needs."""
        codes = (need.code for need in needs if need.kind in ("import", "definition"))
        return _module_of(tuple(dict.fromkeys(codes)), near)

    def of_symbol(self, symbol: Symbol | None, depth: int = 0) -> Type | None:
        if symbol is None or symbol.kind == "external":
            return None
        if symbol.kind != "variable":
            return None if fixture_name(symbol.node) else Named(symbol)
        if len(symbol.module.bindings.get(symbol.name, ())) != 1:
            return None
        return self._assigned(symbol.node, symbol.module, {}, depth)

    def _assigned(self, node: ast.AST, module: Module, local: Variables, depth: int) -> Type | None:
        if isinstance(node, ast.AnnAssign):
            return self.annotated(node.annotation, module)
        if isinstance(node, ast.Assign) and not isinstance(node.targets[0], ast.Tuple):
            return self.of(node.value, local, module, depth + 1)
        return None

    def of(self, node: ast.expr, local: Variables, module: Module, depth: int = 0) -> Type | None:
        if depth > _DEEPEST:
            return None
        match node:
            case ast.Name(id=name):
                if name in local:
                    return local[name]
                return self.of_symbol(self.tree.lookup(module, name), depth + 1)
            case ast.Attribute(value=value, attr=name):
                owner = self.of(value, local, module, depth)
                return self.member(owner, name, depth + 1) if owner else None
            case ast.Call(func=function):
                return self._called(function, local, module, depth)
            case ast.Await(value=value):
                return self.of(value, local, module, depth)
            case ast.Subscript(value=value, slice=index):
                owner = self.of(value, local, module, depth)
                if isinstance(owner, Many):
                    return owner if isinstance(index, ast.Slice) else owner.element
            case ast.List(elts=[element]) | ast.ListComp(elt=element):
                inner = dict.fromkeys(_comprehension_names(node))
                found = self.of(element, {**local, **inner}, module, depth)
                return Many(found) if found else None
        return None

    def _called(
        self, function: ast.expr, local: Variables, module: Module, depth: int
    ) -> Type | None:
        target = self.of(function, local, module, depth)
        if not isinstance(target, Named):
            return None
        if target.symbol.kind == "class":
            return None if self.find(target.symbol, "__new__") else Instance(target.symbol)
        if target.symbol.kind != "function" or "contextmanager" in decorators_of(
            target.symbol.node
        ):
            return None
        result = self.result(target.symbol)
        if target.bound and isinstance(function, ast.Attribute) and _returns_self(target.symbol):
            receiver = self.of(function.value, local, module, depth)
            return Instance(receiver.symbol) if isinstance(receiver, Named) else receiver
        return result

    def annotated(self, node: ast.expr | None, module: Module) -> Type | None:
        match node:
            case ast.Constant(value=str() as text):
                match pycode.parse(text):
                    case ast.Module(body=[ast.Expr(value=inner)]):
                        return self.annotated(inner, module)
            case ast.BinOp(left=inner, right=ast.Constant(value=None)):
                return self.annotated(inner, module)
            case ast.Subscript(value=generic, slice=inner):
                name = pycode.dotted_name(generic).rpartition(".")[2]
                found = self.annotated(inner, module)
                if name == "Optional":
                    return found
                return Many(found) if found and name in _SEQUENCES else None
            case ast.Name() | ast.Attribute():
                named = self.of(node, {}, module)
                if isinstance(named, Named) and named.symbol.kind == "class":
                    return Instance(named.symbol)
        return None

    def _result(self, symbol: Symbol) -> Type | None:
        """What a function returns or a fixture yields, by its annotation or else by its body."""
        node = symbol.node
        if not isinstance(node, Function) or symbol in self._in_progress:
            return None
        yields = [n.value for n in own_nodes(node) if isinstance(n, ast.Yield)]
        if yields and not fixture_name(node):
            return None
        if declared := self.annotated(node.returns, symbol.module):
            return declared.element if yields and isinstance(declared, Many) else declared
        returned = yields or [n.value for n in own_nodes(node) if isinstance(n, ast.Return)]
        values = [
            v for v in returned if v and not (isinstance(v, ast.Constant) and v.value is None)
        ]
        self._in_progress.add(symbol)
        try:
            local = self.locals_of(symbol) if values else {}
            found = {self.of(value, local, symbol.module) for value in values}
        finally:
            self._in_progress.discard(symbol)
        return found.pop() if len(found) == 1 else None

    def locals_of(self, function: Symbol) -> dict[str, Type | None]:
        node, module = function.node, function.module
        assert isinstance(node, Function)
        parameters = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
        local = {arg.arg: self.annotated(arg.annotation, module) for arg in parameters}
        if fixture_name(node):
            fixtures = self.tree.fixtures_of(module)
            for name in [name for name, known in local.items() if not known and name in fixtures]:
                local[name] = self.result(fixtures[name])
        if "self" in local and "." in function.name:
            owner = self.tree.lookup(module, function.name.partition(".")[0])
            local["self"] = Instance(owner) if owner and owner.kind == "class" else None
        stored = [
            n.id
            for n in own_nodes(node)
            if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        ]
        local |= dict.fromkeys(stored)
        for child in own_nodes(node):
            match child:
                case (
                    ast.Assign(targets=[ast.Name(id=name)])
                    | ast.AnnAssign(target=ast.Name(id=name))
                ):
                    if stored.count(name) == 1:
                        local[name] = self._assigned(child, module, local, 0)
        return local

    def member(self, owner: Type, name: str, depth: int = 0) -> Type | None:
        if isinstance(owner, Many):
            return None
        holder = owner.of if isinstance(owner, Instance) else owner.symbol
        if holder.kind == "module":
            return self.of_symbol(self.tree.lookup(holder.module, name), depth)
        found = self.find(holder, name) if holder.kind == "class" else None
        if found is None or (holder.name, name) in self.patched:
            return None
        if found.kind == "class":
            return Named(found)
        if found.kind == "variable":
            if self.is_enum(holder):
                return Instance(holder)
            # Inside a cycle the answer is partial, and must not be kept.
            return (self._attribute if self._in_progress else self._known_attribute)(found, depth)
        decorators = decorators_of(found.node)
        if decorators & {"property", "cached_property", "setter"}:
            return self.result(found) if isinstance(owner, Instance) else None
        is_bound = "classmethod" in decorators or isinstance(owner, Instance)
        return Named(found, bound=is_bound and "staticmethod" not in decorators)

    def _attribute(self, found: Symbol, depth: int) -> Type | None:
        """An attribute has a type if its one assignment, in the class or a method, shows it."""
        if not isinstance(found.node, Function):
            return self._assigned(found.node, found.module, {}, depth)
        method = Symbol("function", found.name, found.module, found.node)
        if method in self._in_progress:
            return None
        name = f"self.{found.name.rpartition('.')[2]}"
        assignments = [
            node
            for node in own_nodes(found.node)
            if isinstance(node, ast.Assign | ast.AnnAssign)
            and pycode.dotted_name(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            == name
        ]
        if len(assignments) != 1:
            return None
        self._in_progress.add(method)
        try:
            return self._assigned(assignments[0], found.module, self.locals_of(method), depth)
        finally:
            self._in_progress.discard(method)

    def find(self, cls: Symbol, name: str) -> Symbol | None:
        classes, _ = self.lineage(cls)
        return next((m[name] for c in classes if name in (m := self.own_members(c))), None)

    def _own_members(self, cls: Symbol) -> dict[str, Symbol]:
        assert isinstance(cls.node, ast.ClassDef)
        members: dict[str, Symbol] = {}
        for node in cls.node.body:
            if isinstance(node, Function | ast.ClassDef):
                if "setter" not in decorators_of(node):
                    qualified = f"{cls.name}.{node.name}"
                    is_class = isinstance(node, ast.ClassDef)
                    members[node.name] = Symbol(
                        "class" if is_class else "function", qualified, cls.module, node
                    )
            else:
                target = getattr(node, "target", None)
                for name in (
                    (target.id,) if isinstance(target, ast.Name) else pycode.names_in([node]).bound
                ):
                    members[name] = Symbol("variable", f"{cls.name}.{name}", cls.module, node)
        for method in cls.node.body:
            for child in ast.walk(method) if isinstance(method, Function) else ():
                if isinstance(child, ast.Attribute) and isinstance(child.ctx, ast.Store):
                    variable = Symbol("variable", f"{cls.name}.{child.attr}", cls.module, method)
                    members.setdefault(child.attr, variable)
        return members

    def _lineage(self, cls: Symbol) -> tuple[list[Symbol], set[str]]:
        """A class and its bases in the tree, and the names of those outside it."""
        classes, outside = [cls], set()
        for current in classes:
            for base in getattr(current.node, "bases", ()):
                base = base.value if isinstance(base, ast.Subscript) else base
                found = self.of(base, {}, current.module, _DEEPEST - 3)
                if not (isinstance(found, Named) and found.symbol.kind == "class"):
                    outside.add(pycode.dotted_name(base).rpartition(".")[2])
                elif found.symbol not in classes:
                    classes.append(found.symbol)
        return classes, outside

    def is_enum(self, cls: Symbol) -> bool:
        return any(name.endswith(("Enum", "Flag")) for name in self.lineage(cls)[1])

    def members(self, owner: Type) -> set[str] | None:
        """Every attribute that something has, or None if it may have others too."""
        if isinstance(owner, Many):
            return None
        holder = owner.of if isinstance(owner, Instance) else owner.symbol
        if holder.kind == "module":
            module = holder.module
            is_open = "__getattr__" in module.bindings or "globals()" in module.source
            return None if is_open or self.tree.unresolved_stars(module) else set(module.bindings)
        if holder.kind != "class":
            return None
        classes, outside = self.lineage(holder)
        names = {name for cls in classes for name in self.own_members(cls)}
        if self.is_enum(holder) and isinstance(owner, Named):
            return names
        is_dynamic = any(
            re.search(r"setattr\(|__dict__|__getattr", cls.module.segment(cls.node))  # type: ignore[arg-type]
            or decorators_of(cls.node) - {"dataclass", "total_ordering", "unique", "final"}
            for cls in classes
            if cls.module.source
        )
        if is_dynamic or outside - _PLAIN_BASES:
            return None
        return names | ({"name", "value"} if self.is_enum(holder) else set())

    @cached_property
    def patched(self) -> frozenset[tuple[str, str]]:
        """Attributes that the framework sets from outside, as (owner's name, attribute)."""
        files = [path for root in self.framework for path in python_files(root)]
        files += (p for root in self.tree.roots for p in python_files(root) if p.stem == "conftest")
        texts = map(text_or_nothing, dict.fromkeys(files))
        return frozenset(
            (owner, name)
            for text in texts
            for owner, name in _ASSIGNED_ATTRIBUTE.findall(text)
            if owner != "self"
        )


def _comprehension_names(node: ast.expr) -> tuple[str, ...]:
    return pycode.names_in(loop.target for loop in getattr(node, "generators", ())).bound


def _returns_self(symbol: Symbol) -> bool:
    assert isinstance(symbol.node, Function)
    values = [n.value for n in own_nodes(symbol.node) if isinstance(n, ast.Return)]
    return bool(values) and all(
        isinstance(value, ast.expr)
        and (callee(value) == "cls" or pycode.dotted_name(value) == "self")
        for value in values
    )
