"""Renaming a known step's variables to the ones that this test has."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from stepsmith.codebase.scope import Scope, is_telling
from stepsmith.english.wording import pieces
from stepsmith.pycode import Names


@dataclass(frozen=True, slots=True)
class Renaming:
    renames: Mapping[str, str]
    doubts: tuple[str, ...]
    missing: tuple[str, ...]
    """Variables that the code reads, and that nothing in this test stands for."""


def match_variables(
    used: Names,
    supplied: Collection[str],
    known_roles: Mapping[str, str],
    usual_roles: Callable[[str], Collection[str]],
    scope: Scope,
    said: Collection[str] = (),
) -> Renaming:
    """`supplied` names come with the pair. `known_roles` are from the pair's own test, and
    `usual_roles` gives the roles that a name has anywhere in the suite. `said` are the stems of
    the step's English."""
    absent = [n for n in used.free if n not in supplied and not scope.has_value(n)]
    renames: dict[str, str] = {}
    doubts, missing = [], []
    for name in absent:
        taken = {*used.free, *used.bound, *renames.values()}
        # The latest variable first: it is the one that a step most likely speaks of.
        others = {k: role for k, role in reversed(list(scope.variables.items())) if k not in taken}
        role, stems = known_roles.get(name, ""), pieces(name)
        alike = [other for other in others if others[other] == role] if is_telling(role) else []
        # A step that speaks of the replica does not mean the primary, though both were connected.
        if len(alike) == 1 and (stems - pieces(alike[0])).isdisjoint(said):
            renames[name] = alike[0]
            continue
        guesses = alike or [
            other
            for other, its_role in others.items()
            if not stems.isdisjoint(pieces(other))
            and (its_role in usual_roles(name) or role in usual_roles(other))
        ]
        if guesses:
            renames[name] = max(guesses, key=lambda other: _likeness(name, other))
            doubts.append(f"`{renames[name]}` is a guess for the known step's `{name}`")
        else:
            missing.append(name)
    return Renaming(renames, tuple(doubts), tuple(missing))


def _likeness(name: str, other: str) -> float:
    first, second = pieces(name), pieces(other)
    return len(first & second) / max(1, len(first | second))
