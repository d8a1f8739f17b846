"""A new test's docstring, in the form that the suite's own have."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace

from stepsmith.generation.planning.plan import steps_to_write
from stepsmith.generation.writing.frame import Frame
from stepsmith.kb.mining.docstrings import fields_of, lists_steps
from stepsmith.marks import is_precondition, step_text
from stepsmith.records import Procedure, Shape

# The tools that read these fields want a result for every step.
_NO_RESULT = "Not stated"


def usual_docstring(shapes: Iterable[Shape]) -> str:
    """One of the suite's docstrings that list `:steps:`, if most of them do, and else ""."""
    docstrings = [shape.docstring for shape in shapes if shape.docstring]
    listing = list(filter(lists_steps, docstrings))
    return listing[0] if 2 * len(listing) > len(docstrings) else ""


def docstring_of(procedure: Procedure, frame: Frame) -> str:
    """With its quotes, and in the form of the donor's docstring."""
    like = frame.donor.docstring
    title = (
        " ".join(f"{procedure.id}: {procedure.title}".split())
        if procedure.id not in ("", procedure.title)
        else " ".join(procedure.title.split())
    )
    lists = {
        "preconditions": procedure.preconditions,
        "waived": procedure.waived,
        "requirements": procedure.requirements,
    }
    if lists_steps(like):
        lines = _fields(procedure, title, like)
    elif re.match(r"\s*title:", like):
        # The suite keeps fields in its docstrings, which its tools read as YAML.
        lines = ["", f"title: {_scalar(title)}"]
        lines += [f"description: {_scalar(procedure.description)}"] * bool(procedure.description)
        for name, items in filter(lambda item: item[1], lists.items()):
            lines += [f"{name}:", *(f"  - {_scalar(item)}" for item in items)]
    else:
        lines = [title]
        if procedure.description:
            lines += ["", *textwrap.wrap(procedure.description, 80)]
        for name, items in filter(lambda item: item[1], lists.items()):
            lines += [
                "",
                f"{name.capitalize()}:",
                *(f"- {' '.join(item.split())}" for item in items),
            ]
    text = "\n".join(lines).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    text = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    if len(lines) == 1 and not text.endswith('"'):
        return f'"""{text}"""'
    return '"""' + f"{text}\n".replace("\n", "\n    ") + '"""'


def _fields(procedure: Procedure, title: str, like: str) -> list[str]:
    """The lines of a docstring that gives the test's English under `:steps:`."""
    steps = [step for step in steps_to_write(procedure) if not is_precondition(step)]
    actions = [step_text(replace(s, expected="")) or "Check the result" for s in steps]
    lines = ["", f":title: {title}"] if "title" in fields_of(like) else [title, ""]
    if procedure.description:
        lines += [":description:", *(f"    {x}" for x in textwrap.wrap(procedure.description, 76))]
    if procedure.requirements:
        lines.append(f":requirement: {', '.join(procedure.requirements)}")
    waived = (f"{text} (waived by a person)" for text in procedure.waived)
    lines += _numbered("setup", [*procedure.preconditions, *waived])
    lines += _numbered("steps", actions)
    return lines + _numbered("expectedresults", [step.expected or _NO_RESULT for step in steps])


def _numbered(name: str, items: Sequence[str]) -> list[str]:
    lines = [f"    {number}. {' '.join(item.split())}" for number, item in enumerate(items, 1)]
    return [f":{name}:", *lines] if lines else []


def _scalar(text: str) -> str:
    line = " ".join(text.split())
    is_plain = re.fullmatch(r"\w[^:#]*", line)
    return line if is_plain else "'" + line.replace("'", "''") + "'"
