"""Renaming a known step's variables to the ones that this test has."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from stepsmith import pycode
from stepsmith.generation.scope import Scope, is_telling
from stepsmith.generation.wording import pieces


@dataclass(frozen=True, slots=True)
class Renaming:
    renames: Mapping[str, str]
    doubts: tuple[str, ...]
    missing: tuple[str, ...]
    """Variables that the code reads, and that nothing in this test stands for."""


def match_variables(
    code: str, supplied: Collection[str], known_roles: Mapping[str, str], scope: Scope
) -> Renaming:
    """`supplied` names come with the pair; `known_roles` are from the pair's own test."""
    used = pycode.names(code)
    absent = [name for name in used.free if name not in scope and name not in supplied]
    renames: dict[str, str] = {}
    doubts, missing = [], []
    for name in absent:
        if name == "self":
            continue
        taken = {*used.free, *used.bound, *renames.values()}
        # The latest variable first: it is the one that a step most likely speaks of.
        others = [other for other in reversed(list(scope.variables)) if other not in taken]
        role = known_roles.get(name, "")
        alike = [other for other in others if role and scope.variables[other] == role]
        if len(alike) == 1 and is_telling(role):
            renames[name] = alike[0]
            continue
        guesses = [other for other in alike or others if _likeness(name, other) > 0]
        if guesses := guesses or (alike if is_telling(role) else []):
            renames[name] = max(guesses, key=lambda other: _likeness(name, other))
            doubts.append(f"`{renames[name]}` is a guess for the known step's `{name}`")
        else:
            missing.append(name)
    return Renaming(renames, tuple(doubts), tuple(missing))


def _likeness(name: str, other: str) -> float:
    first, second = pieces(name), pieces(other)
    return len(first & second) / max(1, len(first | second))
