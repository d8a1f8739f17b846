"""Importing the team's constants that hold secrets, so that a new file does not repeat them."""

import ast
from collections.abc import Iterator
from pathlib import Path

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.generation.writing.imports import Importer
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.symbols import Module, SourceTree, python_files
from stepsmith.kb.symbols.module import is_main_guard
from stepsmith.kb.symbols.paths import import_base, is_package, text_or_nothing
from stepsmith.masking import PLACEHOLDER
from stepsmith.records import Need

_Assignment = ast.Assign | ast.AnnAssign


def with_secrets_imported(module: Module, before: str, kb: KnowledgeBase, tree: SourceTree) -> str:
    """A new file's text, with an import in place of each copy of a constant that holds a secret.

    What the file held `before` stays as it is. So does a copy whose original cannot be imported.
    """
    lines = list(module.lines)
    has_here = "_HERE" in module.bindings
    edits: set[str] = set()
    copies = [node for node in module.tree.body if _holds_a_secret(node, module, before, kb)]
    replacements = []
    for node in copies:
        (name,) = pycode.bound_by(node)
        if home := next(_homes(name, node, module.path, kb, tree), None):
            code = [
                line
                for line in _import(name, home, module.path, tree)
                if line not in edits and line not in module.lines
                if not (has_here and line.startswith("_HERE"))
            ]
            edits.update(code)
            replacements.append((node, code))
    for node, code in reversed(replacements):
        lines[node.lineno - 1 : node.end_lineno] = code
    return "\n".join(lines)


def check_restored(module: Module, before: str) -> None:
    """Refuse code that would send a placeholder to the program in place of a secret."""
    for node in ast.walk(module.tree) if PLACEHOLDER.search(module.source) else ():
        value = node.value if isinstance(node, ast.Constant) else None
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        for found in PLACEHOLDER.findall(text) if isinstance(text, str) else ():
            if found not in before:
                raise InputError(
                    "the test needs a secret that is no longer where the knowledge base found it. "
                    "Run `stepsmith kb sync`, or let that pair use a constant."
                )


def _holds_a_secret(node: ast.stmt, module: Module, before: str, kb: KnowledgeBase) -> bool:
    if not isinstance(node, _Assignment) or len(pycode.bound_by(node)) != 1:
        return False
    code = module.segment(node)
    sharing = (s for s in module.tree.body if s.lineno in (node.lineno, node.end_lineno))
    has_own_lines = all(statement is node for statement in sharing)
    return has_own_lines and code not in before and bool(kb.masker.find(code))


def _homes(
    name: str, copy: ast.stmt, path: Path, kb: KnowledgeBase, tree: SourceTree
) -> Iterator[Module]:
    """The team's modules that bind a name to the same value, the framework's first."""
    files = [file for root in (*kb.framework, *kb.program) for file in python_files(root)]
    for file in (*files, *kb.test_files()):
        text = text_or_nothing(file)
        if name in text and file != path and "# stepsmith: {" not in text:
            home = tree.module_at(file)
            values = [_value(node) for node in home.bindings.get(name, ())] if home else []
            if home and values == [_value(copy)] and _can_be_imported(home):
                yield home


def _value(node: ast.stmt) -> str:
    return ast.dump(node.value) if isinstance(node, _Assignment) and node.value else ""


def _can_be_imported(home: Module) -> bool:
    """A test that is a script would run if it were imported, and many files are conftest.py."""
    is_named = home.path.stem.isidentifier() and (
        home.path.stem != "conftest" or is_package(home.path.parent)
    )
    calls = (s for s in home.tree.body if isinstance(s, ast.Expr) and isinstance(s.value, ast.Call))
    blocks = (s for s in home.tree.body if isinstance(s, ast.With | ast.For | ast.While | ast.If))
    return (
        is_named
        and all(pycode.callee(call.value).startswith(("sys.path.", "logging.")) for call in calls)
        and all(is_main_guard(block) or "TYPE_CHECKING" in ast.unparse(block) for block in blocks)
    )


def _import(name: str, home: Module, path: Path, tree: SourceTree) -> list[str]:
    """The import, after the edits of `sys.path` that make it work under any runner."""
    if home.path.parent == path.parent and is_package(path.parent):
        return [f"from .{home.path.stem.replace('__init__', '')} import {name}"]
    importer = Importer(tree, path, home.path)
    for statement in home.tree.body:
        if isinstance(statement, pycode.Import) and not getattr(statement, "level", 0):
            importer.statements(Need("import", "", ast.unparse(statement)))
    base = import_base(home.path)
    importer.folders[base] = None
    parts = home.path.relative_to(base).with_suffix("").parts
    dotted = ".".join(part for part in parts if part != "__init__")
    return [*importer.path_edits(), f"from {dotted} import {name}"]
