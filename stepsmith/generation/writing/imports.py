"""Making imports and fixtures work from where the new file is."""

import ast
from dataclasses import dataclass, field
from pathlib import Path

from stepsmith import pycode
from stepsmith.codebase.sites import literal
from stepsmith.files import relative_path
from stepsmith.kb.symbols import SourceTree
from stepsmith.kb.symbols.paths import absolute, import_base
from stepsmith.pycode import Function
from stepsmith.records import Need


@dataclass
class Importer:
    """`home` is the donor's file: a new file beside the team's tests finds what they find."""

    tree: SourceTree
    path: Path
    home: Path
    folders: dict[Path, None] = field(default_factory=dict)
    """What has to be put on sys.path."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.path = absolute(self.path).resolve()

    def from_here(self, target: Path) -> str:
        """An expression for a path, which still holds when the project moves."""
        relative = relative_path(target, self.path.parent)
        return f"str(_HERE / {literal(relative)})"

    def statements(self, need: Need) -> list[str]:
        tree = pycode.parse(need.code)
        return [self._statement(node, need) for node in tree.body] if tree else []

    def _statement(self, node: ast.stmt, need: Need) -> str:
        if isinstance(node, ast.ImportFrom) and node.level:
            return self._relative(node, need)
        if isinstance(node, ast.Import | ast.ImportFrom):
            dotted = getattr(node, "module", None) or node.names[0].name
            file = Path(need.file) if need.file else self.tree.locate(dotted, self.home)
            base = _base_of(file, dotted) if file else None
            if base and not self._finds(base, is_sibling=bool(need.file)):
                self.folders[base] = None
        return ast.unparse(node)

    def _finds(self, base: Path, *, is_sibling: bool) -> bool:
        if is_sibling:
            return base == self.path.parent
        # The runner's settings, or a conftest.py, put the framework on the path for its own tests.
        inside = [root for root in self.tree.roots if self.home.is_relative_to(root)]
        return any(self.path.is_relative_to(folder) for folder in (base, *inside))

    def _relative(self, node: ast.ImportFrom, need: Need) -> str:
        file = Path(need.file)
        if not need.file or self.tree.locate(node.module or "", self.path, node.level) == file:
            return ast.unparse(node)
        # In `from . import helpers` the file is a submodule, and the statement names its package.
        is_submodule = (
            not node.module and file.stem != "__init__" and file.stem == node.names[0].name
        )
        module = file.parent if is_submodule or file.stem == "__init__" else file.with_suffix("")
        base = import_base(file)
        if not self.path.is_relative_to(base) or self.path.parent != base:
            self.folders[base] = None
        dotted = ".".join(module.relative_to(base).parts)
        moved = ast.ImportFrom(dotted, node.names, 0) if dotted else ast.Import(node.names)
        return ast.unparse(moved)

    def borrowed_fixtures(self, needs: list[Need]) -> list[str]:
        """Statements that fetch the fixtures which no conftest.py above the new file offers."""
        visible = self.tree.fixtures(self.path)
        offered = dict(self.tree.fixtures(self.home))
        wanted = [name for name, symbol in offered.items() if pycode.is_autouse(symbol.node)]
        for need in needs:
            if need.file and (module := self.tree.module_at(Path(need.file))):
                offered |= self.tree.fixtures(module.path) | self.tree.fixtures_of(module)
                wanted.append(need.name)
        borrowed: dict[Path, list[tuple[str, str]]] = {}
        for name in wanted:
            symbol = offered.get(name)
            if not (symbol and isinstance(symbol.node, Function)) or name in visible:
                continue
            if (name, symbol.name) not in borrowed.setdefault(symbol.module.path, []):
                borrowed[symbol.module.path].append((name, symbol.name))
                wanted += [arg.arg for arg in symbol.node.args.args]
        lines = []
        for file, names in borrowed.items():
            self.folders[import_base(file)] = None
            module = self.tree.module_at(file)
            for statement in module.tree.body if module else ():
                if isinstance(statement, ast.Import | ast.ImportFrom):
                    self._statement(statement, Need("import", "", ""))
            # Not an import: any number of files are called conftest.py.
            lines.append(f"_borrowed = runpy.run_path({self.from_here(file)})")
            lines += [f"{name} = _borrowed[{literal(defined)}]" for name, defined in names]
            self.notes.append(
                f"it borrows fixtures from {relative_path(file)}, whose hooks and options do "
                "not apply here. A file in or below that folder needs no borrowing."
            )
        return lines

    def path_edits(self) -> list[str]:
        edits = [f"sys.path.insert(0, {self.from_here(folder)})" for folder in self.folders]
        here = "_HERE = pathlib.Path(__file__).resolve().parent"
        return ["import pathlib", "import sys", here, *edits] if edits else []


def _base_of(file: Path, dotted: str) -> Path | None:
    """The folder from which `dotted` names a file."""
    module = file.parent if file.stem == "__init__" else file.with_suffix("")
    parts = tuple(dotted.split("."))
    for candidate in (module, module.parent):
        if candidate.parts[-len(parts) :] == parts:
            return candidate.parents[len(parts) - 1]
    return None
