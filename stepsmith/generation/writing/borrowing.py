"""What a new test may take from its donor's set-up.

A set-up that switches the machine on makes a procedure's own "Switch it on" switch it off. So a
new test takes only what makes the things that steps use, and what the whole suite does.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from stepsmith import pycode
from stepsmith.generation.writing.set_up import (
    Statement,
    inherited,
    is_action,
    is_hook,
    names_made,
    only_constructs,
    opening_of,
    preamble_of,
    statements_of,
)
from stepsmith.kb.symbols import SourceTree
from stepsmith.pycode import Function, first_line, last_line, margin_of
from stepsmith.records import Pair, Shape

# A large suite always has a few tests that stand apart from its habits.
_WHOLE_SUITE = 0.9
_USES_FIXTURES = re.compile(r"(?:\w+\.)*usefixtures\(([^()]*)\)")
_ONLY_LOOKS = re.compile(r"(?i)(self\.)?assert|print\(|(\w+\.)*_?log(ger|ging)?\.")
_NAME = re.compile(r"[^\W\d]\w*")


@dataclass(frozen=True)
class Borrowed:
    """A donor without the actions that are its own."""

    shape: Shape
    left_out: tuple[str, ...]


class Habits:
    """What the tests of a suite do before their first step."""

    def __init__(self, shapes: Sequence[Shape], pairs: Sequence[Pair], tree: SourceTree) -> None:
        self.shapes = shapes
        self.pairs = pairs
        self.tree = tree

    def is_shared(self, code: str) -> bool:
        """`code` is a normalised statement, or the name of a fixture."""
        return self._counts[code] >= max(2, _WHOLE_SUITE * len(self.shapes))

    def inherited(self, shape: Shape) -> list[Statement]:
        is_derived = "(" in shape.class_header
        module = self.tree.module_at(Path(shape.root, shape.file)) if is_derived else None
        members = pycode.indent("\n".join([*shape.class_body, "pass"]))
        match module and _statements([f"{shape.class_header}\n{members}"]):
            case [ast.ClassDef() as owner] if module:
                return inherited(owner, module, self.tree)
        return []

    def unusual_actions(self, shape: Shape) -> list[str]:
        """What a test's base classes do that the rest of the suite does not."""
        actions = (each.code for each in self.inherited(shape) if is_action(each.node))
        return [code for code in actions if not self.is_shared(code)]

    def borrow(self, donor: Shape, own_steps: Sequence[Pair]) -> Borrowed:
        left_out: list[str] = []
        helpers = [c for c in (*donor.class_body, *donor.scaffolding) if not _is_hook(c)]
        wanted = self._words_in_steps | _words([*helpers, *donor.footer])
        preamble = _statements(donor.preamble)
        # A step that reads one of these variables brings the statement that binds it.
        variables = set(pycode.names_in(preamble).bound) - _words(donor.footer)
        idle = self._unwanted(preamble, wanted - variables)
        left_out += map(ast.unparse, filter(_is_missed, idle))
        dropped = set(map(ast.unparse, idle))
        kept = [code for code in donor.preamble if pycode.normalise(code) not in dropped]
        wanted |= _words(kept)

        def cleared(codes: Sequence[str]) -> tuple[str, ...]:
            return tuple(self._cleared(code, codes, wanted, left_out) for code in codes)

        class_body, scaffolding = cleared(donor.class_body), cleared(donor.scaffolding)
        named = _words([*(pair.code for pair in own_steps), *donor.preamble, *donor.footer, "self"])
        named |= {need.name for need in donor.needs if need.kind == "parameter"}
        fixtures = [name for name in fixtures_of(donor) if name not in named]
        unshared = [name for name in dict.fromkeys(fixtures) if not self.is_shared(name)]
        left_out += (f"the fixture {name}" for name in unshared)

        def without_fixtures(codes: Sequence[str]) -> tuple[str, ...]:
            return tuple(filter(None, (_without_fixtures(code, unshared) for code in codes)))

        shape = replace(
            donor,
            preamble=tuple(kept),
            class_body=without_fixtures(class_body),
            scaffolding=without_fixtures(scaffolding),
            parameters=tuple(p for p in donor.parameters if _parameter(p) not in unshared),
            decorators=without_fixtures(donor.decorators),
            class_decorators=without_fixtures(donor.class_decorators),
        )
        return Borrowed(shape, tuple(left_out))

    def _cleared(
        self, code: str, siblings: Sequence[str], wanted: frozenset[str], left_out: list[str]
    ) -> str:
        """A hook without its unwanted statements, which are added to `left_out`."""
        match _statements([code]):
            case [ast.FunctionDef() | ast.AsyncFunctionDef() as hook] if is_hook(hook):
                if f".{hook.name}(" in self._step_code:
                    return code  # Steps call it, so it is a helper.
            case _:
                return code
        opening = list(opening_of(hook.body))
        lines = code.split("\n")
        after = lines[last_line(opening[-1]) :] if opening else []
        others = _words([*after, *(other for other in siblings if other != code)])
        unwanted = self._unwanted(opening, wanted | others, in_hook=hook)
        left_out += map(ast.unparse, filter(_is_missed, unwanted))
        rest = (node for node in hook.body if node not in unwanted)
        if list(map(ast.unparse, rest)) == [f"super().{hook.name}()"]:
            return ""
        return _without(code, unwanted)

    def _unwanted(
        self, block: Sequence[ast.stmt], wanted: frozenset[str], in_hook: Function | None = None
    ) -> list[ast.stmt]:
        """The actions, and the calls whose results nothing reads, unless the suite shares them."""
        shared = {n for s in block if isinstance(s, ast.Global) for n in s.names}
        if in_hook:
            # A hook's own variables are invisible to the steps, whatever names those use.
            wanted -= set(pycode.names_in(block).bound) - shared - _words_of(in_hook, block)
        unwanted: list[ast.stmt] = []
        for node in reversed(block):
            code = ast.unparse(node)
            if only_constructs(node) or self.is_shared(code) or wanted & set(names_made(node)):
                wanted |= _words([code])
            else:
                unwanted.insert(0, node)
        return unwanted

    @cached_property
    def _step_code(self) -> str:
        return "\n".join(dict.fromkeys(pair.code for pair in self.pairs))

    @cached_property
    def _words_in_steps(self) -> frozenset[str]:
        return _words([self._step_code])

    @cached_property
    def _counts(self) -> Counter[str]:
        """How many tests run each statement or ask for each fixture."""
        counts: Counter[str] = Counter()
        # Reading the bases once for each name saves parsing every test file.
        by_bases: dict[str, list[str]] = {}
        by_members: dict[tuple[str, ...], list[str]] = {}
        for shape in self.shapes:
            bases, members = (
                shape.class_header.partition("(")[2],
                (*shape.scaffolding, *shape.class_body),
            )
            if bases not in by_bases:
                by_bases[bases] = [s.code for s in self.inherited(replace(shape, class_body=()))]
            if members not in by_members:
                by_members[members] = [s.code for s in statements_of(_statements(members))]
            opening = map(pycode.normalise, shape.preamble)
            counts.update({*by_bases[bases], *by_members[members], *opening, *fixtures_of(shape)})
        return counts


def own_set_up(shape: Shape, of_bases: Sequence[Statement]) -> tuple[Statement, ...]:
    """All that runs before the first step of a test with this shape, in order."""
    module, members = (statements_of(_statements(c)) for c in (shape.scaffolding, shape.class_body))
    return (*module, *of_bases, *members, *preamble_of(_statements(shape.preamble)))


def _statements(codes: Iterable[str]) -> list[ast.stmt]:
    return [node for code in codes if (tree := pycode.parse(code)) for node in tree.body]


def _is_missed(node: ast.stmt) -> bool:
    """Whether the system may be in another state without a statement. Output changes nothing."""
    return is_action(node) and not _ONLY_LOOKS.match(ast.unparse(node))


def _is_hook(code: str) -> bool:
    return any(map(is_hook, _statements([code])))


def _words(codes: Iterable[str]) -> frozenset[str]:
    return frozenset(word for code in codes for word in _NAME.findall(code))


def _words_of(hook: Function, opening: Sequence[ast.stmt]) -> frozenset[str]:
    """The names that a hook reads from its `yield` onwards."""
    end = last_line(opening[-1]) if opening else 0
    return frozenset(n.id for n in ast.walk(hook) if isinstance(n, ast.Name) and n.lineno > end)


def _without(code: str, statements: Sequence[ast.stmt]) -> str:
    """A function without some statements, or the comments directly above them."""
    lines = code.split("\n")
    for node in reversed(statements):
        start, end = first_line(node) - 1, last_line(node)
        before = lines[start].encode()[: node.col_offset].decode()
        after = lines[end - 1].encode()[node.end_col_offset :].decode()
        if before.strip() or after.strip().startswith(";"):
            lines[start:end] = [f"{before}pass{after}"]
            continue
        margin = margin_of(lines[start])
        while lines[start - 1].lstrip().startswith("#"):
            start -= 1
        shorter = [*lines[:start], *lines[end:]]
        is_valid = pycode.parse("\n".join(shorter))
        lines = shorter if is_valid else [*lines[:start], f"{margin}pass", *lines[end:]]
    return "\n".join(lines).rstrip()


def _parameter(written: str) -> str:
    return re.split(r"[:=]", written)[0].strip()


def fixtures_of(shape: Shape) -> list[str]:
    """The fixtures that a test asks for, as parameters or by `usefixtures`."""
    marks = (*shape.decorators, *shape.class_decorators, *shape.class_body, *shape.scaffolding)
    marked = _USES_FIXTURES.findall("\n".join(marks))
    required = (p for p in shape.parameters if "=" not in p and p[0] not in "*/")
    return [*map(_parameter, required), *_NAME.findall(" ".join(marked))]


def _without_fixtures(code: str, names: Sequence[str]) -> str:
    """Code in which no `usefixtures` has these names; "" if nothing else is left of it."""

    def narrowed(mark: re.Match[str]) -> str:
        kept = [repr(name) for name in _NAME.findall(mark[1]) if name not in names]
        return f"{mark[0].partition('(')[0]}({', '.join(kept)})"

    if not names or "usefixtures" not in code:
        return code
    code = re.sub(r"@?(?:\w+\.)*usefixtures\(\),?", "", _USES_FIXTURES.sub(narrowed, code))
    return "" if re.fullmatch(r"(pytestmark\s*=)?[\s\[\]()]*", code) else code
