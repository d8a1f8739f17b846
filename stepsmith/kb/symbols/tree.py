"""Following imports from one file of a project to another."""

import ast
import logging
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.kb.symbols.ignored import ignored_by_git
from stepsmith.kb.symbols.module import Module, Symbol, alias_of, parse_module, read_module
from stepsmith.kb.symbols.paths import (
    absolute,
    dotted_path,
    folders_above,
    import_base,
    is_file,
    is_package,
    python_files,
    text_or_nothing,
)
from stepsmith.pycode import Function, Import, fixture_name, strings_in

log = logging.getLogger(__name__)

# Python's own `test` package is one that projects shadow on purpose.
_STANDARD = sys.stdlib_module_names - {"test"}
_PATH_SETTINGS = ("conftest.py", "pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
_PATH_EDIT = re.compile(r"(?:sys\.path|pythonpath).*(?:\n[ \t]+.*){0,3}")
# A module that git ignores is not read. This text says that it exists and may hold any name.
_UNREAD = "from _ignored_by_git import *\n"

_Seen = set[tuple[Path, str]]


class SourceTree:
    """The modules in and around `roots`. Files in `hidden` are treated as absent."""

    def __init__(self, roots: Sequence[Path], hidden: Collection[Path] = ()) -> None:
        self.roots = [absolute(root) for root in roots]
        self._hidden = {absolute(path) for path in hidden}
        self._modules: dict[Path, Module | None] = {}
        self._located: dict[tuple[str, Path | None, int], Path | None] = {}
        self._fixtures: dict[Path, dict[str, Symbol]] = {}
        self._lookups: dict[tuple[Path, str], Symbol | None] = {}
        self._namespaces: dict[Path, tuple[str, Path | None]] = {}
        self._entries: dict[Path, frozenset[str]] = {}
        self._ignored: dict[Path, set[Path]] = {}

    def module_at(self, path: Path) -> Module | None:
        """The module in a file, or None if it is hidden, missing or does not parse."""
        if path not in self._modules:
            full = absolute(path)
            self._modules[path] = self._read(full) if full == path else self.module_at(full)
        return self._modules[path]

    def module(self, dotted: str, near: Path | None = None, level: int = 0) -> Module | None:
        """The module that an import in the file `near` means. `level` counts leading dots."""
        path = self.locate(dotted, near, level)
        return self.module_at(path) if path else None

    def locate(self, dotted: str, near: Path | None = None, level: int = 0) -> Path | None:
        """As `module`, without reading it."""
        key = (dotted, near, level)
        if key not in self._located:
            parts = dotted.split(".") if dotted else []
            self._located[key] = self._locate(parts, absolute(near) if near else None, level)
        return self._located[key]

    def lookup(self, module: Module, name: str) -> Symbol | None:
        """What `module.name` is, through re-exports, star imports and submodules.

        None means that nothing in the tree defines it; see `unresolved_stars`.
        """
        key = (module.path, name)
        if self._modules.get(module.path) is not module:
            return self._lookup(module, name, set())
        if key not in self._lookups:
            self._lookups[key] = self._lookup(module, name, set())
        return self._lookups[key]

    def imported(self, statement: str, name: str, near: Path) -> Symbol | None:
        """What an import statement in the file `near` binds `name` to."""
        return self.lookup(parse_module(statement, near, near.stem), name)

    def star_source(self, module: Module, star: ast.ImportFrom) -> Module | None:
        return self.module(star.module or "", module.path, star.level)

    def exports(self, module: Module, name: str) -> bool:
        """Whether `from module import *` is known to bind `name`."""
        return self._starred(module, name, set()) is not None

    def unresolved_stars(self, module: Module) -> set[str]:
        """The modules outside the tree that may bring further names into this one."""
        unresolved: set[str] = set()
        queue = [module]
        for current in queue:
            for star in current.stars:
                source = self.star_source(current, star)
                if source is None:
                    unresolved.add("." * star.level + (star.module or ""))
                elif source not in queue and source.exported is None:
                    queue.append(source)
        return unresolved

    def fixtures(self, near: Path) -> dict[str, Symbol]:
        """The fixtures that conftest.py files and their plugins offer to a file or folder."""
        near = absolute(near)
        folder = near if near.is_dir() else near.parent
        if folder not in self._fixtures:
            found: dict[str, Symbol] = {}
            for above in reversed(list(folders_above(folder / "conftest.py"))):
                if conftest := self.module_at(above / "conftest.py"):
                    found |= self.fixtures_of(conftest)
            self._fixtures[folder] = found
        return self._fixtures[folder]

    def fixtures_of(self, module: Module, seen: Sequence[Module] = ()) -> dict[str, Symbol]:
        """The fixtures that one module defines, imports or names in `pytest_plugins`."""
        sources = [
            self.module(plugin, module.path)
            for statement in module.bindings.get("pytest_plugins", ())
            for plugin in strings_in(statement)
        ]
        sources += (self.star_source(module, star) for star in module.stars)
        found: dict[str, Symbol] = {}
        for source in sources:
            if source and source not in seen:
                found |= self.fixtures_of(source, [*seen, module])
        for name in module.bindings:
            symbol = self.lookup(module, name)
            if symbol and (offered := fixture_name(symbol.node)):
                found[name if offered == symbol.name else offered] = symbol
        return found

    def name_of(self, path: Path) -> str:
        holders = [root for root in self.roots if path.is_relative_to(root)]
        root = max(holders, key=lambda root: len(root.parts), default=None)
        return dotted_path(path, self._bases[root] if root else import_base(path))

    @cached_property
    def _bases(self) -> dict[Path, Path]:
        return {root: import_base(root) for root in self.roots}

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """The folders that hold a module or package of each name."""
        holders: dict[str, dict[Path, None]] = {}
        for root in self.roots:
            for path in python_files(root):
                holders.setdefault(path.stem, {})[path.parent] = None
                for folder in path.parents[: len(path.parts) - len(root.parts)]:
                    holders.setdefault(folder.name, {})[folder.parent] = None
        return {name: list(folders) for name, folders in holders.items()}

    def _read(self, path: Path) -> Module | None:
        if path in self._hidden:
            return None
        if not is_file(path):
            is_namespace = path.name == "__init__.py" and path.parent.is_dir()
            return parse_module("", path, self.name_of(path)) if is_namespace else None
        if self._is_ignored(path):
            return parse_module(_UNREAD, path, self.name_of(path))
        try:
            return read_module(path, self.name_of(path))
        except (InputError, SyntaxError) as error:
            log.debug("cannot follow imports into %s: %s", path, error)
            return None

    def _is_ignored(self, path: Path) -> bool:
        """Whether git ignores a file, and neither it nor an ignored folder above it was named."""
        folder = path.parent
        if folder not in self._ignored:
            files = (folder / name for name in sorted(self._listing(folder)) if name[-3:] == ".py")
            self._ignored[folder] = ignored_by_git(files)
        return path in self._ignored[folder] and not ignored_by_git(
            root for root in self.roots if path.is_relative_to(root)
        )

    def _locate(self, parts: list[str], near: Path | None, level: int) -> Path | None:
        if level:
            if near is None or level > len(near.parents):
                return None
            return self._under(near.parents[level - 1], parts, namespace=True)
        if not parts or parts[0] in _STANDARD:
            return None
        for namespace in (False, True):
            for base in self._search_path(parts, near):
                path = self._under(base, parts, namespace=namespace)
                if path and path != near:
                    if namespace:
                        self._namespaces.setdefault(path, (".".join(parts), near))
                    return path
        return None

    def _search_path(self, parts: list[str], near: Path | None) -> Iterator[Path]:
        """The folders that may be on `sys.path` when `near` runs, likeliest first."""
        above = list(folders_above(near)) if near else []
        holding = [folder for folder in above if self._holds(folder, parts[0])]
        yield from (folder for folder in holding if not is_package(folder))
        yield from self._bases.values()
        # Inside a package a bare name is a library's, unless something edits the path.
        yield from (f for f in holding if len(parts) > 1 or self._path_edits(near, above))
        for folder in sorted(self._by_name.get(parts[0], ()), key=lambda f: -_shared(f, near)):
            whole_package = len(parts) > 1 or is_package(folder / parts[0])
            plausible = folder in self.roots or (whole_package and not is_package(folder))
            if plausible or folder.name in re.findall(r"[\w-]+", self._path_edits(near, above)):
                yield folder

    @staticmethod
    def _path_edits(near: Path | None, above: Sequence[Path]) -> str:
        files = [folder / name for folder in above for name in _PATH_SETTINGS]
        texts = (text_or_nothing(path) for path in ([near, *files] if near else ()))
        return " ".join(edit for text in texts for edit in _PATH_EDIT.findall(text))

    def _holds(self, folder: Path, name: str) -> bool:
        entries = self._listing(folder)
        return name in entries or f"{name}.py" in entries

    def _listing(self, folder: Path) -> frozenset[str]:
        # Listed, not probed: where file names ignore case, `Cache` must not find cache.py.
        if folder not in self._entries:
            try:
                self._entries[folder] = frozenset(path.name for path in folder.iterdir())
            except OSError:
                self._entries[folder] = frozenset()
        return self._entries[folder]

    def _under(self, base: Path, parts: Sequence[str], *, namespace: bool) -> Path | None:
        if parts and not self._holds(base, parts[0]):
            return None
        target = base.joinpath(*parts)
        package, plain = target / "__init__.py", target.parent / f"{target.name}.py"
        if "__init__.py" in self._listing(target):
            return package
        if parts and plain.name in self._listing(target.parent):
            return None if plain in self._hidden else plain
        return package if namespace and target.is_dir() and python_files(target) else None

    def _lookup(self, module: Module, name: str, seen: _Seen) -> Symbol | None:
        if (module.path, name) not in seen:
            seen.add((module.path, name))
            statements = module.bindings.get(name, [])
            # `except ImportError: thing = None` says nothing about the thing.
            telling = [s for s in statements if not isinstance(s, ast.Assign)] or statements
            if telling and (symbol := self._bound(module, name, telling[-1], seen)):
                return symbol
            for star in reversed(module.stars):
                source = self.star_source(module, star)
                if source and (symbol := self._starred(source, name, seen)):
                    return symbol
        return _as_symbol(self._submodule(module, name))

    def _submodule(self, package: Module, name: str) -> Module | None:
        if package.path.name != "__init__.py":
            return None
        if found := self.module(name, package.path, 1):
            return found
        if package.path not in self._namespaces:
            return None
        # Python merges all the folders of one name that have no `__init__.py`.
        dotted, near = self._namespaces[package.path]
        return self.module(f"{dotted}.{name}", near)

    def _starred(self, module: Module, name: str, seen: _Seen) -> Symbol | None:
        listed = module.exported
        if name.startswith("_") if listed is None else name not in listed:
            return None
        symbol = self._lookup(module, name, seen)
        if listed is not None:
            return symbol or Symbol("external", name, module, module.tree)
        is_submodule = symbol and symbol.kind == "module" and not module.stars
        return None if is_submodule and name not in module.bindings else symbol

    def _bound(self, module: Module, name: str, node: ast.stmt, seen: _Seen) -> Symbol | None:
        if isinstance(node, ast.Import):
            alias = alias_of(node, name)[0]
            dotted = alias.name if alias.asname else name
            found = _as_symbol(self.module(dotted, module.path))
            return found or Symbol("external", dotted, module, node)
        if isinstance(node, ast.ImportFrom):
            original = alias_of(node, name)[0].name
            source = self.module(node.module or "", module.path, node.level)
            found = self._lookup(source, original, seen) if source else None
            dotted = f"{node.module}.{original}" if node.module else original
            return found or Symbol("external", dotted, module, node)
        if isinstance(node, ast.ClassDef):
            return Symbol("class", name, module, node)
        return Symbol("function" if isinstance(node, Function) else "variable", name, module, node)


def _as_symbol(module: Module | None) -> Symbol | None:
    return Symbol("module", module.name, module, module.tree) if module else None


def _shared(folder: Path, near: Path | None) -> int:
    """How close a folder is to a file; with no file, how close to the top."""
    if near is None:
        return -len(folder.parts)
    return sum(near.is_relative_to(above) for above in (folder, *folder.parents))


def public_api(paths: Sequence[Path], tree: SourceTree | None = None) -> Iterator[Symbol]:
    """The public classes, functions, methods and variables defined in some files or folders."""
    tree = tree or SourceTree(paths)
    for path in dict.fromkeys(path for root in paths for path in python_files(absolute(root))):
        if module := tree.module_at(path):
            yield from public_symbols(module)


def public_symbols(module: Module) -> Iterator[Symbol]:
    for name, statements in module.bindings.items():
        node = statements[-1]
        if name.startswith("_") or isinstance(node, Import):
            continue
        if isinstance(node, ast.ClassDef):
            yield from _class_symbols(module, name, node)
        else:
            is_function = isinstance(node, Function)
            yield Symbol("function" if is_function else "variable", name, module, node)


def _class_symbols(module: Module, name: str, node: ast.ClassDef) -> Iterator[Symbol]:
    yield Symbol("class", name, module, node)
    named: set[str] = set()
    for member in node.body:
        if isinstance(member, Function | ast.ClassDef) and not member.name.startswith("_"):
            if isinstance(member, ast.ClassDef):
                yield from _class_symbols(module, f"{name}.{member.name}", member)
            elif member.name not in named:  # A property's setter repeats its name.
                named.add(member.name)
                yield Symbol("function", f"{name}.{member.name}", module, member)
