"""Preconditions that a fixture of the team meets, so that they need no code of their own."""

import ast
import re

from stepsmith.codebase.dependencies import Dependencies
from stepsmith.english import wording
from stepsmith.generation.planning.outline import Draft, Situation
from stepsmith.marks import MET_BY, met_by
from stepsmith.pycode import Function

# What follows one of these adds to a description, and takes nothing back.
_END_OF_CLAIM = re.compile(r"(?<=\.)\s|, which |\n\n")


def met_by_fixture(situation: Situation, dependencies: Dependencies) -> Draft | None:
    """The one fixture whose docstring opens with the precondition's own words and values."""
    earlier = situation.outline.tasks[: situation.index]
    # Code that runs in between could undo what the fixture has set up.
    if len(situation.earlier) < len(earlier) or not all(
        met_by(draft.code) for _, draft in situation.earlier
    ):
        return None
    wanted = _claim(situation.task.precondition)
    found = [
        need
        for need in dependencies.fixtures
        if wanted and wanted in _claims_of(need.name, dependencies)
    ]
    if len(found) != 1:
        return None
    return Draft(
        code=f"pass  {MET_BY}{found[0].name}", status="reused", confidence=1.0, needs=(found[0],)
    )


def _claims_of(fixture: str, dependencies: Dependencies) -> list[tuple[str, ...]]:
    kb = dependencies.kb
    symbols = (dependencies.tree.fixtures(root).get(fixture) for root in kb.roots or kb.framework)
    nodes = [symbol.node for symbol in symbols if symbol and isinstance(symbol.node, Function)]
    text = (ast.get_docstring(nodes[-1]) or "") if nodes else ""
    ends = [*(match.start() for match in _END_OF_CLAIM.finditer(text)), len(text)]
    return [_claim(text[:end]) for end in ends]


def _claim(text: str) -> tuple[str, ...]:
    return tuple(t.key if t.kind == "word" else t.text for t in wording.read(text).terms)
