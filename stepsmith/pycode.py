"""Questions about pieces of Python code, answered by parsing alone."""

import ast
import builtins
import io
import tokenize
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

ALWAYS_DEFINED = frozenset(dir(builtins)) | {"__file__", "__name__", "__doc__", "__class__"}


def parse_source(source: str) -> ast.Module:
    """Parse without the warnings about old escapes. Raises SyntaxError, whatever the cause."""
    try:
        if "\\" not in source:
            return ast.parse(source)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "nested too deeply") from error


@lru_cache(maxsize=8192)
def parse(code: str) -> ast.Module | None:
    """The tree of a snippet, or None. It is shared between callers, so do not change it."""
    try:
        return parse_source(code)
    except SyntaxError:
        return None


@lru_cache(maxsize=65536)
def normalise(code: str) -> str:
    """The code without its comments and layout, or as it is where it does not parse."""
    tree = parse(code)
    try:
        return code if tree is None else ast.unparse(tree)
    except (ValueError, RecursionError):
        return code


def dotted_name(node: ast.AST) -> str:
    """`a.b.c` for a chain of attributes on a name, and "" for anything else."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (owner := dotted_name(node.value)):
        return f"{owner}.{node.attr}"
    return ""


@dataclass(frozen=True, slots=True)
class Names:
    free: tuple[str, ...]
    """Read before the code binds them, in order of first use. Built-in names are left out."""
    bound: tuple[str, ...]
    """Left behind for the code that follows."""


def names_in(nodes: Iterable[ast.AST]) -> Names:
    scope = _Scope()
    for node in nodes:
        scope.visit(node)
    return Names(tuple(n for n in scope.finish() if n not in ALWAYS_DEFINED), tuple(scope.bound))


@lru_cache(maxsize=65536)
def names(code: str) -> Names:
    tree = parse(code)
    return names_in(tree.body if tree else ())


class _Scope(ast.NodeVisitor):
    """Visits in the order of execution, so that `x = x + 1` reads a free `x`."""

    def __init__(self) -> None:
        self.free: dict[str, None] = {}
        self.bound: dict[str, None] = {}
        self.globals: set[str] = set()
        # A function's body runs later, when the names after it are bound too.
        self.deferred: list[str] = []

    def finish(self) -> list[str]:
        for name in self.deferred:
            self.read(name)
        return list(self.free)

    def read(self, name: str) -> None:
        if name not in self.bound:
            self.free[name] = None

    def visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in nodes:
            if node is not None:
                self.visit(node)

    def visit_Constant(self, node: ast.Constant) -> None:
        pass

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.bound[node.id] = None
        else:
            self.read(node.id)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit_all([node.value, *node.targets])

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.visit_all([node.value, node.annotation, node.target if node.value else None])

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self.read(node.target.id)
        self.visit_all([node.value, node.target])

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self.visit_all([node.value, node.target])

    def visit_For(self, node: ast.For | ast.AsyncFor) -> None:
        self.visit_all([node.iter, node.target, *node.body, *node.orelse])

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if alias.name != "*":
                self.bound[alias.asname or alias.name.partition(".")[0]] = None

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        self.visit_all([node.type])
        if node.name:
            self.bound[node.name] = None
        self.visit_all(node.body)
        self.bound.pop(node.name or "", None)

    def visit_MatchAs(self, node: ast.MatchAs | ast.MatchStar | ast.MatchMapping) -> None:
        self.generic_visit(node)
        if name := node.rest if isinstance(node, ast.MatchMapping) else node.name:
            self.bound[name] = None

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self.visit_all([*node.decorator_list, node.returns])
        self.function(node.args, node.body)
        self.bound[node.name] = None

    def visit_Lambda(self, node: ast.Lambda) -> None:
        self.function(node.args, [node.body])

    def function(self, args: ast.arguments, body: Iterable[ast.AST]) -> None:
        self.visit_all([*args.defaults, *args.kw_defaults])
        inner = _Scope()
        for arg in (*args.posonlyargs, *args.args, *args.kwonlyargs, args.vararg, args.kwarg):
            if arg:
                self.visit_all([arg.annotation])
                inner.bound[arg.arg] = None
        inner.visit_all(body)
        self.deferred += (n for n in inner.finish() if n not in inner.bound or n in inner.globals)

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> None:
        self.globals.update(node.names)

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self.visit_all([*node.decorator_list, *node.bases, *node.keywords])
        inner = _Scope()
        inner.visit_all(node.body)
        self.absorb(inner)
        self.bound[node.name] = None

    def visit_ListComp(
        self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
    ) -> None:
        inner = _Scope()
        for loop in node.generators:
            inner.visit_all([loop.iter, loop.target, *loop.ifs])
        inner.visit_all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        inner.finish()
        self.absorb(inner)

    def absorb(self, inner: "_Scope") -> None:
        for name in inner.free:
            self.read(name)
        self.deferred += inner.deferred

    visit_AsyncFor = visit_For
    visit_ImportFrom = visit_Import
    visit_MatchStar = visit_MatchMapping = visit_MatchAs
    visit_AsyncFunctionDef = visit_FunctionDef
    visit_Nonlocal = visit_Global
    visit_SetComp = visit_GeneratorExp = visit_DictComp = visit_ListComp


def _lines_inside_strings(code: str) -> set[int]:
    """Indices of the lines that continue a string, whose leading spaces are part of its value."""
    inside: set[int] = set()
    if not any(sign in code for sign in ('"""', "'''", "\\\n")):
        return inside
    opened: list[int] = []
    try:
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            kind = tokenize.tok_name[token.type]
            if kind == "STRING":
                inside.update(range(token.start[0], token.end[0]))
            elif kind.endswith("STRING_START"):
                opened.append(token.start[0])
            elif kind.endswith("STRING_END"):
                inside.update(range(opened.pop(), token.end[0]))
    except (tokenize.TokenError, SyntaxError):
        pass  # Broken code keeps what was found so far; the syntax check reports it.
    return inside


def indent(code: str, prefix: str = "    ") -> str:
    """Indent code without changing the value of any string in it."""
    inside = _lines_inside_strings(code)
    return "\n".join(
        line if number in inside or not line.strip() else prefix + line
        for number, line in enumerate(code.split("\n"))
    )


def dedent(code: str) -> str:
    """Remove the first statement's indentation without changing the value of any string."""
    lines = code.split("\n")
    written = [line for line in lines if line.strip()]
    first = next((line for line in written if not line.lstrip().startswith("#")), None)
    first = first or (written[0] if written else "")
    width = len(first) - len(first.lstrip())
    inside = _lines_inside_strings(code)
    return "\n".join(
        line if number in inside else line[min(width, len(line) - len(line.lstrip())) :]
        for number, line in enumerate(lines)
    ).strip("\n")


def enclosed(code: str, headers: Iterable[str]) -> str:
    """The code inside some blocks, given by their headers, outermost first."""
    for header in reversed(list(headers)):
        code = f"{header}\n{indent(code)}"
    return code
