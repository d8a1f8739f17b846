"""Questions about pieces of Python code and their syntax trees, answered by parsing alone."""

import ast
import builtins
import io
import tokenize
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import UnionType

ALWAYS_DEFINED = frozenset(dir(builtins)) | {"__file__", "__name__", "__doc__", "__class__"}

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom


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


@lru_cache(maxsize=8192)
def is_python(code: str) -> bool:
    """Lighter than `parse` for much code: it keeps no tree for the collector to go through."""
    return parse.__wrapped__(code) is not None


def walk(code: str) -> Iterator[ast.AST]:
    """Every node of a snippet; none where it does not parse."""
    return ast.walk(tree) if (tree := parse(code)) else iter(())


def walk_outside(roots: Iterable[ast.AST], closed: type | UnionType) -> list[ast.AST]:
    """The nodes from `roots` down, breadth first, but none that is inside a `closed` one."""
    nodes = list(roots)
    for node in nodes:
        if not isinstance(node, closed):
            nodes += ast.iter_child_nodes(node)
    return nodes


def check_compiles(source: str) -> None:
    """Raises SyntaxError, also for what parses and cannot run, such as a stray `break`."""
    with warnings.catch_warnings(action="ignore"):
        compile(source, "<test>", "exec", dont_inherit=True)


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


def callee(node: ast.AST) -> str:
    """The dotted name of what a call or a decorator names."""
    return dotted_name(node.func if isinstance(node, ast.Call) else node)


def string_of(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def strings_in(node: ast.AST) -> list[str]:
    return [text for child in ast.walk(node) if (text := string_of(child)) is not None]


def keyword_of(call: ast.AST, *names: str) -> ast.expr | None:
    keywords = call.keywords if isinstance(call, ast.Call) else ()
    return next((keyword.value for keyword in keywords if keyword.arg in names), None)


def last_name(call: ast.AST) -> str:
    """`stop` for `cache.stop()`, and also for `caches[0].stop`."""
    function = call.func if isinstance(call, ast.Call) else call
    return function.attr if isinstance(function, ast.Attribute) else callee(function)


def literal_value(node: ast.expr, otherwise: object = None) -> object:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return otherwise


def first_line(statement: ast.stmt | ast.ExceptHandler) -> int:
    """That of its first decorator, if it has any."""
    decorators = getattr(statement, "decorator_list", None)
    return decorators[0].lineno if decorators else statement.lineno


def last_line(node: ast.AST) -> int:
    return getattr(node, "end_lineno", None) or 0


def blocks_of(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The blocks directly inside a compound statement, in the order of the source."""
    if isinstance(statement, ast.Match):
        return [case.body for case in statement.cases]
    if not hasattr(statement, "body"):
        return []
    blocks = [
        statement.body,
        *(handler.body for handler in getattr(statement, "handlers", ())),
        getattr(statement, "orelse", []),
        getattr(statement, "finalbody", []),
    ]
    return [block for block in blocks if block]


def parameter_names(function: Function) -> list[str]:
    args = function.args
    return [arg.arg for arg in (*args.posonlyargs, *args.args, *args.kwonlyargs)]


def fixture_name(node: ast.AST) -> str:
    """The name that tests ask for this fixture by, or "" if it is not one."""
    if isinstance(node, Function):
        for decorator in node.decorator_list:
            if callee(decorator).endswith("fixture"):
                return string_of(keyword_of(decorator, "name")) or node.name
    return ""


def is_test(node: ast.AST) -> bool:
    """Whether pytest or unittest runs a function by its name, or pyATS by its decorator."""
    if not isinstance(node, Function) or fixture_name(node):
        return False
    decorators = map(callee, node.decorator_list)
    return node.name.startswith("test") or any(d.startswith("aetest.test") for d in decorators)


def is_autouse(node: ast.AST) -> bool:
    flags = (keyword_of(decorator, "autouse") for decorator in getattr(node, "decorator_list", ()))
    return any(isinstance(flag, ast.Constant) and flag.value for flag in flags)


def imported_name(alias: ast.alias) -> str:
    """`import a.b` binds `a`."""
    return alias.asname or alias.name.partition(".")[0]


def import_alone(statement: Import, alias: ast.alias) -> str:
    """A statement that imports just one of another's names."""
    if isinstance(statement, ast.Import):
        return ast.unparse(ast.Import([alias]))
    return ast.unparse(ast.ImportFrom(statement.module, [alias], statement.level))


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


def bound_by(statement: ast.stmt) -> Sequence[str]:
    """The names that a statement binds, without a walk through function bodies or big values."""
    if isinstance(statement, Definition):
        return (statement.name,)
    if isinstance(statement, ast.Assign):
        return names_in(statement.targets).bound
    if isinstance(statement, ast.Expr | ast.Assert):
        return ()
    return names_in([statement]).bound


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

    def visit_Import(self, node: Import) -> None:
        for alias in node.names:
            if alias.name != "*":
                self.bound[imported_name(alias)] = None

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

    def visit_FunctionDef(self, node: Function) -> None:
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


def margin_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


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
    width = len(margin_of(first))
    inside = _lines_inside_strings(code)
    return "\n".join(
        line if number in inside else line[min(width, len(margin_of(line))) :]
        for number, line in enumerate(lines)
    ).strip("\n")


def enclosed(code: str, headers: Iterable[str]) -> str:
    """The code inside some blocks, given by their headers, outermost first."""
    for header in reversed(list(headers)):
        code = f"{header}\n{indent(code)}"
    return code
