"""The marks left in a generated file: its ledger, and the statement of an unresolved step.

The ledger is a comment block. It names the procedure and holds a fingerprint of each step's
English and of each line drafted for it, which is enough to tell later who changed what:

    # stepsmith: {"format": 1, "case": "TC-7", "from": "../tc-7.md", "test": "test_tc_7", ...}
    # stepsmith: 4fQx1b:a9Z0Lm 77PkE2:x1c
"""

import ast
import hashlib
import io
import json
import re
import string
import textwrap
import tokenize
from dataclasses import dataclass

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.files import FORMAT, check_format
from stepsmith.records import Step

UNRESOLVED = "Unresolved step"
_PREFIX = "# stepsmith: "
_LEDGER_LINE = re.compile(r"^[ \t]*# ?stepsmith: ?(.*?)[ \t]*$\n?", re.MULTILINE)
_DIGITS = string.digits + string.ascii_letters
_LINE_PRINT = 3


def step_text(step: Step) -> str:
    """All that a step says, as its marker shows it."""
    text = step.action.strip()
    for heading, part in (("Data", step.data), ("Expected", step.expected)):
        if part.strip():
            stop = "" if not text or text.endswith((".", "!", "?", ":")) else "."
            text = f"{text}{stop} {heading}: {part.strip()}".lstrip()
    return text


def unresolved_statement(text: str) -> str:
    return f"raise NotImplementedError({f'{UNRESOLVED}: {text}'!r})"


def is_unresolved(code: str) -> bool:
    tree = pycode.parse(code) if UNRESOLVED in code else None
    return tree is not None and any(
        isinstance(node, ast.Raise)
        and ast.unparse(node).startswith("raise NotImplementedError(")
        and UNRESOLVED in ast.unparse(node)
        for node in ast.walk(tree)
    )


def _fingerprint(text: str, length: int) -> str:
    number = int.from_bytes(hashlib.sha256(text.encode("utf-8", "replace")).digest())
    return "".join(_DIGITS[number // 62**place % 62] for place in range(length))


def text_print(text: str) -> str:
    return _fingerprint(" ".join(text.split()), 6)


def line_prints(code: str) -> tuple[str, ...]:
    """A fingerprint of each line of code, which no formatter changes."""
    lines = pycode.normalise(code).split("\n")
    return tuple(_fingerprint(line, _LINE_PRINT) for line in lines if line.strip())


def content_print(source: str) -> str:
    """A fingerprint of the code and its comments, without the ledger, whatever the layout."""
    source = without_ledger(source)
    try:
        tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    except (tokenize.TokenError, SyntaxError):
        tokens = []
    comments = "".join(token.string for token in tokens if token.type == tokenize.COMMENT)
    return _fingerprint(pycode.normalise(source) + "".join(comments.split()), 8)


@dataclass(frozen=True)
class Entry:
    """One step as it was drafted."""

    text: str
    lines: tuple[str, ...]

    @classmethod
    def of(cls, text: str, code: str) -> "Entry":
        return cls(text_print(text), line_prints(code))


@dataclass(frozen=True, kw_only=True)
class Ledger:
    case: str
    """The procedure's id, or its title where it has none."""
    source: str
    """The procedure's document, relative to the test file's folder."""
    test: str
    content: str
    """The whole file's `content_print` as it was written."""
    entries: tuple[Entry, ...]

    def render(self) -> str:
        head = {
            "format": FORMAT,
            "case": self.case,
            "from": self.source,
            "test": self.test,
            "content": self.content,
        }
        steps = " ".join(f"{entry.text}:{''.join(entry.lines)}" for entry in self.entries)
        lines = [json.dumps(head), *textwrap.wrap(steps, 74, break_long_words=False)]
        return "".join(f"{_PREFIX}{line}\n" for line in lines)


def read_ledgers(source: str, name: str) -> list[Ledger]:
    """The ledger of each generated test in a file's text; none for a file written by hand."""
    blocks: list[list[str]] = []
    for line in _LEDGER_LINE.findall(source):
        if line.startswith("{") or not blocks:
            blocks.append([])
        blocks[-1].append(line)
    try:
        return [_ledger(head, " ".join(rest), name) for head, *rest in blocks]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f'{name}: the "{_PREFIX.strip()}" comments are damaged. Restore them from version '
            "control, or delete them to keep the file as one written by hand."
        ) from None


def _ledger(head: str, steps: str, name: str) -> Ledger:
    fields = json.loads(head)
    check_format(fields, name)
    entries = []
    for item in steps.split():
        text, lines = item.split(":")
        entries.append(Entry(text, tuple(textwrap.wrap(lines, _LINE_PRINT))))
    return Ledger(
        case=fields["case"],
        source=fields["from"],
        test=fields["test"],
        content=fields["content"],
        entries=tuple(entries),
    )


def without_ledger(source: str) -> str:
    return _LEDGER_LINE.sub("", source)
