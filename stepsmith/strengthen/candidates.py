"""From a reply to single tests, each with the imports and helpers that it needs and no others."""

import ast
import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from stepsmith import pycode
from stepsmith.files import digest
from stepsmith.pycode import Definition, Function, Import, is_test
from stepsmith.strengthen.subject import Subject, single_imports

_STARTS_DEFINITION = re.compile(r"(?:async def|def|class)\b|@")


@dataclass(frozen=True, kw_only=True)
class Candidate:
    code: str
    """One test function, or a class with one test."""
    imports: tuple[str, ...] = ()
    helpers: tuple[str, ...] = ()
    pinned: bool = field(default=False, compare=False)

    @cached_property
    def node(self) -> Function | ast.ClassDef:
        """Shared, so copy it before changing it."""
        node = pycode.parse_source(self.code).body[0]
        assert isinstance(node, Definition)
        return node

    @cached_property
    def test(self) -> Function:
        nodes = self.node, *self.node.body
        return next(node for node in nodes if isinstance(node, Function) and is_test(node))

    @cached_property
    def text(self) -> str:
        """As a file of its own."""
        return (
            "\n\n\n".join(filter(None, ["\n".join(self.imports), *self.helpers, self.code])) + "\n"
        )

    @cached_property
    def key(self) -> str:
        """The same for tests that differ only in name."""
        return digest(self.imports, self.helpers, self.code.replace(self.test.name, "", 1))[:16]

    def imports_package_of(self, subject: Subject) -> bool:
        packages = {line.split()[1].partition(".")[0] for line in self.imports}
        return subject.name.partition(".")[0] in packages

    def rewritten(self, node: ast.AST, subject: Subject) -> "Candidate":
        """With another test in its place, and that test's imports."""
        header = pycode.parse_source("\n".join([*self.imports, *self.helpers])).body
        return replace(_standing_alone(node, header, subject), pinned=self.pinned)


def candidates_in(code: str, subject: Subject) -> tuple[list[Candidate], int]:
    """The tests in some code, and how many more did not parse."""
    statements, unreadable = _statements(code)
    tests = [test for node in statements for test in _tests_in(node)]
    header = [node for node in statements if not any(_tests_in(node))]
    return [_standing_alone(test, header, subject) for test in tests], unreadable


def _statements(code: str) -> tuple[list[ast.stmt], int]:
    """One broken or cut-off function does not cost the others."""
    if tree := _compiled(code):
        return tree.body, 0
    blocks, decorated = [""], False
    for line in code.splitlines(keepends=True):
        if _STARTS_DEFINITION.match(line):
            blocks += [] if decorated else [""]
            decorated = line.startswith("@")
        blocks[-1] += line
    trees = [(block, _compiled(block)) for block in blocks]
    statements = [node for _, tree in trees if tree for node in tree.body]
    return statements, sum(not tree and "def test" in block for block, tree in trees)


def _compiled(code: str) -> ast.Module | None:
    try:
        tree = pycode.parse_source(code)
        pycode.parse_source(ast.unparse(tree))
    except (SyntaxError, ValueError, RecursionError):
        return None
    return tree


def _tests_in(node: ast.stmt) -> Iterator[ast.stmt]:
    if is_test(node):
        yield node
    elif isinstance(node, ast.ClassDef):
        for test in filter(is_test, node.body):
            alone = copy.copy(node)
            alone.body = [member for member in node.body if member is test or not is_test(member)]
            yield alone


def _standing_alone(test: ast.AST, header: list[ast.stmt], subject: Subject) -> Candidate:
    imported: dict[str, str] = {}
    defined: dict[str, ast.stmt] = {}
    for node in header:
        if isinstance(node, Import):
            imported |= single_imports(node)
        elif isinstance(node, Definition | ast.Assign | ast.AnnAssign):
            defined |= dict.fromkeys(pycode.names_in([node]).bound, node)
    imports, needed = set(), [test]
    needed += [node for node in defined.values() if any(map(pycode.is_autouse, ast.walk(node)))]
    for user in needed:
        # The module's own `open` or `sum` is meant, and not the built-in one.
        shadows = subject.own_names.intersection(pycode.ALWAYS_DEFINED, _names_read(user))
        for name in (*pycode.names_in([user]).free, *shadows, *_fixtures(user, defined)):
            # Models copy the code under test, or import it from a module that they made up.
            is_copy = name in subject.own_names and isinstance(defined.get(name), Definition)
            if name in defined and not is_copy:
                needed += [] if defined[name] in needed else [defined[name]]
            elif name in imported and name not in subject.own_names:
                imports.add(imported[name])
            else:
                imports.add(subject.import_of(name))
    return Candidate(
        code=ast.unparse(ast.fix_missing_locations(test)),
        imports=tuple(sorted(imports - {""})),
        helpers=tuple(ast.unparse(node) for node in header if node in needed),
    )


def _names_read(user: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(user) if isinstance(n, ast.Name) and not n.id.startswith("__")}


def _fixtures(user: ast.AST, defined: dict[str, ast.stmt]) -> list[str]:
    asked = (node.arg for node in ast.walk(user) if isinstance(node, ast.arg))
    return [name for name in asked if isinstance(defined.get(name), Function)]
