"""A file as the type checker is shown it: each fixture's type reaches the tests that use it.

A type checker knows nothing of pytest, so `def test(psu)` gets a first line that binds `psu` to
what its fixture gives. Nothing of this is ever written to a file or run.
"""

import ast
import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from stepsmith import pycode
from stepsmith.kb.mining.decorators import supplied_parameters
from stepsmith.kb.mining.outline import Outline, functions_of
from stepsmith.kb.symbols import Module, SourceTree
from stepsmith.marks import UNRESOLVED, notice_of
from stepsmith.pycode import Function

STUBS = {
    "_stepsmith_fixtures": """
from typing import Any, AsyncIterator, Callable, Coroutine, Iterator, TypeVar, overload
T = TypeVar("T")
@overload
def given(fixture: Callable[..., AsyncIterator[Any] | Coroutine[Any, Any, Any]]) -> Any: ...
@overload
def given(fixture: Callable[..., Iterator[T]]) -> T: ...
@overload
def given(fixture: Callable[..., T]) -> T: ...
"""
}
# The fixtures of pytest itself that tests use most, each with the module and name of its type.
_PYTEST_TYPES = {
    "caplog": ("pytest", "LogCaptureFixture"),
    "capsys": ("pytest", "CaptureFixture"),
    "monkeypatch": ("pytest", "MonkeyPatch"),
    "tmp_path": ("pathlib", "Path"),
}


@dataclass(frozen=True)
class TypedText:
    text: str
    origins: list[int]
    """For each line of the text, its line in the file, or 0 if it was added."""


def typed_text(module: Module, tree: SourceTree, name_of: Callable[[Path], str]) -> TypedText:
    """`name_of` gives the name that a file can be imported by, or ""."""
    lines = list(module.lines)
    fixtures = tree.fixtures(module.path) | tree.fixtures_of(module)
    known = {*fixtures, *_PYTEST_TYPES}
    added: dict[int, list[str]] = {}
    used: list[str] = []
    for outline in functions_of(module):
        first = outline.node.body[0]
        margin = lines[first.lineno - 1].encode()[: first.col_offset].decode()
        if not margin.strip():
            names = [name for name in _fixtures_asked_for(outline) if name in known]
            added[pycode.first_line(first)] = [margin + _binding(name) for name in names]
            used += names
        # The code after an unresolved step would count as unreachable, and go unchecked.
        for node in ast.walk(outline.node) if UNRESOLVED in module.source else ():
            if isinstance(node, ast.Raise) and notice_of(node):
                lines[node.lineno - 1] = lines[node.lineno - 1].replace("raise ", "_  =  ", 1)
    copies: dict[str, str] = {}
    for name in used:
        if name not in fixtures:
            copies[name] = _of_pytest(name)
        elif name not in copies:
            fixture = fixtures[name]
            source = None if fixture.module is module else name_of(fixture.module.path)
            copies[name] = _copy(name, fixture.node, source)
            assert isinstance(fixture.node, Function)
            used += (other for other in pycode.parameter_names(fixture.node) if other in known)
    numbered = []
    for number, line in enumerate(lines, 1):
        numbered += [*((0, binding) for binding in added.get(number, ())), (number, line)]
    ending = "\n".join(["from _stepsmith_fixtures import given as _given", *copies.values()])
    numbered += ((0, line) for line in ending.split("\n"))
    text = "".join(f"{line}\n" for _, line in numbered)
    return TypedText(text, [number for number, _ in numbered])


def _binding(name: str) -> str:
    return f"{name} = _given(_fixture_{name}())"


def _of_pytest(name: str) -> str:
    """As `_copy`, for a fixture that pytest brings."""
    module, kind = _PYTEST_TYPES[name]
    return f"def _fixture_{name}():\n    from {module} import {kind}\n    return {kind}"


@lru_cache(maxsize=1024)
def _copy(name: str, fixture: Function, source: str | None) -> str:
    """A function that returns the fixture without its decorators, which would hide its type.

    `source` is the module that has the names which it uses, or None for the file itself.
    """
    if source == "":
        return ""
    plain = copy.copy(fixture)
    plain.decorator_list = []
    asked = (arg.arg for arg in fixture.args.args if not arg.annotation and arg.arg != name)
    bindings = [ast.parse(_binding(other)).body[0] for other in asked]
    plain.body = [ast.Expr(ast.Constant(...))] if fixture.returns else [*bindings, *fixture.body]
    free = (n for n in pycode.names_in([plain]).free if not n.startswith(("_given", "_fixture_")))
    imports = [f"from {source} import {other}" for other in free] if source else []
    body = "\n".join([*imports, ast.unparse(plain), f"return {fixture.name}"])
    return f"def _fixture_{name}():\n{pycode.indent(body)}"


def _fixtures_asked_for(outline: Outline) -> list[str]:
    """Without those that a decorator fills, or that its class overrides."""
    if outline.parent or not (outline.is_test or pycode.fixture_name(outline.node)):
        return []
    others = set(supplied_parameters(outline.node, outline.decorators))
    others.update(map(pycode.fixture_name, outline.owner.body if outline.owner else ()))
    others.add(pycode.fixture_name(outline.node))
    return [name for name in outline.arguments if name not in others]
