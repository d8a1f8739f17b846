"""Tests that keep their English in a docstring's `:steps:` and `:expectedresults:` fields."""

import ast
import re
from itertools import zip_longest

from stepsmith.kb.mining.labels import NUMBERING, Label, with_expected
from stepsmith.kb.mining.markers import Marker
from stepsmith.kb.mining.outline import Outline, Section, body_of

_FIELD = re.compile(r"(?m)^[ \t]*:([A-Za-z][\w -]*):")
_BULLET = re.compile(r"(?:[-*]|#\.)\s+")


def fields_of(docstring: str) -> dict[str, str]:
    """Each field's text, under its name in lower case and without separators."""
    _, *parts = _FIELD.split(docstring)
    names = (re.sub(r"[ _-]", "", name.lower()) for name in parts[::2])
    return dict(zip(names, parts[1::2], strict=True))


def lists_steps(docstring: str) -> bool:
    return bool(fields_of(docstring).get("steps", "").strip())


def english_of(docstring: str) -> str:
    """The steps in order, each followed by the result that has its number."""
    fields = fields_of(docstring)
    steps = _items(fields.get("steps", ""))
    results = _items(fields.get("expectedresults") or fields.get("expectedresult", ""))
    if len(steps) != len(results):
        # Which result belongs to which step is not said, so they all come last.
        steps, results = [_sentences(steps)], [_sentences(results)]
    both = zip_longest(map(Label, steps), map(Label, results), fillvalue=Label(""))
    return _sentences([with_expected(step, result).text for step, result in both])


def as_one_step(test: Outline) -> Outline | None:
    """A test whose docstring lists its steps, as one step that holds the whole body.

    Nothing shows which statements carry out which of those steps.
    """
    docstring = ast.get_docstring(test.node) or ""
    if not (test.is_test and lists_steps(docstring) and (body := body_of(test.node))):
        return None
    marker = Marker(Label(english_of(docstring)), "", test.node.body[0].end_lineno or 0)
    whole = Outline(test.node, test.name, test.owner, None)
    whole.sections.append(Section([marker], body, (), innermost=False))
    whole.parts += ((statement, False) for statement in body)
    return whole


def _items(field: str) -> list[str]:
    items: list[str] = []
    for line in filter(None, map(str.strip, field.split("\n"))):
        opening = NUMBERING.match(line) or _BULLET.match(line)
        if opening or not items:
            items.append(line[opening.end() :] if opening else line)
        else:
            items[-1] += f" {line}"
    return items


def _sentences(texts: list[str]) -> str:
    return " ".join(
        text if text.endswith((".", "!", "?")) else f"{text}." for text in texts if text
    )
