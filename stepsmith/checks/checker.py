"""All the checks on one step, in one place."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from stepsmith import pycode
from stepsmith.checks.api import api_problems
from stepsmith.checks.failing import Failing, opens_with_a_check
from stepsmith.checks.hazards import hazards
from stepsmith.checks.problems import Problem, undefined
from stepsmith.checks.vacuity import reversed_bounds
from stepsmith.checks.values import Values
from stepsmith.codebase.dependencies import Dependencies, is_helper
from stepsmith.codebase.flow import Flow, Flows
from stepsmith.codebase.scope import Scope
from stepsmith.codebase.types import Named, Types
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.symbols import SourceTree, Symbol, public_api
from stepsmith.marks import met_by
from stepsmith.pycode import Function
from stepsmith.records import Need, Pair

_NOTHING = "the code does nothing"
_Leaving = ast.Return | ast.Yield | ast.YieldFrom


@lru_cache(maxsize=4096)
def syntax_problem(code: str) -> str:
    """Why the code cannot stand as the body of a step, or ""."""
    try:
        tree = pycode.parse_source(code)
        idle = (ast.Pass, ast.Import, ast.ImportFrom)
        if all(isinstance(n, idle) or _is_bare_value(n) for n in tree.body):
            return _NOTHING
        pycode.check_compiles(f"async def test():\n{pycode.indent(code)}")
    except SyntaxError as error:
        return f"the code is not valid Python: {error.msg}"
    at_once = pycode.walk_outside([tree], Function | ast.Lambda)
    if any(isinstance(node, _Leaving) for node in at_once):
        return "the code returns or yields, so the later steps would not run"
    return ""


def _is_bare_value(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(targets=[ast.Name(id=target)], value=ast.Name(id=source)):
            return target == source
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant | ast.Name)


class Checker:
    """`hidden` files, such as held-out tests, are treated as absent from the source."""

    def __init__(self, kb: KnowledgeBase, hidden: Collection[Path] = (), python: str = "") -> None:
        self.python = python
        self.kb = kb
        self.tree = SourceTree([*kb.roots, *kb.framework], hidden)
        self.types = Types(self.tree, kb.framework or kb.roots)
        self.dependencies = Dependencies(kb, self.tree)
        self.failing = Failing(kb.pairs, self.types)
        self._values = Values(kb.pairs)
        self._flows = Flows(self.types)
        self.members = lru_cache(maxsize=16384)(self._members)

    def check(
        self,
        text: str,
        code: str,
        scope: Scope,
        needs: Sequence[Need] = (),
        *,
        examples: Sequence[Pair] = (),
        verifies: bool = False,
        near: Path | None = None,
    ) -> list[Problem]:
        """The problems of a step's code, which draws in `needs` on top of what `scope` has.

        `near` is the test's file; without one, imports are resolved as for the first example.
        """
        tree = pycode.parse(code)
        if met_by(code):
            if verifies or opens_with_a_check(text):
                return [Problem("cannot-fail", "the step expects something, and has no code")]
            return []
        if (problem := syntax_problem(code)) or tree is None:
            return [Problem("empty" if problem == _NOTHING else "syntax", problem)]
        supplied = {need.name for need in needs if need.kind != "mark"} | {"self"}
        problems = [
            undefined(name)
            for name in pycode.names(code).free
            if name not in scope and name not in supplied
        ]
        every_need = _together(scope, needs)
        flow = self.flow(scope, needs, near or self.place_of(examples)).run(code)
        problems += api_problems(tree, flow, self.may_be_extra)
        problems += self._values.problems(text, code, _definitions(scope, every_need))
        problems += self.failing.problems(tree, flow, text, verifies)
        problems += reversed_bounds(text, tree)
        imports = {need.name: need.code for need in every_need if need.kind == "import"}
        problems += hazards(text, code, imports, (pair.code for pair in examples))
        return list(dict.fromkeys(problems))

    def flow(self, scope: Scope, needs: Sequence[Need], near: Path) -> Flow:
        """The types of a test's variables at one point."""
        every_need = _together(scope, needs)
        return self._flows.at(scope.code, every_need, near)

    def rival_imports(self, pair: Pair, used: Collection[str], scope: Scope) -> Iterator[str]:
        """Names that a pair imports, and that the test has already as something else."""
        near = self.place_of([pair])
        for need in pair.needs:
            ours = scope.needs.get(need.name)
            if need.kind == "import" and need.name in used and ours and ours.code != need.code:
                meant, found = (
                    self.types.of_need(n, near, self.types.module_of((n,), near))
                    for n in (need, ours)
                )
                if meant and found and meant != found:
                    yield f"`{need.name}` is something else in this test than in the known step"

    def place_of(self, examples: Sequence[Pair]) -> Path:
        pairs = (pair for pair in (*examples, *self.kb.pairs[:1]) if pair.root)
        pair = next(pairs, None)
        return Path(pair.root, pair.file) if pair else self.kb.path / "test.py"

    def _members(self, pair: Pair, owner: str) -> Collection[str]:
        """The members of an enum or a class of constants that a pair's code names."""
        match pycode.parse(owner):
            case ast.Module(body=[ast.Expr(value=node)]):
                module = self.types.module_of(pair.needs, self.place_of([pair]))
                found = self.types.of(node, {}, module)
                if isinstance(found, Named) and found.symbol.kind == "class":
                    members = self.types.own_members(found.symbol).items()
                    return [name for name, symbol in members if symbol.kind == "variable"]
        # Without its source, what the pairs show of it has to do.
        return self._constants_in_use.get(owner, ())

    @cached_property
    def _constants_in_use(self) -> dict[str, list[str]]:
        found: dict[str, dict[str, None]] = {}
        for code in dict.fromkeys(pair.code for pair in self.kb.pairs):
            for owner, name in re.findall(r"(?<![\w.])((?:\w+\.)*[A-Z]\w*)\.(\w+)\b(?!\()", code):
                found.setdefault(owner, {})[name] = None
        return {owner: list(names) for owner, names in found.items()}

    def may_be_extra(self, name: str, cls: Symbol) -> bool:
        """An object may be of a subclass of the type that its annotation names."""
        return any(
            cls.name in {base.name for base in self.types.lineage(other)[0]}
            for other in self._holders.get(name, ())
        )

    @cached_property
    def api(self) -> list[Symbol]:
        return list(public_api(self.kb.framework, self.tree))

    @cached_property
    def _holders(self) -> dict[str, list[Symbol]]:
        holders: dict[str, list[Symbol]] = {}
        for symbol in self.api:
            if symbol.kind == "class" and getattr(symbol.node, "bases", None):
                for name in self.types.own_members(symbol):
                    holders.setdefault(name, []).append(symbol)
        return holders


def _together(scope: Scope, needs: Sequence[Need]) -> tuple[Need, ...]:
    return (*scope.needs.values(), *(n for n in needs if n.name not in scope or is_helper(n)))


def _definitions(scope: Scope, needs: Sequence[Need]) -> dict[str, str]:
    """The statement that last bound each name."""
    found = {n.name: n.code for n in needs if n.kind in ("definition", "setup", "parameter")}
    for code in scope.code:
        found |= _bindings(code)
    return found


@lru_cache(maxsize=4096)
def _bindings(code: str) -> dict[str, str]:
    tree = pycode.parse(code)
    return {
        name: ast.unparse(statement)
        for statement in (tree.body if tree else ())
        for name in pycode.names_in([statement]).bound
    }
