"""Whether every value in a step's English reaches its code."""

import ast
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property

from stepsmith import pycode
from stepsmith.checks.problems import Problem
from stepsmith.codebase.sites import counts_in, only_reports
from stepsmith.english import wording
from stepsmith.english.wording import PARAMETER, Term, squeeze
from stepsmith.records import Pair

# The same amount in a neighbouring unit: seconds and minutes, kilo and kibi, per cent.
_UNIT_FACTORS = (60, 100, 1000, 1024, 3600)
_UNITS = re.compile(
    r"(?i)%|[mnuµ]?s|sec|min|h(our)?s?$|milli|per ?cent|[kmgt]i?b|[km]?hz|[km][vawm]$"
)
_NUMBER_IN_TEXT = re.compile(r"(?<![\w.])-?\d{1,30}(?:\.\d{1,30})?(?![\d.]*\d)")
_LONGEST_CHAIN = 3
_FEWEST_USES = 3
_MOST_SAMPLED = 20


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
        # A value that is only in a message is not tested.
        children = () if isinstance(node, ast.Raise) else ast.iter_child_nodes(node)
        nodes += [child for child in children if not only_reports(node, child)]
    return nodes


def dropped_values(text: str, code: str, definitions: Mapping[str, str]) -> Iterator[int]:
    """The places, among the step's terms, of the values that its code does not use."""
    step = wording.read(text)
    if not step.values:
        return
    nodes = _reach(code, definitions)
    strings = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    words = [*names, *(getattr(n, "attr", None) or getattr(n, "arg", None) or "" for n in nodes)]
    numbers = _numbers(nodes, strings, words)
    for place, term in enumerate(step.terms):
        if term.kind == "hole":
            is_there = not term.is_parameter or bool({term.text, f"{term.text}_value"} & names)
        elif term.kind == "number":
            unit = step.terms[place + 1].text if place + 1 < len(step.terms) else ""
            is_there = _has_number(term, unit, numbers, nodes)
        else:
            is_there = term.kind == "word" or _has_text(term, strings, words, numbers, names)
        if not is_there:
            yield place


class Values:
    """Some values only describe, as a command quoted for the reader does. The suite shows which."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.pairs = pairs
        self._describes = cache(self._is_left_out_by_custom)

    def problems(self, text: str, code: str, definitions: Mapping[str, str]) -> Iterator[Problem]:
        terms = wording.read(text).terms
        for place in dropped_values(text, code, definitions):
            term = terms[place]
            is_bound = term.is_parameter or PARAMETER.search(term.text)
            if is_bound or not any(map(self._describes, _settings(terms, place))):
                shown = f"${{{term.text}}}" if term.kind == "hole" else term.text
                message = f'the step says "{shown}", which the code does not use'
                yield Problem("value", message, blocking=False)

    def _is_left_out_by_custom(self, setting: tuple[str, ...]) -> bool:
        uses = list(self._uses.get(setting, {}).values())
        uses = uses[:: len(uses) // _MOST_SAMPLED + 1]
        dropped = sum(
            place in dropped_values(pair.step, pair.code, {n.name: n.code for n in pair.needs})
            for pair, place in uses
        )
        fewest = 1 if setting[0] == "same" else _FEWEST_USES
        return dropped >= fewest and dropped > 0.6 * len(uses)

    @cached_property
    def _uses(self) -> dict[tuple[str, ...], dict[str, tuple[Pair, int]]]:
        found: dict[tuple[str, ...], dict[str, tuple[Pair, int]]] = {}
        for pair in self.pairs:
            terms = wording.read(pair.step).terms if pair.origin != "framework" else ()
            for place, term in enumerate(terms):
                for setting in _settings(terms, place) if term.kind not in ("word", "hole") else ():
                    found.setdefault(setting, {})[pair.step] = pair, place
        return found


def _settings(terms: Sequence[Term], place: int) -> list[tuple[str, ...]]:
    """A value by itself, and its kind between its neighbours."""
    term = terms[place]
    before = terms[place - 1].key if place else ""
    after = terms[place + 1].key if place + 1 < len(terms) else ""
    is_distinctive = term.kind != "number"
    return [
        ("same", term.text) if is_distinctive else ("same", before, term.text, after),
        (term.kind, before, after),
    ]


def _numbers(nodes: list[ast.AST], strings: list[str], words: list[str]) -> set[float]:
    found = [n for text in strings for n in _NUMBER_IN_TEXT.findall(text)]
    found += [n for word in words for n in re.findall(r"\d{2,30}", word)]
    numbers = {*map(float, found), *(abs(float(n)) for n in found)}
    for node in nodes:
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                numbers.add(float(value))
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as value)):
                numbers.add(-float(min(value, 1e300)))
    return numbers


def _has_number(term: Term, unit: str, numbers: set[float], nodes: list[ast.AST]) -> bool:
    value = wording.number_of(term)
    # "two cores" is as often two statements, and "0 files" an empty list.
    if term.text.isalpha() or unit in ("st", "nd", "rd", "th"):
        return True
    if value in (0, 1) and (not numbers or (value == 1 and len(unit) > 3)):
        return True
    if unit.endswith("s") and not _UNITS.match(unit) and value > 1 and value in counts_in(nodes):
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
    if term.kind == "label":
        text = re.sub(r"(?<=\d)(-\d+|/\d+)$", "", text)  # A range of addresses, or a prefix.
    whole = re.compile(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])")
    if not text or any(whole.search(" ".join(string.lower().split())) for string in strings):
        return True
    if squeeze(text) and any(squeeze(text) in squeeze(word) for word in words):
        return True
    if term.kind == "text":
        return False
    # Unquoted labels also name things in prose, as IPv4 and I/O do. Files and addresses are values.
    return not re.search(r"\d\.\d+\.\d|\w\w\.[a-z]{2,4}$|^/\w|^--\w|^v?\d+\.\d", text)
