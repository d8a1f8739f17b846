"""What a test's decorators give it: parameters and resources."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from stepsmith import pycode
from stepsmith.kb.symbols import Module, SourceTree, Symbol
from stepsmith.pycode import Function, callee, keyword_of, parameter_names, string_of, strings_in

# Decorators that say which test this is or whether it runs. They never provide anything.
_ABOUT_THE_TEST = re.compile(
    r"skip|xfail|fail|case|link|issue|ticket|jira|bug|testrail|xray|requirements?$|parametri"
    r"|(?:^|_)(?:id|name|title|description|story|feature|epic|suite|tags?|label|severity)$"
)
_HELPER_DEPTH = 3


def decorator_text(decorator: ast.expr, module: Module) -> str:
    """As written, without "@", and moved to the left margin."""
    line = module.lines[decorator.lineno - 1]
    return pycode.dedent(pycode.margin_of(line) + module.segment(decorator))


def supplied_parameters(function: Function, decorators: Sequence[ast.expr]) -> dict[str, ast.Call]:
    """The decorator that supplies each parameter which is not a fixture."""
    parameters = [name for name in parameter_names(function) if name not in ("self", "cls")]
    supplied: dict[str, ast.Call] = {}
    patched = iter(parameters)
    for call in reversed(decorators):
        if not isinstance(call, ast.Call):
            continue
        names = [keyword.arg or "" for keyword in call.keywords]
        if patch := re.search(r"(?:^|\.)patch(\.object)?$", callee(call)):
            replaced = len(call.args) > (2 if patch[1] else 1) or "new" in names
            names = [] if replaced else [next(patched, "")]
        elif len(call.args) + len(call.keywords) > 1:
            first = call.args[0] if call.args else keyword_of(call, "argnames")
            listed = first.elts if isinstance(first, ast.Tuple | ast.List) else [first]
            words = " ".join(string_of(element) or "" for element in listed)
            names = re.findall(r"[^\s,]+", words) or names
        if not re.search(r"(?i)skip|xfail|^allure\.", callee(call)):
            supplied.update((name, call) for name in names if name in parameters)
    return supplied


def resource_marks(decorators: Iterable[ast.expr]) -> dict[str, list[ast.Call]]:
    """The decorators that may provide a resource, by its name."""
    marks: dict[str, list[ast.Call]] = {}
    for call in decorators:
        if isinstance(call, ast.Call) and call.args and (name := string_of(call.args[0])):
            word = callee(call).rpartition(".")[2].lower()
            if not _ABOUT_THE_TEST.search(word):
                marks.setdefault(name, []).append(call)
    return marks


def marks_for(
    keys: Iterable[str], marks: dict[str, list[ast.Call]]
) -> Iterator[tuple[str, ast.Call]]:
    """The marks that some keys name, each after those that its own arguments name."""
    seen: set[str] = set()

    def visit(name: str) -> Iterator[tuple[str, ast.Call]]:
        if name in marks and name not in seen:
            seen.add(name)
            for call in marks[name]:
                for other in strings_in(call):
                    yield from visit(other)
                yield name, call

    patterns = list(keys)
    for name in marks:
        if any(re.fullmatch(pattern, name) for pattern in patterns):
            yield from visit(name)


class KeyFinder:
    """Finds the strings that code uses as keys, as patterns, following calls into helpers."""

    def __init__(self, tree: SourceTree) -> None:
        self.tree = tree
        self._of_helper: dict[tuple[str, str, int], set[str]] = {}

    def keys(self, nodes: Iterable[ast.AST], module: Module, depth: int = 0) -> set[str]:
        keys: set[str] = set()
        computed = False
        strings: set[str] = set()
        for node in (child for top in nodes for child in ast.walk(top)):
            if isinstance(node, ast.Subscript):
                keys.update(_key_pattern(node.slice))
                computed |= isinstance(node.slice, ast.Name)
            elif isinstance(node, ast.Call):
                method = node.func.attr if isinstance(node.func, ast.Attribute) else callee(node)
                if node.args and re.match(r"(?:get|pop)(?:_|$)", method):
                    keys.update(_key_pattern(node.args[0]))
                if depth < _HELPER_DEPTH and (helper := self._helper(callee(node), module)):
                    keys |= self._keys_of(helper, depth + 1)
            elif isinstance(node, ast.For | ast.comprehension):
                strings.update(map(re.escape, strings_in(node.iter)))
        # `for name in ("cache", "core"): disks[name]`
        return keys | strings if computed else keys

    def _helper(self, dotted: str, module: Module) -> Symbol | None:
        first, *rest = dotted.split(".")
        symbol = self.tree.lookup(module, first) if first else None
        for name in rest:
            is_module = symbol and symbol.kind == "module"
            symbol = self.tree.lookup(symbol.module, name) if symbol and is_module else None
        return symbol if symbol and symbol.kind == "function" else None

    def _keys_of(self, helper: Symbol, depth: int) -> set[str]:
        key = (str(helper.module.path), helper.name, depth)
        if key not in self._of_helper:
            self._of_helper[key] = self.keys([helper.node], helper.module, depth)
        return self._of_helper[key]


def _key_pattern(node: ast.expr) -> list[str]:
    if text := string_of(node):
        return [re.escape(text)]
    if isinstance(node, ast.JoinedStr) and any(map(string_of, node.values)):
        parts = map(string_of, node.values)
        return ["".join(re.escape(part) if part else ".+" for part in parts)]
    return []
