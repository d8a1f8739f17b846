"""Names, imports, attributes and arguments that do not exist, by the type checker's report.

A type checker also complains of sound tests, since frameworks add attributes while they run. So
an error counts only if the team's own tests do not raise it too, and is certain only if nothing in
their code could explain it.
"""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from stepsmith import pycode
from stepsmith.checks.api import KEEP_SIGNATURES
from stepsmith.checks.environment import Environment, methods_in, standard_methods
from stepsmith.checks.language_server import ServerError
from stepsmith.checks.problems import Problem, undefined
from stepsmith.checks.team_code import TeamCode, top_level_imports
from stepsmith.checks.type_checker import UNTRACED, Diagnostic, TypeChecker, span_of
from stepsmith.codebase.types import decorators_of
from stepsmith.kb.symbols import Module, SourceTree
from stepsmith.kb.symbols.paths import text_or_nothing

# How many of the team's files that use a name are checked, to see if they raise the same error.
_MOST_WITNESSES = 4
_EXPECTED = re.compile(r"\b(AttributeError|TypeError|ImportError|ModuleNotFoundError|NameError)\b")
_MOCK_ATTRIBUTE = re.compile(
    r"assert_(not_|any_|has_)?(call|await)\w*|(call|await)_(count|args\w*)|called|mock_calls"
    r"|return_value|side_effect|reset_mock"
)
_OWNER = re.compile(
    r"(?:Object of class|Class|in module|Module) `([^`]+)`|Object of type `([^`]+)`"
)
# What a type checker takes a value for when all that it saw was a placeholder.
_PLACEHOLDERS = {"NoneType", "object", "EllipsisType"}


@dataclass(frozen=True)
class _Error:
    diagnostic: Diagnostic
    name: str
    owner: str
    """The class or module that lacks the name, the function that is called, or "self"."""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.diagnostic.code, self.name, self.owner


class Names:
    def __init__(
        self, checker: TypeChecker, tree: SourceTree, team: TeamCode, environment: Environment
    ) -> None:
        self._checker = checker
        self._tree = tree
        self._team = team
        self._environment = environment
        self._raised_by = cache(self._keys_of)
        self._may_be_added = cache(self._is_added_somewhere)

    def problems(self, module: Module) -> list[Problem]:
        """Each has the line of its own code."""
        try:
            diagnostics = self._checker.diagnostics(module, self._unfamiliar_methods(module))
            untraced = [found for found in diagnostics if found.code == UNTRACED]
            problems = [
                self._problem(error, module)
                for error in _errors(diagnostics, module)
                if not self._is_customary(error, module.path)
            ]
        except ServerError as error:
            why = f"names, imports and calls were not checked, since {error}"
            return [Problem("undefined", why, blocking=False, line=1)]
        for found in untraced:
            *_, node = _nodes_around(found, module.tree)
            name = pycode.last_name(node)
            if not any(p.name == name for p in problems) and self._is_nowhere(name, module):
                why = f"no code in the project, or in a library that it imports, has a `{name}()`"
                problems.append(Problem("attribute", why, False, found.end[0], name))
        return problems

    def _unfamiliar_methods(self, module: Module) -> list[ast.Attribute]:
        """The methods that the file calls, and that neither it nor the team's code mentions."""
        called = [n.func for n in ast.walk(module.tree) if isinstance(n, ast.Call)]
        own = set(re.findall(r"(?:def |[\"'])(\w+)", module.source)) | set(
            re.findall(r"(\w+) ?=[^=]", module.source)
        )
        return [
            node
            for node in called
            if isinstance(node, ast.Attribute)
            and node.attr not in own
            and node.attr not in self._team.members
            and not _MOCK_ATTRIBUTE.fullmatch(node.attr)
            and not pycode.dotted_name(node).startswith(("pytest.", "mark."))
        ]

    def _is_nowhere(self, name: str, module: Module) -> bool:
        """For a method whose object has no known type. It may yet be made up at run time."""
        tops = self._team.imported | top_level_imports(module.source)
        local = {top: self._tree.locate(top, module.path) for top in tops}
        packages = [p.parent if p.stem == "__init__" else p for p in local.values() if p]
        for top in (top for top in tops if not local[top] and top not in sys.stdlib_module_names):
            installed = self._environment.package(top)
            if not installed and not self._environment.is_the_projects:
                return False
            packages += installed
        return name not in standard_methods() and not any(name in methods_in(p) for p in packages)

    def _keys_of(self, path: Path) -> set[tuple[str, str, str]]:
        if not (module := self._tree.module_at(path)):
            return set()
        diagnostics = self._checker.diagnostics(module)
        return {error.key for error in _errors(diagnostics, module)}

    def _is_customary(self, error: _Error, path: Path) -> bool:
        name = re.escape(error.name)
        if error.diagnostic.code == "missing-import":
            pattern = rf"(?m)^\s*(from|import) {name}\b"
        elif error.diagnostic.kind == "attribute":
            pattern = rf"\bself\.{name}\b" if error.owner == "self" else rf"\.{name}\b"
        else:
            pattern = rf"\b{name}\b"
        users = self._team.tests_with(error.name, pattern, besides=path)
        # The files that name the same class or function are the likeliest to raise the same error.
        likeliest = sorted(users, key=lambda user: error.owner not in self._team.tests[user])
        return any(error.key in self._raised_by(u) for u in islice(likeliest, _MOST_WITNESSES))

    def _problem(self, error: _Error, module: Module) -> Problem:
        found, name = error.diagnostic, error.name
        first, _, rest = found.message.partition("\n")
        message, is_certain = f"{first[0].lower()}{first[1:]}", True
        if found.kind == "undefined":
            message = undefined(name).message
            is_certain = not self._tree.unresolved_stars(module)
        elif found.code == "missing-import":
            message = f"there is no module `{name}`"
            is_certain = self._environment.is_the_projects or self._is_theirs(error, module)
        elif found.code == "missing-attribute":
            owner = _owners(found.message)[0].rpartition(".")[2]
            shown = f"nothing sets `self.{name}`: " if error.owner == "self" else ""
            message = f"{shown}{owner} has no `{name}`"
            is_certain = not self._may_be_added(name, error.owner)
        elif found.kind == "cannot-fail":
            message = f"`{name}()` is not awaited, so it never runs"
        elif found.code == "not-callable":
            message = f"`{name}` is called, and is a {first.rpartition('got ')[2]}"
        elif found.kind == "call":
            message = message if error.owner in first else f"{error.owner}(): {message}"
            is_certain = found.code == "unexpected-keyword" or not self._is_wrapped(first, module)
        # A name from a file that the user has not named must not reach a prompt.
        close = re.search(r"Did you mean `(\w+)`", rest)
        if close and (close[1] in module.source or any(self._team.sources_with(close[1], ""))):
            message += f"; it has `{close[1]}`" if found.kind != "undefined" else ""
        return Problem(found.kind, message, is_certain, found.start[0], name)

    def _is_wrapped(self, message: str, module: Module) -> bool:
        """Whether a message is about a method with a decorator that may bind `self` itself.

        The type checker then counts the arguments one short.
        """
        *owners, name = "".join(re.findall(r"in function `([\w.]+)`", message)).split(".")
        path = self._file_of(owners[:-1], module) if len(owners) > 1 else None
        return any(
            isinstance(node, pycode.Function)
            and node.name == name
            and any(arg.arg in ("self", "cls") for arg in node.args.args)
            and bool(decorators_of(node) - KEEP_SIGNATURES)
            for node in pycode.walk(text_or_nothing(path) if path else module.source)
        )

    def _file_of(self, parts: list[str], near: Module) -> Path | None:
        """The source of a module of the team's, or else of an installed one."""
        stem, installed = "/".join(parts), self._environment.package
        places = [*installed(stem), *installed(f"{stem}/__init__")]
        own = self._tree.locate(".".join(parts), near.path)
        return own or next(filter(Path.is_file, places), None)

    def _is_theirs(self, error: _Error, module: Module) -> bool:
        """Whether a missing module would be in the team's code, whatever is installed."""
        top = error.name.partition(".")[0]
        return not top or self._tree.locate(top, module.path) is not None

    def _is_added_somewhere(self, name: str, owner: str) -> bool:
        """Whether the team's code sets the attribute from outside, or has it in a subclass."""
        from_outside = rf"(?<!\bself)\.{name}\s*(:[^=\n]+)?=(?!=)|setattr\(.*[\"']{name}[\"']"
        if any(self._team.sources_with(name, from_outside)):
            return True
        if owner == "self":
            return False
        family = {owner.rpartition(".")[2]}
        parents = list(family)
        for parent in parents:
            heading = rf"class (\w+)\([^)]*\b{re.escape(parent)}\b"
            for text in self._team.sources_with(parent, heading):
                if re.search(rf"def {name}\b|\b{name}\s*[:=]", text):
                    return True
                parents += (children := set(re.findall(heading, text)) - family)
                family |= children
        return False


def _errors(diagnostics: list[Diagnostic], module: Module) -> list[_Error]:
    read = (_read(found, module) for found in diagnostics if found.code != UNTRACED)
    return [error for error in read if error]


def _owners(message: str) -> list[str]:
    names = ("".join(groups) for groups in _OWNER.findall(message))
    return [name for name in names if name not in _PLACEHOLDERS]


def _read(found: Diagnostic, module: Module) -> _Error | None:
    """What a diagnostic is about. None if the file itself shows that it is no fault."""
    *around, node = _nodes_around(found, module.tree)
    quoted = re.findall(r"`([^`]*)`", found.message) or [""]
    if _is_expected(around) or "may be uninitialized" in found.message:
        return None
    if found.kind == "undefined":
        return _Error(found, quoted[0], "")
    if found.kind == "import":
        return _Error(found, quoted[0], quoted[1] if found.code != "missing-import" else "")
    if found.kind == "attribute":
        owners = _owners(found.message)
        if not owners or not isinstance(node, ast.Attribute) or _is_provided(node, module):
            return None
        is_self = pycode.dotted_name(node.value) in ("self", "cls")
        return _Error(found, node.attr, "self" if is_self else owners[0])
    calls = (outer for outer in reversed([*around, node]) if isinstance(outer, ast.Call))
    # A call that is marked as a whole is an argument of the call that is wrong.
    is_whole = isinstance(node, ast.Call) and span_of(node) == (found.start, found.end)
    is_argument = is_whole and found.kind == "call"
    call = next((c for c in calls if c is not node or not is_argument), node)
    if not isinstance(call, ast.Call) or (found.code == "not-callable" and "None" in quoted[-1]):
        return None
    called = pycode.last_name(call)
    return _Error(found, quoted[0] if found.code == "unexpected-keyword" else called, called)


def _nodes_around(found: Diagnostic, tree: ast.AST) -> Iterator[ast.AST]:
    """The nodes that hold a diagnostic's place, from the outermost to the innermost."""
    yield tree
    for child in ast.iter_child_nodes(tree):
        for inner in [child] if hasattr(child, "lineno") else ast.iter_child_nodes(child):
            if isinstance(inner, ast.expr | ast.stmt | ast.keyword | ast.excepthandler):
                start, end = span_of(inner)
                if start <= found.start and found.end <= end:
                    yield from _nodes_around(found, inner)
                    return


def _is_expected(around: list[ast.AST]) -> bool:
    """Whether the code is in a block that expects, or catches, this sort of error."""
    for node in around:
        guards: list[ast.AST | None] = []
        if isinstance(node, ast.With):
            guards += node.items
        elif isinstance(node, ast.Try):
            guards += (handler.type for handler in node.handlers)
        if any(guard and _EXPECTED.search(ast.unparse(guard)) for guard in guards):
            return True
    return False


def _is_provided(node: ast.Attribute, module: Module) -> bool:
    """Whether the file sets or patches the attribute, or uses it as that of a mock."""
    name = node.attr
    if not isinstance(node.ctx, ast.Load) or _MOCK_ATTRIBUTE.fullmatch(name):
        return True
    patched = rf"(setattr|hasattr|patch\.object)\([^)]*[\"']{name}[\"']"
    return bool(re.search(patched, module.source)) or any(
        isinstance(other, ast.Attribute)
        and other.attr == name
        and isinstance(other.ctx, ast.Store)
        # The type checker has seen what a class sets on itself.
        and pycode.dotted_name(other.value) != "self"
        for other in ast.walk(module.tree)
    )
