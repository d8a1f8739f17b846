"""Whether every value in a step's English reaches its code."""

import ast
import math
import re
from collections.abc import Iterator, Mapping

from stepsmith import pycode
from stepsmith.generation import wording
from stepsmith.generation.adapting.values import squeeze
from stepsmith.generation.wording import PARAMETER, Term

# The same amount in a neighbouring unit: seconds and minutes, kilo and kibi, per cent.
_UNIT_FACTORS = (60, 100, 1000, 1024, 3600)
_UNITS = re.compile(
    r"(?i)%|[mnuµ]?s|sec|min|h(our)?s?$|milli|per ?cent|[kmgt]i?b|[km]?hz|[km][vawm]$"
)
_LONGEST_CHAIN = 3


def _reach(code: str, definitions: Mapping[str, str]) -> list[ast.AST]:
    """The nodes that act, in the code and in what defines the names that it reads."""
    codes, depth = [code], {code: 0}
    for current in codes:
        for name in pycode.names(current).free if depth[current] < _LONGEST_CHAIN else ():
            if (source := definitions.get(name)) and source not in depth:
                codes.append(source)
                depth[source] = depth[current] + 1
    nodes: list[ast.AST] = [tree for current in codes if (tree := pycode.parse(current))]
    for node in nodes:
        # A value that is only in an assertion's message is not tested.
        is_assert = isinstance(node, ast.Assert)
        nodes += [node.test] if is_assert else ast.iter_child_nodes(node)  # type: ignore[attr-defined]
    return nodes


def dropped_values(text: str, code: str, definitions: Mapping[str, str]) -> Iterator[str]:
    step = wording.read(text)
    if not step.values:
        return
    nodes = _reach(code, definitions)
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    strings = [value for value in constants if isinstance(value, str)]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    words = [*names, *(getattr(n, "attr", None) or getattr(n, "arg", None) or "" for n in nodes)]
    numbers = {float(v) for v in constants if type(v) in (int, float) and abs(v) < 1e300}  # type: ignore[arg-type]
    numbers |= {float(n) for s in (*strings, *words) for n in re.findall(r"\d{1,30}(?:\.\d+)?", s)}
    numbers |= {float(n) for s in strings for n in re.findall(r"\d{1,30}", s)}
    numbers |= {float(len(n.elts)) for n in nodes if isinstance(n, ast.List | ast.Tuple)}
    signed = {
        -float(node.operand.value)
        for node in nodes
        if isinstance(node, ast.UnaryOp)
        and isinstance(node.op, ast.USub)
        and isinstance(node.operand, ast.Constant)
        and isinstance(node.operand.value, int | float)
    }
    signed |= {float(n) for s in strings for n in re.findall(r"-\d{1,30}(?:\.\d+)?", s)}
    for place, term in enumerate(step.terms):
        if term.kind == "hole":
            is_there = not term.is_parameter or term.text in names
        elif term.kind == "number":
            unit = step.terms[place + 1].text if place + 1 < len(step.terms) else ""
            is_there = _has_number(term, unit, numbers | signed)
        else:
            is_there = term.kind == "word" or _has_text(
                term, strings, words, numbers | signed, names
            )
        if not is_there:
            shown = f"${{{term.text}}}" if term.kind == "hole" else term.text
            yield f'the step says "{shown}", which the code does not use'


def _has_number(term: Term, unit: str, numbers: set[float]) -> bool:
    value = wording.number_of(term)
    # "two cores" is as often two statements, and "0 files" an empty list.
    if term.text.isalpha() or value in (0, 1) or unit in ("st", "nd", "rd", "th"):
        return True
    factors = _UNIT_FACTORS if _UNITS.match(unit) else ()
    amounts = [value, *(value * f for f in factors), *(value / f for f in factors)]
    return any(math.isclose(amount, number) for amount in amounts for number in numbers)


def _has_text(
    term: Term, strings: list[str], words: list[str], numbers: set[float], names: set[str]
) -> bool:
    if parameters := PARAMETER.findall(term.text):
        return all(wording.identifier(name) in names for name in parameters)
    if re.fullmatch(r"-?\d{1,30}(\.\d+)?", term.text) and float(term.text) in numbers:
        return True
    text = " ".join(term.text.lower().split())
    whole = re.compile(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])")
    if not text or any(whole.search(" ".join(string.lower().split())) for string in strings):
        return True
    if squeeze(text) and any(squeeze(text) in squeeze(word) for word in words):
        return True
    if term.kind == "text":
        return False
    # Unquoted labels also name things in prose, as IPv4 and I/O do. Files and addresses are values.
    return not re.search(r"\d\.\d+\.\d|\w\w\.[a-z]{2,4}$|^/\w|^--\w|^v?\d+\.\d", text)
