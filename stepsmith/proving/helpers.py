"""The checks inside the team's own helpers.

A helper is found by its name. A run then shows whether the test really entered it, so a function
that only shares the name does no harm.
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.kb.mining.outline import functions_of
from stepsmith.kb.symbols import Module, read_module
from stepsmith.kb.symbols.paths import text_or_nothing
from stepsmith.proving.calls import discarded_call, fails_outright, is_checking_name, is_idle
from stepsmith.proving.finding import Check, Finder
from stepsmith.proving.steps import statements_in
from stepsmith.pycode import Function, last_name

_DEPTH = 3
_MOST_NAMESAKES = 6
_DEFINITION = re.compile(r"\bdef (\w+)")


@dataclass(eq=False)
class Helper:
    file: str
    node: Function
    checks: list[Check] = field(default_factory=list)
    calls: list[ast.Call] = field(default_factory=list)
    """The calls that stand alone in it, and may be further helpers."""
    may_fail_otherwise: bool = False


class Helpers:
    def __init__(self, root: Path, files: Sequence[str], own: Mapping[str, Module]) -> None:
        """`files` may hold helpers. `own` is the test file, which comes first."""
        self._root, self._files, self._own = root, files, list(own)
        self.modules = dict(own)
        self.used: list[Helper] = []
        self._named: dict[str, list[Helper]] = {}

    @cached_property
    def _homes(self) -> dict[str, list[str]]:
        homes: dict[str, list[str]] = {}
        for file in self._files:
            for name in set(_DEFINITION.findall(text_or_nothing(self._root / file))):
                homes.setdefault(name, []).append(file)
        return homes

    def behind(self, call: ast.Call, depth: int = _DEPTH) -> tuple[list[Check], bool]:
        """The checks that a call may run, and whether it may fail in some other way too."""
        passed = filter(str.isidentifier, map(pycode.callee, call.args))
        found = self._of(last_name(call))
        is_open = not found
        found = [*found, *(h for name in passed for h in self._of(name, only_own=True))]
        checks: list[Check] = []
        for helper in found:
            checks += helper.checks
            is_open |= helper.may_fail_otherwise
            for inner in helper.calls:
                deeper, is_inner_open = self.behind(inner, depth - 1) if depth > 1 else ([], True)
                checks += deeper
                is_open |= is_inner_open
        return list(dict.fromkeys(checks)), is_open

    def _of(self, name: str, *, only_own: bool = False) -> list[Helper]:
        is_own = any(f"def {name}(" in self.modules[file].source for file in self._own)
        if only_own and not is_own:
            return []
        if name not in self._named:
            files = self._own if is_own else self._homes.get(name, [])
            self._named[name] = []
            for file in files if len(files) <= _MOST_NAMESAKES else ():
                self._named[name] += self._read(file, name)
            self.used += self._named[name]
        return self._named[name]

    def _read(self, file: str, name: str) -> Iterator[Helper]:
        try:
            module = self.modules.get(file) or read_module(self._root / file)
        except (InputError, SyntaxError):
            return
        self.modules[file] = module
        for number, outline in enumerate(o for o in functions_of(module) if o.node.name == name):
            if not outline.is_test and not pycode.fixture_name(outline.node):
                yield _helper(file, module, outline.node, f"{file}:{name}:{number}")


def _helper(file: str, module: Module, node: Function, name: str) -> Helper:
    helper, finder = Helper(file, node), Finder(node, module.tree)
    statements = list(statements_in(node.body))
    answers = any(
        isinstance(s, ast.Return) and s.value and pycode.dotted_name(s.value) != "self"
        for s in statements
    )
    # A query may raise on its way to an answer, and that is no verdict on the answer.
    is_query = answers and not is_checking_name(node.name)
    checks = [check for check in map(finder.plain, statements) if check]
    if not checks and not is_query:
        checks = [check for check in finder.guesses(statements) if check.kind == "condition"]
    for check in checks:
        is_own_call = check.kind == "call" and not check.is_known
        if is_query and isinstance(check.statement, ast.If):
            helper.may_fail_otherwise = True
        elif not is_own_call:
            check.id = f"{name}#{statements.index(check.statement)}"
            read = {leaf["text"] for leaf in check.formula.leaves if leaf["role"] == "observed"}
            given = {p for p in pycode.parameter_names(node) if not finder.aliases.bindings(p)}
            check.reads_only_parameters = bool(read) and read <= given - {"self"}
            helper.checks.append(check)
    taken = {s for check in helper.checks for s in statements_in([check.statement])}
    for statement in (statement for statement in statements if statement not in taken):
        call = discarded_call(statement)
        if fails_outright(statement):
            helper.may_fail_otherwise = True
        elif call and not is_idle(call):
            helper.calls.append(call)
    return helper
