"""The steps of a test as code: each under the team's marker, with clean-up that always runs."""

import re
from collections.abc import Sequence
from itertools import islice

from stepsmith import pycode
from stepsmith.codebase.sites import literal
from stepsmith.english import wording
from stepsmith.generation.planning.outline import Draft
from stepsmith.generation.writing.frame import Frame
from stepsmith.marks import COMMENT_MARKER, step_text, unresolved_statement
from stepsmith.records import Step

_MOST_PROBLEMS = 3


def comment(text: str) -> str:
    """Any text as comment lines, whatever it holds."""
    lines = re.sub(r"[^\S\n ]", " ", text).split("\n")
    printable = ("".join(c if c.isprintable() else "?" for c in line) for line in lines)
    return "\n".join(f"# {line}".rstrip() for line in printable)


def marker_for(frame: Frame, step: Step) -> str:
    """The marker's template. In a Given/When/Then suite it depends on what the step does."""
    text = step_text(step)
    if step.phase == "test":
        is_check = not step.action or wording.read(text).keys[:1] == ("verify",)
        word = "then" if is_check else "when"
    else:
        word = "given" if step.phase == "setup" else "finally"
    return next((m for m in frame.keywords if re.search(rf"(?i)\b{word}_?\(", m)), frame.marker)


def marked(template: str, number: int, text: str, code: str) -> str:
    if template == COMMENT_MARKER:
        return f"{comment(f'Step {number}: ' + ' '.join(text.split()))}\n{code}"
    if logged := re.fullmatch(r'(.*)"(\w+) \{number\}: \{text\}"\)', template):
        return f"{logged[1]}{literal(f'{logged[2]} {number}: {text}')})\n{code}"
    # The text goes in last, so that nothing in it is taken for a placeholder.
    marker = template.replace("{number}", str(number)).replace("{text}", literal(text))
    return f"{marker}\n{pycode.indent(code) if template.endswith(':') else code}"


def problem_notes(problems: Sequence[str]) -> list[str]:
    lines = (" ".join(map(str.strip, problem.strip().splitlines())) for problem in problems)
    return [comment(f"Problem: {line}") for line in islice(lines, _MOST_PROBLEMS)]


def body_of(step: Step, draft: Draft, later: Sequence[Draft]) -> str:
    """A step's code, or for an unresolved one a statement that fails, with the draft beside it."""
    if draft.status != "unresolved":
        return draft.code
    lines = [unresolved_statement(step_text(step))]
    lines += problem_notes(draft.problems)
    if draft.code:
        lines.append(comment(f"Best draft:\n{pycode.indent(draft.code)}"))
    named = pycode.names(draft.code).free
    needs = [n for n in draft.needs if n.kind in ("import", "parameter") and n.name in named]
    if needs := needs + [need for need in draft.needs if need.kind == "mark"]:
        listed = (f"@{n.code}" if n.kind != "import" else n.code for n in needs)
        lines.append(comment("It needs:\n" + pycode.indent("\n".join(dict.fromkeys(listed)))))
    used = {n for d in later if d.status != "unresolved" for n in pycode.names(d.code).free}
    if awaited := [name for name in pycode.names(draft.code).bound if name in used]:
        lines.append(f"{' = '.join(awaited)} = None  # Later steps expect this from here.")
    return "\n".join(lines)


def with_cleanup(blocks: Sequence[str], cleanup: Sequence[str]) -> str:
    """Each clean-up step runs whatever became of the steps before it, clean-up steps included."""
    main = "\n\n".join(blocks)
    if not cleanup:
        return main
    rest = with_cleanup(cleanup[:1], cleanup[1:])
    return f"try:\n{pycode.indent(main)}\nfinally:\n{pycode.indent(rest)}" if main else rest
