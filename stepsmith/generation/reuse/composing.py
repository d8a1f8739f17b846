"""One call of the framework, put together for a step that no known step answers."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from stepsmith import pycode
from stepsmith.checks import Checker
from stepsmith.codebase.sites import literal
from stepsmith.codebase.types import Instance, Named, own_nodes
from stepsmith.english import vocabulary, wording
from stepsmith.english.wording import VALUE, Term, Wording
from stepsmith.generation.planning.outline import Situation
from stepsmith.kb.mining.framework import call_pair, snake_case
from stepsmith.kb.symbols import Symbol
from stepsmith.pycode import Function
from stepsmith.records import Pair

# After these verbs, "to" introduces the new value. After "merge" or "copy" it picks a direction.
_SETTING_VERBS = ("set", "change", "rename")
_PLAIN_TYPES = {"number": ("int", "float"), "text": ("str",), "label": ("str",)}
_FILE_PARAMETER = re.compile("name|path|file")
_MOST_UNEXPLAINED = 1


@dataclass(frozen=True)
class Composed:
    code: str
    source: Pair
    """The function, as a pair made from the framework."""
    is_sure: bool
    """The function accounts for every word and value, and can be called in no other way."""
    unexplained: int


@dataclass(frozen=True)
class _Entry:
    symbol: Symbol
    node: Function
    pair: Pair
    name: tuple[str, ...]
    summary: tuple[str, ...]


def _stems(said: Wording) -> tuple[str, ...]:
    return tuple(wording.stem(key) for key in said.keys if key != VALUE)


def _stems_of_name(name: str) -> tuple[str, ...]:
    return _stems(wording.read(snake_case(name).replace("_", " ").replace(".", " ")))


class Composer:
    def __init__(self, checker: Checker) -> None:
        self.checker = checker

    def compose(self, situation: Situation, near: Path) -> Composed | None:
        said = wording.read(situation.task.text)
        stems = _stems(said)
        if not stems or said.negations:
            return None
        verifies = said.verifies or situation.task.verifies
        entries = {id(e): e for stem in stems for e in self._by_word.get(stem, ())}.values()
        named = [e for e in entries if _is_named(e, stems, verifies)]
        objects = self._objects(situation, near) if named else {}
        found = [
            composed
            for entry in named
            for receiver, is_plain in self._receivers(entry, objects, stems)
            if (composed := _call(entry, receiver, is_plain, said, verifies))
        ]
        found.sort(key=lambda each: (not each.is_sure, each.unexplained, -len(each.source.test)))
        if len(found) > 1 and found[1].is_sure:
            return Composed(found[0].code, found[0].source, False, 0)
        return found[0] if found else None

    @cached_property
    def _by_word(self) -> dict[str, list[_Entry]]:
        """Each function under the last word of its name, and the first of its summary."""
        found = defaultdict(list)
        for symbol in self.checker.api:
            pair = call_pair(symbol, symbol.module.path.parent)
            if pair and isinstance(symbol.node, ast.FunctionDef):
                name, summary = _stems_of_name(symbol.node.name), _stems(wording.read(pair.step))
                entry = _Entry(symbol, symbol.node, pair, name, summary)
                for stem in {*name[-1:], *summary[:1]}:
                    found[stem].append(entry)
        return dict(found)

    def _objects(self, situation: Situation, near: Path) -> dict[str, Symbol]:
        """The class of each variable, of each fixture to be had, and of their attributes."""
        checker, types = self.checker, self.checker.types
        fixtures = [
            need for need in checker.dependencies.fixtures if need.name not in situation.scope
        ]
        variables = checker.flow(situation.scope, fixtures, near).variables
        objects = {n: found.of for n, found in variables.items() if isinstance(found, Instance)}
        for name, cls in list(objects.items()):
            for attribute in types.own_members(cls):
                member = None if attribute[0] == "_" else types.member(Instance(cls), attribute)
                if isinstance(member, Instance):
                    objects[f"{name}.{attribute}"] = member.of
        return objects

    def _receivers(
        self, entry: _Entry, objects: dict[str, Symbol], stems: Sequence[str]
    ) -> Iterator[tuple[str, bool]]:
        """What the function can be called on, and whether that is the one obvious choice."""
        owner = entry.symbol.name.rpartition(".")[0]
        if not owner or entry.pair.code.startswith(f"{owner}."):
            yield owner, True
            return
        types = self.checker.types
        able = [
            name
            for name, cls in objects.items()
            if types.member(Instance(cls), entry.node.name) == Named(entry.symbol, bound=True)
        ]
        # Of `repo` and `origin`, a step that names neither means the one named after its class.
        plain = [
            name
            for name in able
            if snake_case(objects[root := name.partition(".")[0]].name).startswith(root)
        ]
        for name in dict.fromkeys([*plain, *reversed(able)]):
            is_rivalled = any(wording.stem(other) in stems for other in able if other != name)
            yield name, [name] in (able, plain) and not is_rivalled


def _is_named(entry: _Entry, stems: Sequence[str], verifies: bool) -> bool:
    if verifies:
        return set(entry.name) - {"get", "is"} <= set(stems) and _returns(entry.node)
    is_called_so = set(entry.name) <= set(stems) and entry.name[:1] == tuple(stems[:1])
    return is_called_so or entry.summary == tuple(stems)


def _returns(node: Function) -> bool:
    if node.returns:
        return ast.unparse(node.returns) != "None"
    return any(isinstance(child, ast.Return) and child.value for child in own_nodes(node))


def _call(
    entry: _Entry, receiver: str, is_plain: bool, said: Wording, verifies: bool
) -> Composed | None:
    args = entry.node.args
    is_bound = "." in entry.symbol.name and any(a.arg in ("self", "cls") for a in args.args[:1])
    positional = [*args.posonlyargs, *args.args][is_bound:]
    required = positional[: len(positional) - len(args.defaults)]
    values, spare = said.values[: len(required)], said.values[len(required) :]
    if len(values) < len(required) or None in args.kw_defaults:
        return None
    if len(values) > 1 and _FILE_PARAMETER.search(required[0].arg):
        values = tuple(sorted(values, key=lambda v: not wording.FILE_NAME.fullmatch(v.text)))
    is_truth = pycode.dotted_name(entry.node.returns or ast.Constant(None)) == "bool"
    if len(spare) != (verifies and not is_truth) or not all(map(_may_take, required, values)):
        return None
    stems = _stems(said)
    names = [receiver, entry.symbol.name, *(arg.arg for arg in required)]
    known = {stem for name in names for stem in _stems_of_name(name)}
    # With optional parameters, a summary also describes what the bare call does not do.
    is_whole = len(required) == len(positional) and not (args.kwonlyargs or args.kwarg)
    if stems == entry.summary or (is_whole and not wording.read(entry.pair.step).negations):
        known |= set(entry.summary)
    unexplained = set(stems) - known - vocabulary.RELATIONS - {wording.stem("verify")}
    if len(unexplained) > _MOST_UNEXPLAINED:
        return None
    code = f"{receiver}{'.' * bool(receiver)}{entry.node.name}({', '.join(map(_literal, values))})"
    if verifies:
        code = " == ".join([f"assert {code}", *map(_literal, spare)])
    is_sure = (
        is_plain
        and not (verifies or unexplained or _returns(entry.node))
        and _values_have_one_place(entry, said, required)
        and not _differs_unseen(said, entry)
    )
    return Composed(code, entry.pair, is_sure, len(unexplained))


def _differs_unseen(said: Wording, entry: _Entry) -> bool:
    """Stems hide a plural, and a summary may name both a thing and its opposite."""
    own = wording.read(f"{entry.pair.step} {entry.node.name.replace('_', ' ')}").words
    plurals = {word for word in said.words - own if re.fullmatch(r"\w{2,}[^s]s", word)}
    is_loose = bool(plurals) and "all" not in entry.name
    return is_loose or any(wording.opposites(word) & own for word in said.words)


def _may_take(parameter: ast.arg, value: Term) -> bool:
    if parameter.annotation is None or value.kind == "hole":
        return True
    return bool(wording.pieces(ast.unparse(parameter.annotation)) & set(_PLAIN_TYPES[value.kind]))


def _values_have_one_place(entry: _Entry, said: Wording, required: Sequence[ast.arg]) -> bool:
    """'Merge into "main"' has the words of `merge(branch)`, and means the reverse."""
    if any(parameter.annotation is None for parameter in required):
        return False
    keys = said.keys
    relations = [key for key in keys if key in vocabulary.RELATIONS and key not in entry.name]
    if keys[0] in _SETTING_VERBS and keys[-2:] == ("to", VALUE) and relations == ["to"]:
        return len(required) == 1 or (len(required) == 2 and "new" in required[1].arg)
    return len(required) < 2 and (not relations or (not required and _stems(said) == entry.summary))


def _literal(value: Term) -> str:
    if value.kind == "number":
        return str(wording.number_of(value))
    return value.text if value.kind == "hole" else literal(value.text)
