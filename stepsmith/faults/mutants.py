"""Mutants: single edits of a source file, with ids that outlive edits elsewhere in it."""

import ast
import difflib
import re
from collections import Counter
from dataclasses import dataclass

from stepsmith.faults.operators import Edit, control, edits
from stepsmith.faults.syntax import SourceFile, Statement
from stepsmith.files import digest

_OPT_OUT = re.compile(r"#.*\bpragma:\s*no mutate\b")
_LINE_END = re.compile(r"\r\n|\r|\n")
# Under these, any expression stands without parentheses.
_LOOSE_PARENTS = (ast.stmt, ast.ExceptHandler, ast.keyword, ast.Slice, ast.List, ast.arguments)


@dataclass(frozen=True, kw_only=True, slots=True)
class Mutant:
    id: str
    family: str
    file: str
    line: int
    scope: str
    before: str
    after: str
    lines: range
    """A test that runs none of these cannot notice it."""
    start: int
    end: int
    replacement: str
    """Takes the place of the text from `start` to `end`, on as many lines."""

    def apply(self, source: SourceFile) -> bytes:
        return self._text(source).encode(source.encoding, "backslashreplace")

    def diff(self, source: SourceFile, context: int = 2) -> str:
        old, new = (_LINE_END.split(text) for text in (source.text, self._text(source)))
        names = f"a/{self.file}", f"b/{self.file}"
        return "\n".join(difflib.unified_diff(old, new, *names, n=context, lineterm=""))

    def _text(self, source: SourceFile) -> str:
        return source.text[: self.start] + self.replacement + source.text[self.end :]


def mutants_of(source: SourceFile) -> list[Mutant]:
    """In the order of the file, with one control for each scope that has room for one."""
    mutants = []
    seen: Counter[str] = Counter()
    controlled: set[str] = set()
    for statement in source.statements:
        if any(_OPT_OUT.search(source.line(number)) for number in statement.lines):
            continue
        found = list(edits(statement))
        if statement.scope not in controlled and (harmless := control(statement)):
            controlled.add(statement.scope)
            found.append(harmless)
        for edit in found:
            before, after = ast.unparse(edit.old), ast.unparse(edit.new)
            if before != after:
                key = digest(statement.scope, statement.text, before, after)
                seen[key] += 1
                mark = digest(key, seen[key])[:8]
                mutants.append(_mutant(source, statement, edit, mark, before, after))
    return mutants


def _mutant(
    source: SourceFile, statement: Statement, edit: Edit, mark: str, before: str, after: str
) -> Mutant:
    start, end = source.span(edit.old)
    # Keeping the number of lines leaves every other function's code as it was.
    ends = _LINE_END.findall(source.text[start:end])
    if isinstance(edit.new, ast.stmt):
        replacement = after + "".join(f" \\{end}" for end in ends) + (" " if ends else "")
        if ends and not source.text[end:].lstrip(" \t").startswith(";"):
            replacement = after + "".join(ends)
    elif ends or _needs_parentheses(edit, source.text[start - 1 : start], source.text[end:][:1]):
        replacement = f"({after}{''.join(ends)})"
    else:
        replacement = after
    return Mutant(
        id=f"{source.path}::{statement.scope or '<module>'}::{edit.family}-{mark}",
        family=edit.family,
        file=source.path,
        line=edit.old.lineno,
        scope=statement.scope,
        before=before,
        after=after,
        lines=statement.lines,
        start=start,
        end=end,
        replacement=replacement,
    )


def _needs_parentheses(edit: Edit, previous: str, following: str) -> bool:
    if previous.isalnum() or following.isalnum():
        return True
    if isinstance(edit.new, ast.Constant | ast.Name | ast.Compare):
        # One comparison binds as tightly as another.
        return isinstance(edit.old, ast.UnaryOp) and isinstance(edit.new, ast.Compare)
    return not isinstance(edit.parent, _LOOSE_PARENTS)
