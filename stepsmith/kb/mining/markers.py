"""Which calls mark a step, and the tables that numbered markers refer to."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.kb.mining.labels import NUMBERING, Label, label_of, pattern_label
from stepsmith.kb.symbols.module import Module
from stepsmith.pycode import Function, bound_by, callee, keyword_of, parameter_names, string_of

_KEYWORDS = ("given", "when", "then", "and", "but", "by", "finally")
# As statements only these count: `skip_step(3)` and `wait_step("x")` do work and mark nothing.
_CALL = r"(?:log|test|print|start|begin|report|next|new|sub)?_?step"
_STEP_NUMBER = re.compile(r"\d+(?:\.\d+)*[a-zA-Z]?")
_LABEL_KEYWORDS = ("title", "name", "description", "text", "message", "msg")
_BDD_LIBRARIES = re.compile(r"\b(?:behave|pytest_bdd|radish)\b")

Table = Mapping[str, Label]
With = ast.With | ast.AsyncWith


@dataclass(frozen=True, slots=True)
class Marker:
    label: Label
    """Without words where the text is only known at run time. It still ends the step before."""
    template: str
    line: int


class Markers:
    """The built-in markers, and those that the `markers` setting names."""

    def __init__(self, named: Sequence[str] = ()) -> None:
        self.comments = any(name.strip().startswith("#") for name in named)
        self._named = [_marker_name(name) for name in named if not name.strip().startswith("#")]
        extra = "".join(f"|{re.escape(name)}" for name in self._named)
        words = "|".join(_KEYWORDS)
        self._in_block = re.compile(rf"(?:.*\.)?(?:(?i:\w*step|(?:{words})_?){extra})")
        self._alone = re.compile(rf"(?:.*\.)?(?:(?i:{_CALL}){extra})")
        start, text = r"\n[ \t]*+", r"""\(\s*(?:\w+=|\d+, *)?[rfuRFU]*["']"""
        self.call_line = re.compile(
            rf"{start}(?:await )?(?:\w++\.)*(?:(?i:{_CALL}){extra})(?:{text}|\(\d+\))"
        )
        self.block_line = re.compile(
            rf"{start}(?:(?:async )?with (?:\w+\.)*(?:(?i:\w*step|{words}){extra})"
            rf"|@(?i:given|when|then)){text}"
        )

    def of_item(self, item: ast.withitem, node: With, table: Table) -> Marker | None:
        call = item.context_expr
        if not isinstance(call, ast.Call) or not self._in_block.fullmatch(name := callee(call)):
            return None
        found = _read_call(call, table)
        if found is None and not (name[0].isupper() or self._alone.fullmatch(name)):
            return None
        label, arguments = found or (Label(""), "{text}")
        target = ast.unparse(item.optional_vars) if item.optional_vars else ""
        target = f" as {target}" if target and target in pycode.names_in(node.body).free else ""
        return Marker(label, f"{with_keyword(node)} {name}({arguments}){target}:", call.lineno)

    def of_statement(self, statement: ast.stmt, table: Table) -> Marker | None:
        if not isinstance(statement, ast.Expr):
            return None
        call, prefix = statement.value, ""
        if isinstance(call, ast.Await):
            call, prefix = call.value, "await "
        if not isinstance(call, ast.Call) or not self._alone.fullmatch(name := callee(call)):
            return None
        found = _read_call(call, table)
        # `step(message)` marks a step, where `env.step(action)` is a test's own work.
        if found is None and (not call.args or ("." in name and name not in self._named)):
            return None
        label, arguments = found or (Label(""), "{text}")
        return Marker(label, f"{prefix}{name}({arguments})", statement.lineno)

    def of_decorators(self, function: Function, module: Module) -> Iterator[Marker]:
        """The phrases that a behave or pytest-bdd step function answers to."""
        for decorator in function.decorator_list:
            if not isinstance(decorator, ast.Call) or not decorator.args:
                continue
            name = callee(decorator)
            word = name.rpartition(".")[2].lower()
            # `@allure.step` titles a helper, which is framework and not a step of a scenario.
            generic = word == "step" and "allure" not in name
            if word in ("given", "when", "then") or (
                generic and _BDD_LIBRARIES.search(module.source)
            ):
                pattern = decorator.args[0]
                if isinstance(pattern, ast.Call) and pattern.args and _is_parser(pattern):
                    pattern = pattern.args[0]
                if text := string_of(pattern):
                    label = pattern_label(text, parameter_names(function))
                    converters = keyword_of(decorator, "converters")
                    converted = f"{text} {ast.unparse(converters) if converters else ''}"
                    plain = (s for s in label.slots if not re.search(rf"\b{s}['\"]?:", converted))
                    label = replace(label, text_slots=tuple(plain))
                    yield Marker(label, f"@{name}({{text}})", decorator.lineno)


def with_keyword(node: With) -> str:
    return "async with" if isinstance(node, ast.AsyncWith) else "with"


def _is_parser(call: ast.Call) -> bool:
    return callee(call).rpartition(".")[2] in ("parse", "cfparse", "re", "string", "compile")


def _marker_name(setting: str) -> str:
    match = re.fullmatch(r"(?:(?:async )?with |await |@)?(\w+(?:\.\w+)*)(?:\(.*)?", setting.strip())
    if not match:
        raise InputError(
            f"the marker {setting!r} is not the name of a function. "
            'Write it as the tests call it, such as "report.section", or "#" for comments.'
        )
    return match[1]


def _read_call(call: ast.Call, table: Table) -> tuple[Label, str] | None:
    """A marker call's label, and its arguments as a template."""
    first = call.args[0] if call.args else keyword_of(call, *_LABEL_KEYWORDS)
    key = _key(first)
    if key and (key in table or _STEP_NUMBER.fullmatch(key)):
        if label := label_of(call.args[1] if len(call.args) > 1 else None):
            return label, "{number}, {text}"
        if key in table:
            return table[key], "{number}"
        return (Label(""), "{number}") if table else None
    label = label_of(first)
    return (label, "{text}") if label else None


def _key(node: ast.AST | None) -> str:
    if isinstance(node, ast.Constant) and type(node.value) in (int, float, str):
        return str(node.value)
    return ""


def step_table(function: Function, owner: ast.ClassDef | None, module: Module) -> Table:
    """The descriptions of a test's numbered steps: from itself, its class or its module."""
    if not re.search(
        r"""(?i:step)\(\s*(?:["']?\d|["']\w+["']\))""",
        "\n".join(module.lines[function.lineno - 1 : function.end_lineno]),
    ):
        return {}
    subject = _subject(function.name)
    for block in (function.body, owner.body if owner else [], module.tree.body):
        tables = {
            _subject(name): table
            for statement in block
            for name in bound_by(statement)
            if re.search(r"step|desc|plan", name, re.IGNORECASE)
            and not isinstance(statement, ast.ClassDef)
            and not (isinstance(statement, Function) and name.startswith("test"))
            and (table := _table_in(statement))
        }
        # A table that is named after another test describes that test.
        others = {
            _subject(s.name) for s in block if isinstance(s, Function) and s.name[:4] == "test"
        }
        general = [table for name, table in tables.items() if name not in others]
        if subject in tables or len(general) == 1:
            return tables.get(subject) or general[0]
    return _docstring_table(ast.get_docstring(function) or "")


def _subject(name: str) -> str:
    return re.sub(r"^test|steps?|desc(?:riptions?)?|plan|_", "", name.lower())


def _table_in(statement: ast.stmt) -> Table:
    table: dict[str, Label] = {}
    listed: list[Label | None] = []
    for node in ast.walk(statement):
        rows: list[Sequence[ast.expr | None]] = []
        if isinstance(node, ast.Dict):
            rows += zip(node.keys, node.values, strict=True)
        elif isinstance(node, ast.Call) and node.args:
            rows.append([*node.args, keyword_of(node, *_LABEL_KEYWORDS)])
        elif isinstance(node, ast.Tuple | ast.List):
            listed = listed or [label_of(element) for element in node.elts]
            rows.append(node.elts)
        for row in rows:
            key = _key(row[0]) if len(row) > 1 else ""
            if key and " " not in key and (label := label_of(row[1])):
                table.setdefault(key, label)
    if not table and all(listed):
        return {str(number): label for number, label in enumerate(listed, 1) if label}
    return table


def _docstring_table(docstring: str) -> Table:
    table = {}
    for line in map(str.strip, docstring.split("\n")):
        if (numbering := NUMBERING.match(line)) and (key := _STEP_NUMBER.search(numbering[0])):
            table[key[0]] = Label(line[numbering.end() :])
    return table
