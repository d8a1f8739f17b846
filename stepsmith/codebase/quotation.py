"""Definitions as a model is shown them: whole or in outline, by file, within a budget."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from stepsmith import pycode
from stepsmith.codebase.definitions import Definition, SourceFile
from stepsmith.codebase.library import Library, identifiers

_CHARACTERS_A_TOKEN = 3.6
# A class that is only quoted for one of its methods shows no more of its own lines than this.
_LONGEST_CLASS_HEAD = 900
_LONGEST_SUMMARY = 420
_LICENCE = re.compile(r"\A(?:[ \t]*(?:#.*)?\n)+")


def tokens_in(text: str) -> int:
    """An estimate for code that is quick enough to ask of every candidate."""
    return round((len(text) - 3 * text.count("    ")) / _CHARACTERS_A_TOKEN) + text.count("\n") // 2


def fenced(code: str) -> str:
    """A Markdown block that no backticks inside the code can end."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}python\n{code}\n{fence}"


class Quotation:
    """Collects definitions. Those that an `earlier` quotation shows are not shown again."""

    def __init__(self, library: Library, earlier: Iterable["Quotation"] = ()) -> None:
        self.library = library
        self.tokens = 0
        self.texts: dict[Definition, str] = {}
        self._earlier = list(earlier)
        self._wholes: set[Definition] = set()
        self._whole_files: dict[SourceFile, str] = {}
        self._with_imports: set[SourceFile] = set()

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self._files]

    @property
    def _files(self) -> list[SourceFile]:
        return list(dict.fromkeys([*self._whole_files, *(d.file for d in self.texts)]))

    def shows(self, definition: Definition, *, whole: bool = False) -> bool:
        return any(
            definition.file in each._whole_files
            or definition in (each._wholes if whole else each.texts)
            for each in (self, *self._earlier)
        )

    def add(
        self,
        definitions: Iterable[Definition],
        budget: float,
        *,
        longest: float = float("inf"),
        with_imports: bool = False,
    ) -> bool:
        """Add all of them or none. One of more than `longest` tokens is shown in outline."""
        new: dict[Definition, str] = {}
        wholes = []
        for definition in definitions:
            text = without_rows(definition.text)
            is_whole = tokens_in(text) <= longest
            if self.shows(definition, whole=is_whole):
                continue
            owner = definition.owner
            while owner and owner not in self.texts:
                head = owner.text
                new.setdefault(owner, head if len(head) < _LONGEST_CLASS_HEAD else outline(head))
                owner = owner.owner
            new[definition] = text if is_whole else outline(text)
            wholes += [definition] * is_whole
        files = {definition.file for definition in new}
        cost = sum(tokens_in(text) - tokens_in(self.texts.get(d, "")) for d, text in new.items())
        cost += sum(tokens_in(self._heading(file)) for file in files.difference(self._files))
        if with_imports:
            cost += sum(tokens_in("\n".join(self._imports(f, new.values()))) for f in files)
        if self.tokens + cost > budget:
            return False
        self.texts |= new
        self._wholes.update(wholes)
        self._with_imports |= files if with_imports else set()
        self.tokens += cost
        return True

    def add_file(self, file: SourceFile, budget: float) -> bool:
        text = without_rows(_LICENCE.sub("", file.source).rstrip())
        if self.tokens + tokens_in(text) > budget:
            return False
        if text and not any(file in each._whole_files for each in (self, *self._earlier)):
            self._whole_files[file] = text
            self.tokens += tokens_in(text)
        return True

    def render(self) -> str:
        return "\n\n".join(
            fenced(f"{self._heading(file)}\n{self._whole_files.get(file) or self._excerpt(file)}")
            for file in self._files
        )

    def _heading(self, file: SourceFile) -> str:
        return f"# {self.library.shown(file.path)}"

    def _excerpt(self, file: SourceFile) -> str:
        chosen = sorted((d for d in self.texts if d.file is file), key=lambda d: d.first)
        texts = [self.texts[definition] for definition in chosen]
        imports = self._imports(file, texts) if file in self._with_imports else ()
        return "\n\n".join(filter(None, ["\n".join(imports), *texts]))

    def _imports(self, file: SourceFile, texts: Iterable[str]) -> Iterator[str]:
        """The file's imports, cut down to the names that some of its code uses."""
        used = set(identifiers(texts))
        for definition in file.definitions:
            tree = pycode.parse(definition.text) if definition.kind == "import" else None
            if tree and isinstance(node := tree.body[0], pycode.Import):
                names = [a for a in node.names if a.name == "*" or pycode.imported_name(a) in used]
                if names and isinstance(node, ast.ImportFrom):
                    yield ast.unparse(ast.ImportFrom(node.module, names, node.level))
                elif names:
                    yield ast.unparse(ast.Import(names))


@lru_cache(maxsize=4096)
def outline(text: str) -> str:
    """A definition's header and the start of its docstring, with `...` for the rest."""
    margin = pycode.margin_of(text)
    code = pycode.dedent(text)
    tree = pycode.parse(code) or pycode.parse(f"{code}\n    ...")
    if not tree or not tree.body or not isinstance(node := tree.body[0], pycode.Definition):
        return f"{text[:_LONGEST_SUMMARY]} ..."
    header = code.split("\n")[: max(node.lineno, pycode.first_line(node.body[0]) - 1)]
    summary = " ".join((ast.get_docstring(node) or "").split())
    summary = summary if len(summary) <= _LONGEST_SUMMARY else f"{summary[:_LONGEST_SUMMARY]} ..."
    lines = [*header, *[f'    """{summary}"""'] * bool(summary), "    ..."]
    return pycode.indent("\n".join(lines), margin)


def docstring_in(text: str) -> str:
    """That of a function which is given as its text."""
    match pycode.parse(pycode.dedent(text)):
        case ast.Module(body=[ast.FunctionDef() | ast.AsyncFunctionDef() as node, *_]):
            return ast.get_docstring(node, clean=False) or ""
    return ""


@lru_cache(maxsize=4096)
def without_rows(code: str) -> str:
    """Parameter rows may be inputs that were written to derail a model, so none is ever shown."""
    if "parametrize" not in code or not (tree := pycode.parse(pycode.dedent(code))):
        return code
    lines = code.split("\n")
    decorators = (d for node in ast.walk(tree) for d in getattr(node, "decorator_list", ()))
    for call in sorted(decorators, key=lambda decorator: -decorator.lineno):
        if isinstance(call, ast.Call) and pycode.callee(call).endswith("parametrize"):
            kept = [k for k in call.keywords if k.arg in ("argnames", "indirect")]
            bare = ast.Call(call.func, [*call.args[:1], ast.Constant(...)], kept)
            margin = pycode.margin_of(lines[call.lineno - 1])
            lines[call.lineno - 1 : call.end_lineno] = [f"{margin}@{ast.unparse(bare)}"]
    return "\n".join(lines)
