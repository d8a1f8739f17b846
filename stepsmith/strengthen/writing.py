"""The kept tests of one module as a file, under a name that nothing has yet."""

import ast
import copy
from collections.abc import Collection, Iterable, Sequence
from itertools import count
from pathlib import Path, PurePosixPath

from stepsmith import pycode
from stepsmith.generation.writing.formatting import formatted
from stepsmith.pycode import Definition, Function, Import
from stepsmith.strengthen.logbook import Attempt
from stepsmith.strengthen.pinning import marked


def free_name(name: str, taken: Collection[str]) -> str:
    return next(new for n in count(1) if (new := name if n == 1 else f"{name}_{n}") not in taken)


def free_file_name(module: str, files: Iterable[str]) -> str:
    """Unlike any in the project: pytest cannot import two test files of one name."""
    stem = f"test_{module.rpartition('.')[2].strip('_')}_strengthened"
    return free_name(stem, {PurePosixPath(file).stem for file in files}) + ".py"


def file_text(module: str, kept: Sequence[Attempt], path: Path) -> str:
    """Sets each attempt's name. `path` decides whose settings format it."""
    imports: dict[str, set[str]] = {}
    helpers: dict[str, str] = {}
    tests: dict[str, str] = {}
    ordered = sorted(kept, key=lambda attempt: attempt.piece.entry.node.lineno)
    for attempt in ordered:
        test = attempt.test
        own = pycode.parse_source(test.text).body
        # Two replies may mean different things by one name.
        bound = {n: ast.unparse(node) for node in own[:-1] for n in pycode.names_in([node]).bound}
        taken = {*imports, *helpers, *tests, *bound}
        clashes = {
            name: free_name(name, taken)
            for name, code in bound.items()
            if (name in helpers and not all(map(set(helpers.values()).__contains__, test.helpers)))
            or (name in imports and code not in imports[name] and not _is_dotted(code))
        }
        *header, node = (_renamed(node, clashes) for node in own)
        for part in header:
            for name in pycode.names_in([part]).bound:
                if isinstance(part, Import):
                    imports.setdefault(name, set()).add(ast.unparse(part))
                else:
                    helpers[name] = ast.unparse(part)
        assert isinstance(node, Definition)
        if test.pinned and isinstance(node, Function):
            node = marked(node)
        node.name = attempt.name = free_name(node.name, taken)
        tests[node.name] = ast.unparse(ast.fix_missing_locations(node))
    parts = [
        f'"""Tests of {module}, written by a model and kept by `stepsmith strengthen`."""',
        "\n".join(sorted(set().union(*imports.values()))),
        *dict.fromkeys(helpers.values()),
        *tests.values(),
    ]
    return formatted("\n\n".join(parts) + "\n", path, sort_imports=True)


def _is_dotted(statement: str) -> bool:
    """`import a.b` and `import a.c` both bind `a`, to the same thing."""
    return statement.startswith("import ") and "." in statement and " as " not in statement


def _renamed(statement: ast.stmt, names: dict[str, str]) -> ast.stmt:
    statement = copy.deepcopy(statement)
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = names.get(node.arg, node.arg)
        elif isinstance(node, ast.alias):
            node.asname = names.get(node.asname or node.name, node.asname)
    if isinstance(statement, Definition):
        statement.name = names.get(statement.name, statement.name)
    return statement
