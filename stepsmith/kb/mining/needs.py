"""What the code at some place in a function needs from outside its step."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from stepsmith import pycode
from stepsmith.kb.mining.decorators import (
    KeyFinder,
    decorator_text,
    marks_for,
    resource_marks,
    supplied_parameters,
)
from stepsmith.kb.mining.module_needs import ModuleNeeds, changed_by
from stepsmith.kb.mining.outline import Header, Outline, Section
from stepsmith.pycode import Definition, blocks_of
from stepsmith.records import Need

# The line from which a name has a value, and the statement to repeat for it, if any.
_Binding = tuple[int, ast.stmt | None]


class FunctionNeeds:
    def __init__(self, outline: Outline, outer: ModuleNeeds, finder: KeyFinder) -> None:
        self.outline = outline
        self.outer = outer
        self.finder = finder
        self.module = outer.module
        self.parent = FunctionNeeds(outline.parent, outer, finder) if outline.parent else None
        self.parameters = outline.arguments
        self.supplied = supplied_parameters(outline.node, outline.decorators)
        self._setups: dict[tuple[str, ast.stmt], list[Need]] = {}

    def of_section(self, section: Section) -> tuple[Need, ...]:
        line = section.markers[0].line
        needs: list[Need] = []
        for header in section.enclosing:
            needs += self.of_nodes(header.nodes, header.line)
        nodes = [*(section.wrapper.nodes if section.wrapper else ()), *section.body]
        needs += self.of_nodes(nodes, line)
        for slot in (slot for marker in section.markers for slot in marker.label.slots):
            for name in pycode.names(slot).free:
                needs += self.of_name(name, line)
        needs += self.marks([*nodes, *(n for h in section.enclosing for n in h.nodes)], needs)
        return tuple(dict.fromkeys(needs))

    def of_nodes(self, nodes: Iterable[ast.AST], line: int) -> list[Need]:
        names = self.outer.free(nodes, self._shadowed)
        return [need for name in names for need in self.of_name(name, line)]

    def of_name(self, name: str, line: int) -> list[Need]:
        """What gives `name` its value, for code that starts on `line`."""
        bindings = self._bindings.get(name, ())
        if earlier := [statement for start, statement in bindings if start < line]:
            return self._setup(name, earlier[-1]) if earlier[-1] else []
        if name in self.parameters:
            return self.of_parameter(name)
        if self.parent:
            return self.parent.of_name(name, self.outline.node.lineno)
        # Bound further down, as in a loop: a star import is not where it comes from.
        return [] if bindings and name not in self.outer.binders else self.outer.of(name)

    def of_parameter(self, name: str) -> list[Need]:
        arg = self.parameters[name]
        if call := self.supplied.get(name):
            if self.outline.is_step_function:
                return []
            text = decorator_text(call, self.module)
            return [*self.outer.of_all([call]), Need("parameter", name, text)]
        if name not in self._fixtures:
            return []
        needs, file = self.outer.fixture(name)
        annotation = self.outer.of_all([arg.annotation] if arg.annotation else [])
        return [*needs, *annotation, Need("fixture", name, self.module.segment(arg), file)]

    def marks(self, nodes: Sequence[ast.AST], needs: Sequence[Need]) -> Iterator[Need]:
        """The marks for the resources that some code uses, itself or through what it needs."""
        if not self._marks:
            return
        trees = (pycode.parse(n.code) for n in needs if n.kind in ("setup", "definition"))
        keys = self.finder.keys([*nodes, *filter(None, trees)], self.module)
        for name, call in marks_for(keys, self._marks):
            yield from self.outer.of_all([call])
            yield Need("mark", name, decorator_text(call, self.module))

    @cached_property
    def _marks(self) -> dict[str, list[ast.Call]]:
        if self.parent:
            return self.parent._marks
        if self.outline.is_step_function:
            return {}
        return resource_marks(d for d in self.outline.decorators if d not in self.supplied.values())

    @cached_property
    def _fixtures(self) -> set[str]:
        outline, args = self.outline, self.outline.node.args
        if not (outline.is_test or outline.is_step_function):
            return set()
        positional = [*args.posonlyargs, *args.args]
        required = positional[bool(outline.owner) : len(positional) - len(args.defaults)]
        required += (a for a, d in zip(args.kwonlyargs, args.kw_defaults, strict=True) if not d)
        markers = outline.sections[0].markers if outline.is_step_function else []
        return {arg.arg for arg in required} - {s for m in markers for s in m.label.slots}

    @cached_property
    def _shadowed(self) -> frozenset[str]:
        setups = (name for name, found in self._bindings.items() if any(s for _, s in found))
        return pycode.ALWAYS_DEFINED.intersection([*self.parameters, *setups])

    @cached_property
    def _bindings(self) -> dict[str, list[_Binding]]:
        found: dict[str, list[_Binding]] = {}
        for part, is_setup in self.outline.parts:
            if isinstance(part, Header):
                for name in (*pycode.names_in(part.nodes).bound, part.binds):
                    found.setdefault(name, []).append((part.line, None))
                continue
            names = list(self.outer.names(part).bound)
            if is_setup:
                filled = (changed_by(inner) for inner in _statements_in(part))
                names += {name: None for name in filled if name in found and found[name][-1][1]}
            for name in names:
                found.setdefault(name, []).append((part.lineno, part if is_setup else None))
        return found

    def _setup(self, name: str, statement: ast.stmt) -> list[Need]:
        if (name, statement) not in self._setups:
            needs = self.of_nodes([statement], statement.lineno)
            # A block may leave the name as it was.
            conditional = blocks_of(statement) and not isinstance(statement, Definition)
            if conditional and self._bindings[name][0][0] < statement.lineno:
                needs = self.of_name(name, statement.lineno) + needs
            needs.append(Need("setup", name, self.module.code([statement])))
            self._setups[name, statement] = list(dict.fromkeys(needs))
        return self._setups[name, statement]


def _statements_in(statement: ast.stmt) -> Iterator[ast.stmt]:
    yield statement
    if not isinstance(statement, Definition):
        for block in blocks_of(statement):
            for inner in block:
                yield from _statements_in(inner)
