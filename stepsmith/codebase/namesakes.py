"""Names that a project uses both for a module and for a function or class."""

import ast
import re
from pathlib import Path

from stepsmith import pycode
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.symbols import SourceTree, Symbol, python_files
from stepsmith.kb.symbols.paths import text_or_nothing
from stepsmith.pycode import callee
from stepsmith.records import Need

# These are handed a module itself.
_TAKES_A_MODULE = re.compile(r"(?:.*\.)?(?:(?:set|get|has|del)attr|object|multiple|reload|spy)")


class Namesakes:
    """Tells from the way that code uses such a name which of the two it means."""

    def __init__(self, kb: KnowledgeBase, tree: SourceTree) -> None:
        self.kb = kb
        self.tree = tree
        self._found: dict[str, list[Symbol]] = {}

    def meant(self, need: Need, code: str) -> Need | None:
        """The import that `code` needs: `need` or its namesake's, or None if that is unclear."""
        if need.kind != "import" or not need.code.startswith("from ") or not self.tree.roots:
            return need
        symbol = self.tree.imported(need.code, need.name, self.tree.roots[0] / "test.py")
        if symbol is None or symbol.kind not in ("module", "function"):
            return need
        members, is_value = _uses(need.name, code)
        if symbol.kind == "module" and is_value and not members:
            others = [other for other in self._named(need.name) if other.kind != "module"]
        elif symbol.kind == "function" and members and not is_value:
            modules = (other for other in self._named(need.name) if other.kind == "module")
            others = [other for other in modules if members <= other.module.bindings.keys()]
        else:
            return need
        if len(others) != 1:
            return None if others else need
        package, _, name = others[0].qualified_name.rpartition(".")
        return Need("import", name, f"from {package} " * bool(package) + f"import {name}")

    def _named(self, name: str) -> list[Symbol]:
        """The modules, functions and classes of this name in the framework and the program."""
        if name not in self._found:
            defines = re.compile(rf"(?m)^(?:def|async def|class) {name}\b")
            found = self._found[name] = []
            for path in self._files():
                is_candidate = path.stem == name or defines.search(text_or_nothing(path))
                if is_candidate and (module := self.tree.module_at(path)):
                    if path.stem == name:
                        found.append(Symbol("module", module.name, module, module.tree))
                    if defines.search(module.source) and (own := self.tree.lookup(module, name)):
                        found.append(own)
        return self._found[name]

    def _files(self) -> list[Path]:
        roots = (*self.kb.framework, *self.kb.program)
        return list(dict.fromkeys(path for root in roots for path in python_files(root)))


def _uses(name: str, code: str) -> tuple[set[str], bool]:
    """The members that code reads from a name, and whether it also uses the name as a value."""
    members: set[str] = set()
    is_value = False
    for node in pycode.walk(code):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(child, ast.Name) and child.id == name):
                continue
            if isinstance(node, ast.Attribute):
                members.add(node.attr)
            elif not (isinstance(node, ast.Call) and _TAKES_A_MODULE.fullmatch(callee(node))):
                is_value = True
    return members, is_value
