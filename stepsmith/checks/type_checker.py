"""What the type checker reports about one file of a project."""

import ast
import glob
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepsmith import pycode
from stepsmith.checks.environment import Environment
from stepsmith.checks.language_server import LanguageServer, ServerError
from stepsmith.checks.problems import ProblemKind
from stepsmith.checks.typed_text import STUBS, TypedText, typed_text
from stepsmith.kb.symbols import Module, SourceTree
from stepsmith.kb.symbols.paths import absolute, folders_above, import_base, is_package

# The errors that mean a crash or a lost check. Mismatched annotations are common in sound tests.
_KINDS: dict[str, ProblemKind] = {
    "unknown-name": "undefined",
    "unbound-name": "undefined",
    "missing-import": "import",
    "missing-module-attribute": "import",
    "missing-attribute": "attribute",
    "unexpected-keyword": "call",
    "unexpected-positional-argument": "call",
    "missing-argument": "call",
    "bad-argument-count": "call",
    "bad-keyword-argument": "call",
    "not-callable": "call",
    "unused-coroutine": "cannot-fail",
}
UNTRACED = "untraced"
# A file is shown under another name, so that it does not replace one that others import.
_STAND_IN = "_stepsmith_checked.py"
# An error that is added to each file, to tell a clean file from one that was not checked.
_CANARY = "_stepsmith_undefined"


@dataclass(frozen=True)
class Diagnostic:
    kind: ProblemKind
    code: str
    message: str
    start: tuple[int, int]
    end: tuple[int, int]
    """A line, and a column in bytes, as `ast` counts them."""


class TypeChecker:
    """Starts its server on first use. Not for threads."""

    def __init__(
        self,
        tree: SourceTree,
        roots: Sequence[Path],
        environment: Environment,
        hidden: Collection[Path],
    ) -> None:
        self._tree = tree
        self._environment = environment
        self._hidden = hidden
        self._search_path = list(dict.fromkeys(_bases_of(roots)))
        self._server: LanguageServer | None = None

    def diagnostics(
        self, module: Module, suspects: Sequence[ast.Attribute] = ()
    ) -> list[Diagnostic]:
        """The errors, and an `UNTRACED` entry for each suspect that has no known definition.

        Raises ServerError. The next call then starts a new server.
        """
        try:
            return [*self._imports_of_hidden(module), *self._diagnostics(module, suspects)]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._server = None

    def _diagnostics(
        self, module: Module, suspects: Sequence[ast.Attribute]
    ) -> Iterator[Diagnostic]:
        self._extend_search_path(module)
        server = self._server or self._start()
        typed = typed_text(module, self._tree, lambda path: next(self._names_of(path), ""))
        path = absolute(module.path).with_name(_STAND_IN)
        with server.showing(path, f"{typed.text}{_CANARY}\n"):
            items = server.diagnostics(path)
            if not any(_CANARY in item["message"] for item in items):
                raise ServerError("pyrefly passed over the file")
            found = []
            for item in items:
                start, end = (_place(item["range"][n], typed, module) for n in ("start", "end"))
                if (kind := _KINDS.get(item.get("code", ""))) and start[0] and end[0]:
                    found.append(Diagnostic(kind, item["code"], item["message"], start, end))
            for node in suspects:
                found.append(Diagnostic("attribute", UNTRACED, "", *span_of(node)))
            for diagnostic in found:
                # Of a union, one member may lack an attribute that another has.
                last_letter = _position_before(diagnostic.end, typed, module)
                if diagnostic.kind != "attribute" or not server.is_defined(path, last_letter):
                    yield diagnostic

    def _start(self) -> LanguageServer:
        settings = {
            "preset": "default",
            "search-path": list(map(str, self._search_path)),
            "site-packages-path": list(map(str, self._environment.libraries)),
            "python-version": self._environment.version,
            "skip-interpreter-query": True,
            "disable-search-path-heuristics": True,
            "disable-project-excludes-heuristics": True,
            "project-includes": [glob.escape(str(base)) for base in self._search_path],
            "project-excludes": [],
            "use-ignore-files": False,
            "replace-imports-with-any": [n for p in self._hidden for n in self._names_of(p)],
        }
        self._server = LanguageServer(settings, STUBS)
        return self._server

    def _names_of(self, path: Path) -> Iterator[str]:
        """The names that a file can be imported by. The longest, the least ambiguous, is first."""
        holders = (base for base in self._search_path if path.is_relative_to(base))
        for base in sorted(holders, key=lambda base: len(base.parts)):
            parts = path.relative_to(base).with_suffix("").parts
            if all(part.isidentifier() for part in parts):
                yield ".".join(parts).removesuffix(".__init__")

    def _imports_of_hidden(self, module: Module) -> Iterator[Diagnostic]:
        """The server is told not to read hidden files, and so takes any import of one on trust."""
        for node in ast.walk(module.tree) if self._hidden else ():
            if isinstance(node, pycode.Import):
                start, end = (node.lineno, node.col_offset), (node.lineno, node.col_offset + 1)
                for name in _modules_named(node):
                    parts = name.lstrip(".").split(".")
                    level = len(name) - len(name.lstrip("."))
                    bases = (
                        absolute(module.path).parents[level - 1 : level]
                        if level
                        else self._search_path
                    )
                    if any(
                        base.joinpath(*parts[:-1], f"{parts[-1]}.py") in self._hidden
                        for base in bases
                    ):
                        yield Diagnostic("import", "missing-import", f"no `{name}`", start, end)

    def _extend_search_path(self, module: Module) -> None:
        """Makes the server find each import where the source tree finds it."""
        wanted = []
        for name in dict.fromkeys(_imported(module)):
            if found := self._tree.locate(name, module.path):
                base = found.parents[name.count(".") + (found.name == "__init__.py")]
                top = name.partition(".")[0]
                holders = (b for b in self._search_path if b == base or _holds(b, top))
                if next(holders, None) != base:
                    wanted.append(base)
        # Relative imports, and the fixtures beside the file, need the file itself to have a name.
        place = absolute(module.path)
        if not any(map(place.is_relative_to, self._search_path)):
            wanted.append(next((f for f in place.parents if not is_package(f)), place.parent))
        if (extended := list(dict.fromkeys([*wanted, *self._search_path]))) != self._search_path:
            self._search_path = extended
            self.close()


def _holds(folder: Path, name: str) -> bool:
    return is_package(folder / name) or (folder / f"{name}.py").is_file()


def _bases_of(roots: Sequence[Path]) -> Iterator[Path]:
    """The folders that may be on `sys.path` when the tests run."""
    for root in map(absolute, roots):
        yield (base := import_base(root))
        *_, top = folders_above(base / "conftest.py")
        top = top if (top / ".git").exists() else base
        yield from (folder for folder in (top, top / "src") if folder.is_dir())


def _imported(module: Module) -> Iterator[str]:
    for node in ast.walk(module.tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def _modules_named(node: pycode.Import) -> list[str]:
    """What an import may name as a module, with the dots of a relative one."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    stem = "." * node.level + (f"{node.module}." if node.module else "")
    return [stem[:-1]] * bool(node.module) + [stem + alias.name for alias in node.names]


def _place(position: dict[str, int], typed: TypedText, module: Module) -> tuple[int, int]:
    """The protocol counts lines from 0, and columns in UTF-16 units."""
    line = typed.origins[min(position["line"], len(typed.origins) - 1)]
    before = module.lines[line - 1].encode("utf-16-le")[: 2 * position["character"]]
    return line, len(before.decode("utf-16-le", "ignore").encode())


def _position_before(place: tuple[int, int], typed: TypedText, module: Module) -> dict[str, int]:
    line, column = place
    units = len(module.lines[line - 1].encode()[:column].decode().encode("utf-16-le")) // 2
    return {"line": typed.origins.index(line), "character": max(0, units - 1)}


def span_of(
    node: ast.expr | ast.stmt | ast.keyword | ast.excepthandler,
) -> tuple[tuple[int, int], tuple[int, int]]:
    """Where a node starts, with its decorators, and where it ends."""
    line = pycode.first_line(node) if isinstance(node, ast.stmt) else node.lineno
    start = (line, node.col_offset if line == node.lineno else 0)
    return start, (node.end_lineno or 0, node.end_col_offset or 0)
