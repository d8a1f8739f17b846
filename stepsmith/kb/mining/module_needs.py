"""What the top-level names of one file need: imports, constants, helpers and local fixtures."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from stepsmith import pycode
from stepsmith.files import relative_path
from stepsmith.kb.symbols import Module, SourceTree
from stepsmith.kb.symbols.module import alias_of, is_main_guard
from stepsmith.pycode import (
    Definition,
    Function,
    Import,
    bound_by,
    fixture_name,
    is_test,
    parameter_names,
)
from stepsmith.records import Need

_MUTATORS = frozenset({"append", "extend", "insert", "add", "update", "setdefault"})
_HOOKS = frozenset(
    f"{stage}{scope}"
    for stage in ("setup", "teardown")
    for scope in ("", "_module", "module", "_function")
)


def changed_by(statement: ast.stmt) -> str:
    """The name whose value a statement fills in: `x["a"] = 1`, `x.append(2)`."""
    target: ast.expr | None = None
    if isinstance(statement, ast.Assign) and not isinstance(statement.targets[0], ast.Name):
        target = statement.targets[0]
    elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        method = statement.value.func
        target = method if isinstance(method, ast.Attribute) and method.attr in _MUTATORS else None
    while isinstance(target, ast.Attribute | ast.Subscript):
        target = target.value
    return target.id if isinstance(target, ast.Name) else ""


def acts_unnamed(statement: ast.stmt) -> bool:
    """Whether the runner uses a top-level definition though no test names it."""
    if isinstance(statement, ast.ClassDef):
        # pyATS connects to the devices in one such class, and lets go of them in the other.
        bases = map(pycode.dotted_name, statement.bases)
        return any(base.endswith(("CommonSetup", "CommonCleanup")) for base in bases)
    if not isinstance(statement, Function):
        return any(name in ("pytestmark", "pytest_plugins") for name in bound_by(statement))
    is_hook = statement.name.lower() in _HOOKS or statement.name.startswith("pytest_")
    return is_hook or pycode.is_autouse(statement)


class ModuleNeeds:
    def __init__(self, module: Module, tree: SourceTree, root: Path) -> None:
        self.module = module
        self.tree = tree
        self.root = root
        self._names: dict[ast.AST, pycode.Names] = {}
        self._direct: dict[str, tuple[list[Need], list[str]]] = {}
        self._closures: dict[str, list[Need]] = {}

    def names(self, node: ast.AST) -> pycode.Names:
        if node not in self._names:
            self._names[node] = pycode.names_in([node])
        return self._names[node]

    def free(self, nodes: Iterable[ast.AST], shadowed: frozenset[str] = frozenset()) -> list[str]:
        """The names that a run of nodes reads from outside, with built-ins that are shadowed."""
        shadowed |= self._shadowed
        free: dict[str, None] = {}
        bound: set[str] = set()
        for node in nodes:
            names = self.names(node)
            read = list(names.free)
            if shadowed:
                used = (child.id for child in ast.walk(node) if isinstance(child, ast.Name))
                read += (name for name in used if name in shadowed and name not in names.bound)
            free.update((name, None) for name in read if name not in bound)
            bound.update(names.bound)
        return list(free)

    def of(self, name: str) -> list[Need]:
        """Everything that a top-level name needs, itself last."""
        if name not in self._closures:
            self._closures[name] = list(dict.fromkeys(self._closure(name, set())))
        return self._closures[name]

    def of_all(self, nodes: Iterable[ast.AST]) -> list[Need]:
        return [need for name in self.free(nodes) for need in self.of(name)]

    def fixture(self, name: str) -> tuple[list[Need], str]:
        """What brings a fixture into this file, if anything must, and the file that defines it."""
        if local := self._local_fixtures.get(name):
            return self.of(local), relative_path(self.module.path, self.root)
        symbol = self.tree.lookup(self.module, name)
        if symbol and fixture_name(symbol.node):
            return self.of(name), relative_path(symbol.module.path, self.root)
        if offered := self.tree.fixtures(self.module.path).get(name):
            return [], relative_path(offered.module.path, self.root)
        is_imported = symbol is not None and symbol.kind == "external"
        return self.of(name) if is_imported and symbol and "." in symbol.name else [], ""

    @cached_property
    def binders(self) -> dict[str, list[ast.stmt]]:
        """The top-level statements that give each name its value."""
        found: dict[str, list[ast.stmt]] = {}
        by_helpers: dict[str, list[ast.stmt]] = {}
        for statement in self.module.tree.body:
            if is_main_guard(statement):
                continue
            for name in bound_by(statement):
                if isinstance(statement, Definition):
                    found.pop(name, None)
                found.setdefault(name, []).append(statement)
            earlier = found.get(changed_by(statement))
            if earlier and not isinstance(earlier[0], Import):
                earlier.append(statement)
            for name in self._globals_set_by(statement):
                sets_up = acts_unnamed(statement) or fixture_name(statement)
                (found if sets_up else by_helpers).setdefault(name, []).append(statement)
        return by_helpers | found

    def _globals_set_by(self, node: ast.stmt) -> list[str]:
        if not isinstance(node, Function) or is_test(node):
            return []
        if not any("global " in line for line in self.module.lines[node.lineno : node.end_lineno]):
            return []
        assigned = pycode.names_in(node.body).bound
        declared = (child for child in ast.walk(node) if isinstance(child, ast.Global))
        return list({name: None for child in declared for name in child.names if name in assigned})

    @cached_property
    def _shadowed(self) -> frozenset[str]:
        return pycode.ALWAYS_DEFINED.intersection(self.binders)

    @cached_property
    def _local_fixtures(self) -> dict[str, str]:
        functions = (node for node in self.module.tree.body if isinstance(node, Function))
        return {name: node.name for node in functions if (name := fixture_name(node))}

    def _closure(self, name: str, seen: set[str]) -> Iterator[Need]:
        if name in seen:
            return
        seen.add(name)
        if name not in self._direct:
            self._direct[name] = self._resolve(name)
        needs, rests_on = self._direct[name]
        for other in rests_on:
            yield from self._closure(other, seen)
        yield from needs

    def _resolve(self, name: str) -> tuple[list[Need], list[str]]:
        statements = self.binders.get(name)
        if not statements:
            return self._star_imports(name), []
        imports = [statement for statement in statements if isinstance(statement, Import)]
        others = [statement for statement in statements if not isinstance(statement, Import)]
        # `import a.b` and `import a.c` add up; any other import replaces the one before.
        if imports and not all(isinstance(statement, ast.Import) for statement in imports):
            imports = imports[-1:]
        needs = [need for statement in imports for need in self._imports(statement, name)]
        if not others:
            return needs, []
        code = "\n".join(self.module.code([statement]) for statement in others)
        rests_on = [other for statement in others for other in self.free([statement])]
        for node in others:
            if isinstance(node, Function) and fixture_name(node):
                asked = (self._local_fixtures.get(other) for other in parameter_names(node))
                rests_on += filter(None, asked)
        return [*needs, Need("definition", name, code)], rests_on

    def _imports(self, statement: Import, name: str) -> Iterator[Need]:
        for alias in alias_of(statement, name):
            if isinstance(statement, ast.Import):
                file = self._beside(alias.name, 0)
            else:
                file = "" if statement.module else self._beside(alias.name, statement.level)
                file = file or self._beside(statement.module or "", statement.level)
            yield Need("import", name, pycode.import_alone(statement, alias), file)

    def _beside(self, dotted: str, level: int) -> str:
        """The file of a module that can only be imported this way from the test's own folder."""
        path = self.tree.locate(dotted, self.module.path, level or 1)
        if path and not level and self.tree.locate(dotted, self.module.path) != path:
            return ""
        return relative_path(path, self.root) if path else ""

    def _star_imports(self, name: str) -> list[Need]:
        stars: Sequence[ast.ImportFrom] = self._opaque_stars
        for star in self.module.stars:
            source = self.tree.star_source(self.module, star)
            if source and self.tree.exports(source, name):
                stars = [star]
        if not stars:
            return []
        file = self._beside(stars[0].module or "", stars[0].level) if len(stars) == 1 else ""
        return [Need("import", name, "\n".join(dict.fromkeys(map(ast.unparse, stars))), file)]

    @cached_property
    def _opaque_stars(self) -> list[ast.ImportFrom]:
        """The star imports that may supply a name which nothing in the tree defines."""
        sources = {star: self.tree.star_source(self.module, star) for star in self.module.stars}
        covered = {star.module or "" for star, source in sources.items() if source is None}
        opaque = []
        for star, source in sources.items():
            further = self.tree.unresolved_stars(source) - covered if source else set()
            if source is None or (further and source.exported is None):
                opaque.append(star)
                covered |= further
        return opaque
