"""All the checks on one step, in one place."""

import ast
import re
import threading
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from stepsmith import pycode
from stepsmith.checks.api import api_problems
from stepsmith.checks.bounds import bound_problems
from stepsmith.checks.collection import Runner
from stepsmith.checks.environment import Environment, environment_of
from stepsmith.checks.failing import Failing, opens_with_a_check
from stepsmith.checks.hazards import hazards, placeholders
from stepsmith.checks.names import Names
from stepsmith.checks.problems import Problem, undefined
from stepsmith.checks.team_code import TeamCode
from stepsmith.checks.type_checker import TypeChecker
from stepsmith.checks.values import Values
from stepsmith.codebase.dependencies import Dependencies, is_helper
from stepsmith.codebase.flow import Flow, Flows
from stepsmith.codebase.scope import Scope
from stepsmith.codebase.types import Instance, Named, Types
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.symbols import Module, SourceTree, Symbol, public_api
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
    """The checks for one project. Making one reads nothing and starts nothing.

    `hidden` files, such as held-out tests, are treated as absent from the source. `python` is the
    project's interpreter, whose libraries are read. It is never run.
    """

    def __init__(self, kb: KnowledgeBase, hidden: Collection[Path] = (), python: str = "") -> None:
        self.kb = kb
        self.python = python
        self.lock = threading.RLock()
        self.tree = SourceTree([*kb.roots, *kb.framework, *kb.program], hidden)
        self.types = Types(self.tree, kb.framework or kb.roots)
        self.team = TeamCode(kb, hidden)
        self._flows = Flows(self.types)
        self._environment: Environment | None = None
        self._names: Names | None = None
        self.members = lru_cache(maxsize=16384)(self._members)
        self.names_in = lru_cache(maxsize=4)(self._names_in)

    @cached_property
    def dependencies(self) -> Dependencies:
        return Dependencies(self.kb, self.tree)

    @cached_property
    def failing(self) -> Failing:
        return Failing(self.kb.pairs, self.types)

    @cached_property
    def _values(self) -> Values:
        return Values(self.kb.pairs)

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
        """The problems of a step that is in no file yet. It draws in `needs` on top of `scope`.

        `near` is the test's file; without one, imports are resolved as for the first example.
        """
        near = near or self.place_of(examples)
        problems: list[Problem] = []
        if not syntax_problem(code) and (tree := pycode.parse(code)):
            supplied = {need.name for need in needs if need.kind != "mark"} | {"self"}
            free = pycode.names(code).free
            problems += (undefined(n) for n in free if n not in scope and n not in supplied)
            flow = self.flow(scope, needs, near).run(code)
            problems += api_problems(tree, flow, self.may_be_extra)
        problems += self.against_the_step(
            text, code, scope, needs, examples=examples, verifies=verifies, near=near
        )
        return list(dict.fromkeys(problems))

    def against_the_step(
        self,
        text: str,
        code: str,
        scope: Scope,
        needs: Sequence[Need] = (),
        *,
        examples: Sequence[Pair],
        verifies: bool,
        near: Path,
        owner: Symbol | None = None,
    ) -> list[Problem]:
        """Whether the code does what the English says. `owner` is the test's class."""
        if met_by(code):
            if verifies or opens_with_a_check(text):
                return [Problem("cannot-fail", "the step expects something, and has no code")]
            return []
        tree = pycode.parse(code)
        if (problem := syntax_problem(code)) or tree is None:
            return [Problem("empty" if problem == _NOTHING else "syntax", problem)]
        every_need = _together(scope, needs)
        flow = self.flow(scope, needs, near)
        flow.variables["self"] = Instance(owner) if owner else None
        imports = {need.name: need.code for need in every_need if need.kind == "import"}
        return [
            *self._values.problems(text, code, _definitions(scope, every_need)),
            *self.failing.problems(tree, flow.run(code), text, verifies),
            *bound_problems(text, tree),
            *placeholders(text, [code, *(need.code for need in needs)]),
            *hazards(text, code, imports, (pair.code for pair in examples)),
        ]

    def _names_in(self, module: Module) -> tuple[Problem, ...]:
        """What the type checker finds in a whole file."""
        if self._names is None:
            environment = self.environment(module.path)
            checker = TypeChecker(self.tree, self.tree.roots, environment, self.team.hidden)
            self._names = Names(checker, self.tree, self.team, environment)
        return tuple(self._names.problems(module))

    def environment(self, near: Path) -> Environment:
        if self._environment is None:
            inside = self.kb.roots[0] / "test.py" if self.kb.roots else near
            self._environment = environment_of(self.python, inside)
        return self._environment

    def runner(self, near: Path) -> Runner:
        return Runner(self.types, self.team, self.environment(near))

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
