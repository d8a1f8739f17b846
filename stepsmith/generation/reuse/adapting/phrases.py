"""Filling the slots of a behave or pytest-bdd step function, as its own runner would."""

import ast
import re

from stepsmith import pycode
from stepsmith.english import wording
from stepsmith.english.vocabulary import NEGATIONS, RELATIONS
from stepsmith.records import Pair


def in_its_own_words(pair: Pair, text: str) -> str:
    """The function's phrase with the step's values in quotes, if the step fits it. Else `text`."""
    if not pair.marker.startswith("@"):
        return text
    parts = re.split(r"""["']?\{(\w+)\}["']?""", pair.step)
    pattern = "(.+?)".join(map(re.escape, parts[::2]))
    opening = "(?:verify that )?" if "then" in pair.marker.lower() else ""
    if not (match := re.fullmatch(rf"{opening}{pattern}\.?", text, re.IGNORECASE)):
        return text
    for number, (slot, value) in enumerate(zip(parts[1::2], match.groups(), strict=True)):
        said = wording.read(value)
        kind = said.terms[0].kind if len(said.terms) == 1 else "word"
        if kind == "hole" or (kind != "word" and slot not in pair.text_slots):
            parts[2 * number + 1] = value
        elif slot not in pair.text_slots or not _is_a_choice(value.strip("\"'"), slot, pair.code):
            return text
        elif kind == "text":
            parts[2 * number + 1] = value
        elif re.search("[\"'`]", value) or said.words & (NEGATIONS | RELATIONS - {"on"}):
            return text
        else:
            parts[2 * number + 1] = f'"{value}"'
    return "".join(parts)


def _is_a_choice(value: str, slot: str, code: str) -> bool:
    """In `on == (state == "on")`, every word but "on" would mean off."""
    choices = {
        side.value
        for node in pycode.walk(code)
        if isinstance(node, ast.Compare) and pycode.dotted_name(node.left) == slot
        for side in ast.walk(node)
        if isinstance(side, ast.Constant) and isinstance(side.value, str)
    }
    return not choices or value in choices.union(*map(wording.opposites, choices))
