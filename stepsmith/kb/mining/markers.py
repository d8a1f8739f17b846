"""Which calls mark a step."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.kb.mining.labels import Label, label_of, log_label, pattern_label
from stepsmith.kb.mining.step_tables import LABEL_KEYWORDS, STEP_NUMBER, Table, key_of, row_label
from stepsmith.kb.symbols.module import Module
from stepsmith.pycode import Function, callee, keyword_of, parameter_names, string_of

_KEYWORDS = ("given", "when", "then", "and", "but", "by", "finally")
# As statements only these count: `skip_step(3)` and `wait_step("x")` do work and mark nothing.
_CALL = r"(?:log|test|print|start|begin|report|next|new|sub)?_?step"
# pyATS opens a step on the test's `steps`, or on the step that holds it.
_STARTS = r"\w*steps?\.start"
_SUBTEST = re.compile(r"\w+\.subTest|subtests\.test")
_LOGS = re.compile(
    r"(?i)(?:.*\.)?(?:print|echo|log|(?:log_?)?(?:info|debug|warn|warning|notice|note|comment))"
)
_NUMBERED_LINE = re.compile(
    r"(?is)[-=*#>\s]*(?:\[\w+\] ?)?\[?(step)[ #-]*([a-z]?\d+(?:\.\d+)*[a-z]?)\b\]?"
    r"(?:(?: ?(?:[&,-]|and|to) ?\d+)+(?= ?:))?\s*(?::-(?= )|[:.)]|[-–—]+(?= ))?\s*(.*)"
)
_BDD_LIBRARIES = re.compile(r"\b(?:behave|pytest_bdd|radish)\b")

With = ast.With | ast.AsyncWith


@dataclass(frozen=True, slots=True)
class Marker:
    label: Label
    """Without words where the text is only known at run time. It still ends the step before."""
    template: str
    line: int
    number: str = ""
    """The number that a log line gives its step."""

    @property
    def is_log_line(self) -> bool:
        return bool(_LOGS.fullmatch(self.template.partition("(")[0]))


class Markers:
    """The built-in markers, and those that the `markers` setting names."""

    def __init__(self, named: Sequence[str] = ()) -> None:
        self.comments = any(name.strip().startswith("#") for name in named)
        self._named = [_marker_name(name) for name in named if not name.strip().startswith("#")]
        extra = "".join(f"|{re.escape(name)}" for name in self._named)
        words = "|".join(_KEYWORDS)
        self._in_block = re.compile(rf"(?:.*\.)?(?:(?i:\w*step|{_STARTS}|(?:{words})_?){extra})")
        self._alone = re.compile(rf"(?:.*\.)?(?:(?i:{_CALL}){extra})")
        start, text = r"\n[ \t]*+", r"""\(\s*(?:\w+=|\d+, *)?[rfuRFU]*["']"""
        self.call_line = re.compile(
            rf"{start}(?:await )?(?:\w++\.)*(?:(?i:{_CALL}){extra})(?:{text}|\(\d+\))"
            rf"|{start}[\w.]++{text}(?i:step)[ #-]*\d"
        )
        self.block_line = re.compile(
            rf"{start}(?:(?:async )?with (?:\w+\.)*(?:(?i:\w*step|{_STARTS}|{words}){extra})"
            rf"|@(?i:given|when|then)){text}"
        )

    def of_item(self, item: ast.withitem, node: With, table: Table) -> Marker | None:
        call = item.context_expr
        if not isinstance(call, ast.Call) or not self._in_block.fullmatch(name := callee(call)):
            return None
        found = _read_call(call, table)
        if found is None and not (name[0].isupper() or self._alone.fullmatch(name)):
            return None
        return _block_marker(item, node, *(found or (Label(""), "{text}")))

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


class LogLines(Markers):
    """Log lines that begin "Step N". They count in a function that has no other marker."""

    HINT = re.compile(r"""(?i)["'][^"'\n]{0,30}step[ #-]*[a-z]?\d""")

    def of_item(self, item: ast.withitem, node: With, table: Table) -> Marker | None:
        return None

    def of_statement(self, statement: ast.stmt, table: Table) -> Marker | None:
        call = log_call(statement)
        label = log_label(call.args) if call else None
        if not (call and label and (line := _NUMBERED_LINE.fullmatch(label.text))):
            return None
        word, number, text = line.groups()
        if not label.text[0].isalpha():
            # A banner closes as it opens: "=== Step 1: Log in ===".
            text = re.sub(r"\s*[-=*#<]{2,}$", "", text)
        template = f'{callee(call)}("{word} {{number}}: {{text}}")'
        return Marker(replace(label, text=text), template, statement.lineno, number)


class SubTests(Markers):
    """Subtests that have a message. They count in a function that has no other marker."""

    HINT = re.compile(r"subTest\(|subtests\.test\(")

    def of_item(self, item: ast.withitem, node: With, table: Table) -> Marker | None:
        call = item.context_expr
        if not isinstance(call, ast.Call) or not _SUBTEST.fullmatch(callee(call)):
            return None
        # Any other keyword names a parameter, as in `subTest(name="eth0")`.
        label = label_of(call.args[0] if call.args else keyword_of(call, "msg"))
        return _block_marker(item, node, label, "{text}") if label and label.has_words else None

    def of_statement(self, statement: ast.stmt, table: Table) -> Marker | None:
        return None


def markers_for(template: str, named: Sequence[str]) -> Markers:
    """What reads the markers that are written from a template."""
    if "{number}: {text}" in template:
        return LogLines()
    if template.endswith(":") and _SUBTEST.fullmatch(_marker_name(template)):
        return SubTests()
    return Markers([*named, template] if template else named)


def log_call(statement: ast.stmt) -> ast.Call | None:
    """The call, if a statement only writes to a log."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    return call if isinstance(call, ast.Call) and _LOGS.fullmatch(callee(call)) else None


def _block_marker(item: ast.withitem, node: With, label: Label, arguments: str) -> Marker:
    call = item.context_expr
    target = ast.unparse(item.optional_vars) if item.optional_vars else ""
    # Any step of pyATS may come to need its name, since that is how it fails.
    is_needed = target and (
        callee(call).endswith(".start") or target in pycode.names_in(node.body).free
    )
    target = f" as {target}" if is_needed else ""
    return Marker(label, f"{with_keyword(node)} {callee(call)}({arguments}){target}:", call.lineno)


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
    first = call.args[0] if call.args else keyword_of(call, *LABEL_KEYWORDS)
    key = key_of(first)
    if key and (key in table or STEP_NUMBER.fullmatch(key)):
        if label := row_label(call.args[1] if len(call.args) > 1 else None, call):
            return label, "{number}, {text}"
        if key in table:
            return table[key], "{number}"
        return (Label(""), "{number}") if table else None
    label = label_of(first)
    return (label, "{text}") if label else None
