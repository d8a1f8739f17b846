"""The places in a piece of code that can be rewritten, and rewriting them in place."""

import ast
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from stepsmith import pycode

SiteKind = Literal["number", "string", "template", "name", "attribute"]

_REPORTING_CALL = re.compile(
    r"(?i)print|log|(.*\.)?fail|(.*[._])?log(ger|ging)?\.(debug|info|warn(ing)?|error|exception)"
)


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    kind: SiteKind
    value: str | int | float
    """The constant; a name; a dotted attribute; or an f-string's normalised source."""
    start: int
    end: int
    """Offsets in the code's UTF-8 bytes, as the parser counts."""
    statement: int
    keyword: str = ""
    """The keyword argument or dictionary key that it is the value of."""
    is_index: bool = False
    is_receiver: bool = False
    is_message: bool = False
    """Part of a message, which has no effect on the outcome."""


@lru_cache(maxsize=16384)
def sites_of(code: str) -> tuple[Site, ...]:
    tree = pycode.parse(code)
    if tree is None:
        return ()
    finder = _Finder(code)
    finder.walk(tree, 0, "", False)
    return tuple(finder.sites)


class _Finder:
    def __init__(self, code: str) -> None:
        self.line_starts = [0, *(end.end() for end in re.finditer(b"\n", encode(code)))]
        self.sites: list[Site] = []

    def walk(self, parent: ast.AST, statement: int, keyword: str, is_message: bool) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.stmt):
                self.walk(node, node.lineno, "", isinstance(node, ast.Raise))
                continue
            message = is_message or only_reports(parent, node)
            label = _keyword(parent, node) or keyword
            if isinstance(node, ast.expr) and (found := _classify(node)):
                kind, value = found
                site = Site(
                    kind,
                    value,
                    self.line_starts[node.lineno - 1] + node.col_offset,
                    self.line_starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0),
                    statement,
                    label,
                    is_index=isinstance(parent, ast.Subscript) and node is parent.slice,
                    is_receiver=isinstance(parent, ast.Attribute),
                    is_message=message,
                )
                self.sites.append(site)
                if kind != "attribute":
                    continue
            self.walk(node, statement, label, message)


def only_reports(parent: ast.AST, node: ast.AST) -> bool:
    """Whether a node is text for a reader, with no effect on what the test does."""
    if isinstance(parent, ast.Assert):
        return node is parent.msg
    if not isinstance(parent, ast.Call) or node is parent.func:
        return False
    name = pycode.dotted_name(parent.func)
    if name.startswith("self.assert") and "Raises" not in name:
        compared = 1 if name.endswith(("True", "False", "None")) else 2
        is_text = isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", 0), str)
        return (is_text and node in parent.args[compared:]) or getattr(node, "arg", "") == "msg"
    return bool(_REPORTING_CALL.fullmatch(name))


def _keyword(parent: ast.AST, node: ast.AST) -> str:
    if isinstance(node, ast.keyword):
        return node.arg or ""
    if isinstance(parent, ast.Dict):
        for key, value in zip(parent.keys, parent.values, strict=True):
            if value is node and isinstance(key, ast.Constant):
                return str(key.value)
    return ""


def _classify(node: ast.expr) -> tuple[SiteKind, str | int | float] | None:
    match node:
        case ast.Constant(value=bool()):
            return None
        case ast.Constant(value=int() | float() as number):
            return "number", number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return "number", -number
        case ast.Constant(value=str() as text):
            return "string", text
        case ast.JoinedStr():
            # Before Python 3.12 the parts of an f-string have no usable positions.
            try:
                return "template", ast.unparse(node)
            except ValueError:
                return None
        case ast.Name(id=name):
            return "name", name
        case ast.Attribute() if name := pycode.dotted_name(node):
            return "attribute", name
    return None


def counts_in(nodes: Sequence[ast.AST]) -> set[int]:
    """How many there are of things that the code spells out one by one."""
    calls = Counter(pycode.dotted_name(n.func) for n in nodes if isinstance(n, ast.Call))
    lists = (n.elts for n in nodes if isinstance(n, ast.List | ast.Tuple))
    return {*calls.values(), *map(len, lists)}


def share_a_statement(sites: Sequence[Site]) -> bool:
    return len({site.statement for site in sites}) < len(sites)


def encode(code: str) -> bytes:
    return code.encode("utf-8", "surrogatepass")


def rewrite(code: str, edits: Mapping[Site, str]) -> str:
    """The code with each site replaced. Of two that overlap, the wider wins."""
    data, parts, done = encode(code), [], 0
    for site in sorted(edits, key=lambda site: (site.start, -site.end)):
        if site.start >= done:
            parts += [data[done : site.start], encode(edits[site])]
            done = site.end
    return b"".join([*parts, data[done:]]).decode("utf-8", "surrogatepass")


def literal(text: str) -> str:
    """A string literal, in double quotes where that needs no more escapes."""
    written = repr(text)
    return written if '"' in text or "'" in text else f'"{written[1:-1]}"'


def rename(code: str, renames: Mapping[str, str]) -> str:
    """The code with variables, or a function that it defines, renamed."""
    edits = {}
    for site in sites_of(code):
        if site.kind == "name" and site.value in renames:
            edits[site] = renames[str(site.value)]
        elif site.kind == "template" and any(old in str(site.value) for old in renames):
            template = pycode.parse_source(str(site.value))
            for node in ast.walk(template):
                if isinstance(node, ast.Name):
                    node.id = renames.get(node.id, node.id)
            edits[site] = ast.unparse(template)
    code = rewrite(code, edits)
    for old, new in renames.items():
        code = re.sub(rf"(?m)^((?:async +)?def|class) +{re.escape(old)}\b", rf"\1 {new}", code)
    return code
