"""A step's text, from the expression or the comment that holds it."""

import ast
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass

from stepsmith import pycode
from stepsmith.marks import step_text
from stepsmith.pycode import callee, keyword_of, string_of
from stepsmith.records import Step


@dataclass(frozen=True, slots=True)
class Label:
    text: str
    slots: tuple[str, ...] = ()
    text_slots: tuple[str, ...] = ()

    @property
    def has_words(self) -> bool:
        text = self.text
        for slot in self.slots:
            text = text.replace(f"{{{slot}}}", "")
        return any(char.isalpha() for char in text)


_Piece = str | ast.expr
_PERCENT = re.compile(r"%(?:\((\w+)\))?[-#0+]*\d*(?:\.\d+)?([sdrifxXeEgGoca%])")


def label_of(node: ast.expr | None) -> Label | None:
    """The text of a string expression, with its holes. None for anything but a string."""
    pieces = _pieces(node) if node else None
    if pieces is None:
        return None
    slots: dict[str, None] = {}
    text = ""
    for piece in pieces:
        if isinstance(piece, str):
            text += piece
        else:
            slot = _tidy(ast.unparse(piece))
            slots[slot] = None
            text += f"{{{slot}}}"
    return Label(_tidy(text), tuple(slots))


def log_label(arguments: Sequence[ast.expr]) -> Label | None:
    """The text of a log line, whose later arguments fill its holes."""
    if len(arguments) < 2:
        return label_of(arguments[0] if arguments else None)
    return label_of(ast.BinOp(arguments[0], ast.Mod(), ast.Tuple(list(arguments[1:]))))


def with_expected(action: Label, expected: Label) -> Label:
    """An action and its expected result, worded as a generated marker words them."""
    text = step_text(Step(label="", action=action.text, expected=expected.text))
    return Label(text, tuple(dict.fromkeys([*action.slots, *expected.slots])))


def _tidy(text: str) -> str:
    return " ".join(text.split())


def _pieces(node: ast.expr) -> list[_Piece] | None:
    if (text := string_of(node)) is not None:
        return [text]
    if isinstance(node, ast.JoinedStr):
        return [
            part.value if isinstance(part, ast.FormattedValue) else string_of(part) or ""
            for part in node.values
        ]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        left, right = _pieces(node.left), _pieces(node.right)
        return [*(left or [node.left]), *(right or [node.right])] if left or right else None
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
        template = string_of(node.left)
        return _pieces(node.left) if template is None else _percent(template, node.right)
    if isinstance(node, ast.Call):
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("format", "strip"):
            template = string_of(node.func.value)
            formats = template is not None and node.func.attr == "format"
            return _format(template or "", node) if formats else _pieces(node.func.value)
        if callee(node).endswith(("dedent", "cleandoc")) and node.args:
            return _pieces(node.args[0])
    return None


def _percent(template: str, values: ast.expr) -> list[_Piece]:
    ordered = iter(values.elts if isinstance(values, ast.Tuple) else [values])
    named = {}
    if isinstance(values, ast.Dict):
        named = dict(zip(map(string_of, values.keys), values.values, strict=True))
    pieces: list[_Piece] = []
    end = 0
    for hole in _PERCENT.finditer(template):
        pieces.append(template[end : hole.start()])
        end = hole.end()
        if hole[2] == "%":
            pieces.append("%")
        elif hole[1]:
            pieces.append(named.get(hole[1]) or ast.Name(hole[1]))
        else:
            pieces.append(next(ordered, hole[0]))
    return [*pieces, template[end:]]


def _format(template: str, call: ast.Call) -> list[_Piece]:
    try:
        parts = list(string.Formatter().parse(template))
    except ValueError:
        return [template]
    pieces: list[_Piece] = []
    automatic = 0
    for literal, name, _, _ in parts:
        pieces.append(literal)
        if name is None:
            continue
        key = re.split(r"[.\[]", name)[0]
        if key.isdecimal() or not key:
            index = int(key) if key else automatic
            automatic += not key
            value = call.args[index] if index < len(call.args) else ast.Name("value")
        else:
            value = keyword_of(call, key) or ast.Name(key)
        rest = name[len(key) :]
        pieces.append(ast.Name(ast.unparse(value) + rest) if rest.startswith(".") else value)
    return pieces


_PATTERN_HOLE = re.compile(r"\{(\w+)(?:[:!][^{}]*)?\}|\(\?P<(\w+)>(?:[^()]|\([^()]*\))*\)|<(\w+)>")


def pattern_label(pattern: str, parameters: list[str]) -> Label:
    """A decorator's title, whose holes (`{n:d}`, `(?P<n>...)`, `<n>`, `{0}`) name parameters."""
    slots: dict[str, None] = {}

    def hole(match: re.Match[str]) -> str:
        name = match[1] or match[2] or match[3]
        if name.isdecimal() and int(name) < len(parameters):
            name = parameters[int(name)]
        if match[3] and name not in parameters:
            return match[0]
        slots[name] = None
        return f"{{{name}}}"

    numbers = iter(range(len(pattern)))
    text = _PATTERN_HOLE.sub(hole, re.sub(r"\{\}", lambda _: f"{{{next(numbers)}}}", pattern))
    if "(?P<" in pattern or pattern.startswith("^"):
        text = re.sub(r"\\(\W)", r"\1", text.removeprefix("^").removesuffix("$"))
    return Label(_tidy(text), tuple(slots))


NUMBERING = re.compile(
    r"(?:step\s*#?\d+(?:\.\d+)*[a-z]?\b\s*[-:.)–—]*|\(?\d+(?:\.\d+)*[a-z]?(?:[.):]|\s+-)(?=\s))\s*",
    re.IGNORECASE,
)
_PRAGMA = re.compile(
    r"!|-\*-|(?:noqa|nosec|nosonar|noinspection|pragma|(?:end)?region)\b"
    r"|(?:type|pylint|fmt|isort|ruff|mypy|pyright|flake8|yapf|vim|coding)\s*[:=]",
    re.IGNORECASE,
)
_ASIDE = re.compile(
    r"\b(?:TODO|FIXME|XXX|HACK|SPDX)\b"
    r"|(?i:^(?:todo|fixme|copyright|licensed)\b|^(?:note|nb|bug|warning|see|license):|^https?://)"
)
_SECTION_NAMES = frozenset({"arrange", "act", "assert", "given", "when", "then", "act & assert"})


def is_step_heading(line: str) -> bool:
    return bool(re.match(r"(?i)\s*#[-=*#\s]*step\s*#?\d", line))


def is_announced(line: str) -> bool:
    """Whether a comment says that it is a step, by a number or by Given, When or Then."""
    text = line.lstrip(" \t#-=*")
    return bool(NUMBERING.match(text) or re.match(r"(?:GIVEN|WHEN|THEN)\b", text))


def comment_steps(comment: list[str]) -> list[str]:
    """The steps in a run of comment lines: usually one, and none if it is not an instruction.

    A heading such as "Arrange" gives an empty text: it ends a step and is not one.
    """
    lines = [line.strip().lstrip("#") for line in comment]
    lines = [line for line in lines if not _PRAGMA.match(line.strip())]
    if _is_code("\n".join(lines)):
        return []
    steps: list[str] = []
    for line in lines:
        text = re.sub(r"^[-=*#~_\s]+|\s[-=*#~_\s]*$", "", line)
        if _ASIDE.search(text):
            break
        if not any(char.isalnum() for char in text) or _is_code(text):
            continue
        if number := NUMBERING.match(text):
            steps.append(text[number.end() :])
        elif steps:
            steps[-1] += f" {text}"
        else:
            steps.append(text)
    return ["" if step.lower().rstrip(":") in _SECTION_NAMES else _tidy(step) for step in steps]


def _is_code(text: str) -> bool:
    text = pycode.dedent(text).rstrip()
    tree = pycode.parse(text) or (pycode.parse(f"{text} pass") if text.endswith(":") else None)
    if tree is None:
        return bool(re.fullmatch(r"[\w.]+\(\S.*,|(?:[\w.]+ = )?[\w.]*[(\[{]|[)\]}]+,?", text))
    for statement in tree.body:
        # English parses surprisingly often: "Log in again", "Given: nothing", "Stop (twice)".
        if isinstance(statement, ast.Expr | ast.AnnAssign):
            if re.search(r"\w[(\[]|^await ", text) or (
                isinstance(statement, ast.AnnAssign) and "=" in text
            ):
                return True
        elif not re.fullmatch(r"(?:assert|import|return|raise) [a-z]+(?: [a-z]+)+", text):
            return True
    return False
