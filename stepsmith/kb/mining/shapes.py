"""A test with its steps taken out."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from stepsmith.files import relative_path
from stepsmith.kb.mining.decorators import decorator_text
from stepsmith.kb.mining.module_needs import ModuleNeeds, acts_unnamed, changed_by
from stepsmith.kb.mining.needs import FunctionNeeds
from stepsmith.kb.mining.outline import body_of
from stepsmith.kb.mining.surroundings import DataFiles, Registry
from stepsmith.kb.symbols import Module
from stepsmith.kb.symbols.module import is_main_guard
from stepsmith.pycode import (
    Definition,
    Function,
    Import,
    bound_by,
    callee,
    fixture_name,
    is_test,
    strings_in,
)
from stepsmith.records import Need, Shape

_TITLE_FIELD = re.compile(r"(?im)^\s*:?title:[ \t|>]*\n?(.+(?:\n[ \t]+(?!:?[\w ]+:).+)*)")


class FileShapes:
    """The shapes of one file's functions, which share what surrounds them."""

    def __init__(self, outer: ModuleNeeds, registry: Registry) -> None:
        self.outer = outer
        self.module = outer.module
        self.registry = registry
        self.data = DataFiles(self.module.path.parent)

    def of(self, scope: FunctionNeeds) -> Shape:
        outline, module = scope.outline, self.module
        node, owner = outline.node, outline.owner
        # A helper is no model for a new test, so its class and its module are left out.
        runs = outline.is_test or (
            bool(node.decorator_list) and not (owner or outline.parent or fixture_name(node))
        )
        members = [m for m in body_of(owner) if not is_test(m)] if owner and runs else []
        frame = self._frame if runs else Shape()
        docstring = ast.get_docstring(node) or ""
        needs = _besides(frame.scaffolding, [*frame.needs, *self._needs(scope, members)])
        class_body, preamble = self._texts(members), self._texts(outline.preamble)
        helpers = (need.code for need in needs if need.kind == "definition")
        readers = (*frame.scaffolding, *class_body, *preamble, *helpers) if runs else ()
        return replace(
            frame,
            root=str(self.outer.root),
            file=relative_path(module.path, self.outer.root),
            test=outline.name,
            title=_title(docstring, node.name),
            docstring=docstring,
            is_async=isinstance(node, ast.AsyncFunctionDef),
            parameters=tuple(_parameters(node.args, module)),
            decorators=tuple(decorator_text(d, module) for d in node.decorator_list),
            class_header=_class_header(owner) if owner else "",
            class_decorators=tuple(
                decorator_text(d, module) for d in (owner.decorator_list if owner else ())
            ),
            class_body=class_body,
            preamble=preamble,
            footer=self._texts(outline.footer),
            needs=needs,
            data_files=self.data.named_by(readers),
            registration=self._registration(node) if runs and not outline.is_step_function else "",
        )

    def _needs(self, scope: FunctionNeeds, members: Sequence[ast.stmt]) -> Iterator[Need]:
        outline, outer = scope.outline, self.outer
        node, owner = outline.node, outline.owner
        annotations = (arg.annotation for arg in scope.parameters.values())
        signature = [*annotations, *node.args.defaults, *node.args.kw_defaults]
        yield from outer.of_all([*outline.decorators, *filter(None, signature)])
        yield from outer.of_all([*owner.bases, *owner.keywords, *members] if owner else [])
        for name in scope.parameters:
            yield from scope.of_parameter(name)
        for decorator in outline.decorators:
            if callee(decorator).endswith("usefixtures"):
                for name in strings_in(decorator):
                    yield from outer.fixture(name)[0]
        around: list[Need] = []
        for statements in filter(None, (outline.preamble, outline.footer)):
            around += scope.of_nodes(statements, statements[0].lineno)
        preamble = self._texts(outline.preamble)
        yield from (need for need in around if need.kind != "setup" or need.code not in preamble)
        yield from scope.marks([*outline.preamble, *outline.footer], around)
        for marker in (marker for section in outline.sections for marker in section.markers):
            if called := re.search(r"(\w+)[\w.]*\(", marker.template):
                for need in scope.of_name(called[1], marker.line):
                    if need.kind != "setup" or need.code not in preamble:
                        yield need

    def _texts(self, statements: Sequence[ast.stmt]) -> tuple[str, ...]:
        return tuple(self.module.code([statement]) for statement in statements)

    @cached_property
    def _frame(self) -> Shape:
        """The part of a shape that is the module's."""
        body, outer = body_of(self.module.tree), self.outer
        defined = [s.lineno for s in body if isinstance(s, Definition)] or [0]
        imported = max((s.lineno for s in body if isinstance(s, Import)), default=0)
        bootstrap: list[ast.stmt] = []
        scaffolding: list[ast.stmt] = []
        epilogue: list[ast.stmt] = []
        for statement in body:
            if is_main_guard(statement):
                epilogue.append(statement)
            elif acts_unnamed(statement):
                scaffolding.append(statement)
            elif self._is_effect(statement):
                if statement.lineno < min(imported, defined[0]):
                    bootstrap.append(statement)
                else:
                    (epilogue if statement.lineno > defined[-1] else scaffolding).append(statement)
        first = outer.of_all(bootstrap)
        needs = [need for statement in scaffolding for need in self._statement_needs(statement)]
        return Shape(
            # Complete in itself, because it runs before the file's other imports.
            bootstrap=(*dict.fromkeys(need.code for need in first), *self._texts(bootstrap)),
            scaffolding=self._texts(scaffolding),
            epilogue=self._texts(epilogue),
            needs=(*first, *needs, *outer.of_all(epilogue)),
        )

    def _statement_needs(self, statement: ast.stmt) -> Iterator[Need]:
        yield from self.outer.of_all([statement])
        if isinstance(statement, Function) and fixture_name(statement):
            yield from self.outer.of(statement.name)

    def _is_effect(self, statement: ast.stmt) -> bool:
        """Whether a top-level statement is there for what it does, and not to give a value."""
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            return False
        if isinstance(statement, Definition | Import | ast.AnnAssign | ast.Pass):
            return False
        if "sys.path" in self.module.segment(statement):
            return True
        filled = self.outer.binders.get(changed_by(statement), ())
        return not bound_by(statement) and statement not in filled

    def _registration(self, node: Function) -> str:
        path = self.module.path
        if is_test(node) and (path.name.startswith("test") or path.stem.endswith("_test")):
            return ""
        return self._entry

    @cached_property
    def _entry(self) -> str:
        return self.registry.entry(self.module.path)


def _besides(scaffolding: Sequence[str], needs: Sequence[Need]) -> tuple[Need, ...]:
    """The needs, each once, without the statements that the scaffolding already has."""
    kept = []
    for need in needs:
        code = f"\n{need.code}\n"
        for statement in scaffolding if need.kind == "definition" else ():
            code = code.replace(f"\n{statement}\n", "\n")
        if code := code.strip("\n"):
            kept.append(need if code == need.code else replace(need, code=code))
    return tuple(dict.fromkeys(kept))


def _title(docstring: str, name: str) -> str:
    """A `title:` field of the docstring, or its first paragraph, or the name in words."""
    if field := _TITLE_FIELD.search(docstring):
        return " ".join(field[1].split())
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.removeprefix("test")).replace("_", " ")
    return first_paragraph(docstring) or " ".join(words.split()) or name


def first_paragraph(docstring: str) -> str:
    """Up to the first blank line, underline or list of arguments."""
    end = (
        r"\n\s*\n|(?:^|\n)\s*(?::\w|@\w|[-=*]|>>>|(?:Args|Arguments|Parameters|Returns?)\b:?\s*\n)"
    )
    return " ".join(re.split(end, docstring.strip())[0].split())


def _class_header(node: ast.ClassDef) -> str:
    bases = ", ".join(map(ast.unparse, [*node.bases, *node.keywords]))
    return f"class {node.name}({bases}):" if bases else f"class {node.name}:"


def _parameters(args: ast.arguments, module: Module) -> Iterator[str]:
    def written(arg: ast.arg, default: ast.expr | None) -> str:
        equals = " = " if arg.annotation else "="
        return module.segment(arg) + (equals + module.segment(default) if default else "")

    positional = [*args.posonlyargs, *args.args]
    defaults = [None] * (len(positional) - len(args.defaults)) + args.defaults
    for number, (arg, default) in enumerate(zip(positional, defaults, strict=True), 1):
        yield written(arg, default)
        if number == len(args.posonlyargs):
            yield "/"
    if args.vararg or args.kwonlyargs:
        yield "*" + (module.segment(args.vararg) if args.vararg else "")
    yield from map(written, args.kwonlyargs, args.kw_defaults)
    if args.kwarg:
        yield "**" + module.segment(args.kwarg)
