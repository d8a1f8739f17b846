"""The framework calls that matter to a step, described for a prompt."""

import ast
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from stepsmith import pycode
from stepsmith.checks import Checker
from stepsmith.checks.api import describe, signature_of
from stepsmith.codebase.types import Instance, Named
from stepsmith.english.wording import pieces
from stepsmith.generation.planning.outline import Situation
from stepsmith.kb.symbols import Symbol
from stepsmith.records import Need, Pair
from stepsmith.retrieval import LexicalIndex

_FROM_EXAMPLES, _BY_WORDS = 8, 8


class Signatures:
    def __init__(self, checker: Checker) -> None:
        self.checker = checker

    def for_step(self, situation: Situation, examples: Sequence[Pair]) -> list[str]:
        """What the examples call and the enums they use, then what the step's words point to."""
        checker, types = self.checker, self.checker.types
        used: list[str] = []
        at_hand: set[str] = set()
        for pair in examples:
            flow = checker.flow(situation.scope, pair.needs, checker.place_of([pair])).run(
                pair.code
            )
            at_hand |= {
                found.of.name for found in flow.variables.values() if isinstance(found, Instance)
            }
            for node in pycode.walk(pair.code):
                found = flow.seen.get(node) if isinstance(node, ast.Name | ast.Attribute) else None
                if (
                    isinstance(found, Named)
                    and found.symbol.kind == "class"
                    and types.is_enum(found.symbol)
                ):
                    members = types.own_members(found.symbol)
                    listed = [name for name, symbol in members.items() if symbol.kind == "variable"]
                    used.append(f"{found.symbol.name}: {', '.join(listed[:30])}")
                elif target := signature_of(found, types):
                    used.append(describe(target.symbol))
        used = list(dict.fromkeys(used))[:_FROM_EXAMPLES]
        return list(dict.fromkeys([*used, *self.by_words(situation, at_hand)]))

    def by_words(self, situation: Situation, at_hand: Collection[str] = ()) -> list[str]:
        """The calls that the step's words point to, the likeliest first."""
        scores = self._index.scores(situation.task.text)
        # A method is within reach when the test has an object of its class.
        for name in at_hand:
            scores[self._places_by_owner.get(name, [])] *= 2
        best = [n for n in np.argsort(-scores, kind="stable")[:_BY_WORDS] if scores[n] > 0]
        return [describe(self._functions[n]) for n in best]

    def purpose(self, situation: Situation, code: str, needs: Sequence[Need]) -> str:
        """What the functions that the code calls do, by their docstrings or else their names."""
        flow = self.checker.flow(situation.scope, needs, self.checker.place_of(())).run(code)
        called = (node.func for node in pycode.walk(code) if isinstance(node, ast.Call))
        found = (signature_of(flow.seen.get(each), self.checker.types) for each in called)
        summaries = (
            describe(symbol).partition("  # ")[2].removesuffix(".")
            or symbol.name.rpartition(".")[2].replace("_", " ")
            for symbol in (target.symbol for target in found if target)
        )
        return "; ".join(dict.fromkeys(summaries))

    @cached_property
    def names(self) -> dict[frozenset[str], str]:
        """The framework's functions, by the stems of their names."""
        return {pieces(symbol.name.rpartition(".")[2]): symbol.name for symbol in self._functions}

    @cached_property
    def _functions(self) -> list[Symbol]:
        return [symbol for symbol in self.checker.api if symbol.kind == "function"]

    @cached_property
    def _places_by_owner(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, symbol in enumerate(self._functions):
            places.setdefault(symbol.name.partition(".")[0], []).append(place)
        return places

    @cached_property
    def _index(self) -> LexicalIndex:
        return LexicalIndex([f"{symbol.name} {describe(symbol)}" for symbol in self._functions])
