"""Step-to-call pairs from a framework's own step decorators and docstrings."""

import ast
import keyword
import re
from collections.abc import Iterator
from pathlib import Path

from stepsmith.files import relative_path
from stepsmith.kb.mining.labels import Label, pattern_label
from stepsmith.kb.mining.shapes import first_paragraph
from stepsmith.kb.symbols import Module, Symbol
from stepsmith.kb.symbols.tree import public_symbols
from stepsmith.pycode import (
    Function,
    callee,
    fixture_name,
    is_test,
    keyword_of,
    parameter_names,
    string_of,
)
from stepsmith.records import Need, Pair

_Yield = ast.Yield | ast.YieldFrom


def framework_pairs(module: Module, root: Path) -> Iterator[Pair]:
    for symbol in public_symbols(module):
        if (pair := call_pair(symbol, root)) and Label(pair.step, pair.slots).has_words:
            yield pair


def call_pair(symbol: Symbol, root: Path) -> Pair | None:
    """A function's call, under its title or summary; under "" if it has neither."""
    node = symbol.node
    if not isinstance(node, Function) or is_test(node) or fixture_name(node):
        return None
    # A bare call of a generator or context manager does nothing, and would pass quietly.
    if node.name.startswith("pytest_") or any(isinstance(n, _Yield) for n in ast.walk(node)):
        return None
    label = _label(node)
    code, imported = _call(symbol, node, label)
    return Pair(
        step=label.text,
        code=code,
        origin="framework",
        root=str(root),
        file=relative_path(symbol.module.path, root),
        test=symbol.name,
        slots=label.slots,
        needs=(Need("import", imported, f"from {symbol.module.name} import {imported}"),),
    )


def _label(node: Function) -> Label:
    bare = False
    for decorator in node.decorator_list:
        if callee(decorator).lower().endswith(("step", "keyword")):
            arguments = decorator.args if isinstance(decorator, ast.Call) else []
            title = arguments[0] if arguments else keyword_of(decorator, "title", "name")
            if text := string_of(title):
                # Allure's `{0}` is the first argument, and for a method that is `self`.
                return pattern_label(text, parameter_names(node))
            bare = True
    summary = first_paragraph(ast.get_docstring(node) or "")
    sentence = re.split(r"(?<=[a-z)]{2}\.) (?=[A-Z])", summary)[0]
    return Label(sentence or (node.name.replace("_", " ").capitalize() if bare else ""))


def _call(symbol: Symbol, node: Function, label: Label) -> tuple[str, str]:
    """The code that calls a function, and the name to import for it."""
    owner = symbol.name.rpartition(".")[0]
    kinds = {callee(decorator).rpartition(".")[2] for decorator in node.decorator_list}
    target = symbol.name
    if owner and not kinds & {"staticmethod", "classmethod"}:
        target = f"{snake_case(owner.rpartition('.')[2])}.{node.name}"
    if kinds & {"property", "cached_property"}:
        code = f"{node.name} = {target}"
    else:
        bound = bool(owner) and "staticmethod" not in kinds
        code = f"{target}({', '.join(_arguments(node.args, bound, label))})"
        if isinstance(node, ast.AsyncFunctionDef):
            code = f"await {code}"
    return code, symbol.name.partition(".")[0]


def _arguments(args: ast.arguments, bound: bool, label: Label) -> Iterator[str]:
    """The required parameters, and the optional ones that the title mentions."""
    positional = [*args.posonlyargs, *args.args]
    required = len(positional) - len(args.defaults)
    for number, arg in list(enumerate(positional))[bound:]:
        if number < required:
            yield arg.arg
        elif arg.arg in label.slots and arg in args.args:
            yield f"{arg.arg}={arg.arg}"
    for arg, default in zip(args.kwonlyargs, args.kw_defaults, strict=True):
        if default is None or arg.arg in label.slots:
            yield f"{arg.arg}={arg.arg}"


def snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    return f"{words}_" if keyword.iskeyword(words) else words
