"""Whether the team's runner would find a test, give it its fixtures, and run it to the end."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from stepsmith import pycode
from stepsmith.checks.environment import Environment
from stepsmith.checks.problems import Problem
from stepsmith.checks.team_code import TeamCode
from stepsmith.codebase.types import Types
from stepsmith.english.wording import pieces
from stepsmith.kb.mining.decorators import supplied_parameters
from stepsmith.kb.mining.outline import Outline, functions_of
from stepsmith.kb.symbols import Module, Symbol
from stepsmith.kb.symbols.paths import folders_above, text_or_nothing
from stepsmith.pycode import Function, callee, fixture_name

_PYTEST_FIXTURES = frozenset(
    "cache capfd capfdbinary caplog capsys capsysbinary capteesys doctest_namespace monkeypatch"
    " pytestconfig pytester record_property record_testsuite_property record_xml_attribute recwarn"
    " request subtests testdir tmp_path tmp_path_factory tmpdir tmpdir_factory".split()
)
_PYTEST_SETTINGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")
# Decorators that are known to supply no argument but those that `supplied_parameters` finds.
_PLAIN_DECORATOR = re.compile(r"(pytest\.)?(mark\.\w+|fixture)|(\w+\.)*patch(\.object|\.dict)?")
_ALWAYS_SKIPS = re.compile(
    r"(pytest\.)?(mark\.)?(skip|xfail)|(unittest\.)?(skip|expectedFailure|SkipTest)|self\.skipTest"
)
_MAY_SKIP = re.compile(r"(\w+\.)*(skipif|skipIf|skipUnless|importorskip)")
_BASES_THAT_COLLECT_NOTHING = {"object", "ABC", "Generic"}


class Runner:
    """What pytest and unittest would make of a file. Other runners get the benefit of the doubt."""

    def __init__(self, types: Types, team: TeamCode, environment: Environment) -> None:
        self._types = types
        self._team = team
        self._environment = environment

    def uncollected(self, outline: Outline, module: Module) -> Iterator[Problem]:
        if why := self._why_uncollected(outline, module):
            message = f"the runner would not run `{outline.node.name}`: {why}"
            yield Problem("uncollected", message, line=outline.node.lineno)

    def _why_uncollected(self, outline: Outline, module: Module) -> str:
        node, owner, settings = outline.node, outline.owner, _settings(module.path)
        if outline.parent:
            return "it is inside another function"
        if fixture_name(node):
            return "it is a fixture"
        for block, held in ((owner.body if owner else [], node), (module.tree.body, owner or node)):
            later = block[block.index(held) + 1 :] if held in block else []
            if any(held.name in pycode.bound_by(statement) for statement in later):
                return f"`{held.name}` is defined again further down"
            if any(re.fullmatch(r"__test__ = (False|0|None)", _assignment(s)) for s in block):
                return "`__test__` is false"
        if not node.name.startswith("test") and "python_functions" not in settings:
            is_custom = node.decorator_list or not self._team_has("def test", "", module)
            return "" if is_custom else "its name does not start with `test`"
        classes, outside = self._lineage(outline, module)
        if any("TestCase" in name for name in outside):
            is_plain = outside == {"TestCase"} and all(
                re.search(r"(?m)^(import|from) unittest\b", cls.module.source)
                and not re.search(
                    r"(?m)^(import|from) (twisted|django|tornado|asynctest)", cls.module.source
                )
                for cls in classes
            )
            if is_plain and isinstance(node, ast.AsyncFunctionDef) and not node.decorator_list:
                return "a unittest.TestCase does not await its tests"
            return ""
        if outside - _BASES_THAT_COLLECT_NOTHING or (
            owner and owner.decorator_list and not _is_plain(owner.decorator_list)
        ):
            return ""
        if self._uses_unittest_alone(module) and not settings:
            return "the suite runs with unittest, which finds only the methods of a TestCase"
        if owner and not owner.name.startswith("Test") and "python_classes" not in settings:
            return f"the name of `{owner.name}` does not start with `Test`"
        if any("__init__" in self._types.own_members(cls) for cls in classes):
            return "pytest passes over a class that has `__init__`"
        return ""

    def _lineage(self, outline: Outline, module: Module) -> tuple[list[Symbol], set[str]]:
        if not outline.owner:
            return [], set()
        return self._types.lineage(Symbol("class", outline.owner.name, module, outline.owner))

    def _team_has(self, word: str, pattern: str, module: Module) -> bool:
        return any(self._team.tests_with(word, pattern, besides=module.path))

    def _uses_unittest_alone(self, module: Module) -> bool:
        return (
            not self._team_has("def test", r"(?m)^(async )?def test|^class Test\w*:", module)
            and not self._team_has("pytest", "", module)
            and self._team_has("TestCase", "", module)
        )

    def missing_fixtures(self, outline: Outline, module: Module) -> Iterator[Problem]:
        """The parameters of a test, or of a fixture, that nothing would fill."""
        node = outline.node
        classes, outside = self._lineage(outline, module)
        if outline.parent or not (outline.is_test or fixture_name(node)):
            return
        if not _is_plain(outline.decorators) or outside - {"TestCase", "object"}:
            return
        supplied = supplied_parameters(node, outline.decorators)
        asked = [name for name in _required(node)[bool(outline.owner) :] if name not in supplied]
        if "TestCase" in outside and outline.is_test:
            for name in asked:
                message = f"a TestCase gives its tests no arguments, so `{name}` is never filled"
                yield Problem("fixture", message, line=node.lineno, name=name)
            return
        for mark in outline.decorators:
            if isinstance(mark, ast.Call) and callee(mark).endswith("usefixtures"):
                asked += pycode.strings_in(mark)
        tree = self._types.tree
        reachable = {*_PYTEST_FIXTURES, *tree.fixtures(module.path), *tree.fixtures_of(module)}
        for cls in classes:
            reachable.update(fixture_name(member) for member in ast.iter_child_nodes(cls.node))
        for name in asked:
            if name not in reachable and (problem := self._missing(name, module)):
                yield Problem("fixture", problem[0], problem[1], node.lineno, name)

    def _missing(self, name: str, module: Module) -> tuple[str, bool] | None:
        """A message, and whether it is certain. None if something may supply the fixture."""
        conftests = (text_or_nothing(f / "conftest.py") for f in folders_above(module.path))
        quoted = rf"[\"'][\w, ]*\b{name}\b[\w, ]*[\"']"
        # Parameters are also given by `pytestmark`, and by the hook `pytest_generate_tests`.
        nearby = (module.source, *conftests)
        if any("parametrize" in text and re.search(quoted, text) for text in nearby):
            return None
        # A factory can make a fixture, and a file outside the suite borrows its fixtures.
        if any(re.search(rf"(?m)^{name} = [\w.]+[(\[]", text) for text in nearby):
            return None
        defined = rf"def {name}\(|name ?= ?[\"']{name}[\"']"
        made = rf"\n{name} = [\w.]+\("
        if re.search(f"{defined}|{made}", self._environment.plugin_source):
            return None
        asking = rf"def test\w*\([^)]*\b{name}\b"
        tree = self._types.tree
        for path in self._team.tests_with(name, asking, besides=module.path):
            other = tree.module_at(path)
            is_explained = not other or re.search(f"{quoted}|{defined}", other.source)
            if (
                other
                and not is_explained
                and name not in tree.fixtures(path) | tree.fixtures_of(other)
            ):
                return None  # The team's tests get it from somewhere that cannot be seen.
        for path in self._team.tests_with(name, rf"fixture\b[^:]*?({defined})", module.path):
            where = Path(*path.parts[-2:]).as_posix()
            return f"the fixture `{name}` is in {where}, which this file cannot reach", True
        is_certain = self._environment.is_the_projects or len(self._team.tests) > 1
        return f"there is no fixture `{name}`", is_certain


def skips(outline: Outline, module: Module, english: str) -> Iterator[Problem]:
    """Skips and expected failures that cover the test, where its English asks for none."""
    if pieces("skip xfail") & pieces(english):
        return
    others = {o.node for o in functions_of(module) if o.is_test and o.node is not outline.node}
    queue: list[tuple[ast.AST, bool]] = [(module.tree, False)]
    for node, is_conditional in queue:
        name = callee(node) if isinstance(node, ast.Call | ast.Attribute) else ""
        if isinstance(node, ast.Call | ast.Attribute) and (
            _ALWAYS_SKIPS.fullmatch(name) or _MAY_SKIP.fullmatch(name)
        ):
            message = f"`{name}` lets the test end without its checks, and no step asks for that"
            yield Problem("skip", message, not is_conditional and _always(node), node.lineno, name)
            continue
        under = is_conditional or isinstance(node, ast.If | ast.ExceptHandler | ast.IfExp)
        queue += ((child, under) for child in ast.iter_child_nodes(node) if child not in others)


def _always(node: ast.expr) -> bool:
    """Whether a skip has no condition, or one that is a constant."""
    name = callee(node)
    condition = node.args[0] if isinstance(node, ast.Call) and node.args else None
    if _MAY_SKIP.fullmatch(name):
        is_fixed = isinstance(condition, ast.Constant) and isinstance(condition.value, bool)
        return is_fixed and ast.unparse(condition or node) != str(name.endswith("Unless"))
    return "mark.xfail" not in name or condition is None or isinstance(condition, ast.Constant)


def _assignment(statement: ast.stmt) -> str:
    return ast.unparse(statement) if isinstance(statement, ast.Assign) else ""


def _is_plain(decorators: list[ast.expr]) -> bool:
    return all(_PLAIN_DECORATOR.fullmatch(callee(decorator)) for decorator in decorators)


def _required(function: Function) -> list[str]:
    args = function.args
    positional = [arg.arg for arg in (*args.posonlyargs, *args.args)]
    named = [a.arg for a, d in zip(args.kwonlyargs, args.kw_defaults, strict=True) if d is None]
    return positional[: len(positional) - len(args.defaults)] + named


def _settings(path: Path) -> str:
    """The text of the files that configure pytest for a test."""
    files = (folder / name for folder in folders_above(path) for name in _PYTEST_SETTINGS)
    return "".join(text for text in map(text_or_nothing, files) if re.search(r"\[\S*pytest", text))
