"""What the ranker knows about each candidate."""

import math
from collections.abc import Collection

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cdist

from stepsmith import pycode
from stepsmith.generation import wording
from stepsmith.generation.outline import Situation
from stepsmith.generation.ranking.candidates import Affinity, Candidate, Pool, Scores, comparable
from stepsmith.generation.ranking.catalogue import Catalogue

# Comparing is quadratic, and the start of a long step says enough about it.
_COMPARED_CHARACTERS = 512
_RECENT_STEPS = 8
_FROM_CONTEXT = (
    "missing",
    "familiar",
    "unfamiliar",
    "text_before",
    "text_after",
    "title",
    "test_cover",
    "place_gap",
)


def likeness(first: list[str], second: list[str]) -> Scores:
    """The LCS of each piece of code in one list with each in the other."""
    cut = [code[:_COMPARED_CHARACTERS] for code in first]
    others = cut if second is first else [code[:_COMPARED_CHARACTERS] for code in second]
    return np.asarray(cdist(cut, others, scorer=LCSseq.normalized_similarity), np.float32)


def describe(
    pool: Pool, situation: Situation, affinity: Affinity, catalogue: Catalogue, context: bool
) -> dict[str, Scores]:
    """A column for each feature, with a row for each candidate."""
    rows = [
        _against_step(candidate, situation, catalogue)
        | _against_scope(candidate, situation)
        | _against_test(candidate, situation, affinity, catalogue, pool)
        for candidate in pool.candidates
    ]
    columns = {name: np.array([row[name] for row in rows], np.float32) for name in rows[0]}
    for name in () if context else _FROM_CONTEXT:
        columns[name][:] = 0
    codes = [candidate.code for candidate in pool.candidates]
    mutual = likeness(codes, codes)
    votes = np.array([candidate.votes for candidate in pool.candidates], np.float32) + 1e-9
    usable = votes * np.exp(-columns["missing"] - 2 * columns["conflict"]) + 1e-12
    broad = np.sqrt(usable)
    recent = [draft.code for _, draft in situation.earlier[-_RECENT_STEPS:]] or [""]
    with_recent = likeness(codes, [comparable(pycode.normalise(code)) for code in recent])
    best_cosine = columns["cosine"].max()
    columns |= {
        "best_cosine": np.full(len(codes), best_cosine),
        "cosine_gap": best_cosine - columns["cosine"],
        "vote_share": usable / usable.sum(),
        "consensus": mutual @ usable / usable.sum(),
        "broad_consensus": mutual @ broad / broad.sum(),
        "close_company": (mutual > 0.9) @ usable / usable.sum(),
        "length_gap": columns["length"] - columns["length"] @ broad / broad.sum(),
        "like_last_step": with_recent[:, -1],
        "like_any_step": with_recent.max(axis=1),
    }
    for name in ("consensus", "broad_consensus", "words_in_code", "familiar", "test_cover"):
        columns[f"{name}_gap"] = columns[name].max() - columns[name]
    return columns


def _against_step(
    candidate: Candidate, situation: Situation, catalogue: Catalogue
) -> dict[str, float]:
    text, known = situation.task.text, candidate.pair.step
    step = wording.read(text)
    asked, said = wording.pieces(text), wording.pieces(known)
    in_code = wording.pieces(candidate.code)
    lower = candidate.code.lower()

    def weight(stems: Collection[str]) -> float:
        return sum(catalogue.rarity.get(stem, 5.0) for stem in sorted(stems))

    values = [value.text.lower() in lower for value in step.values]
    return {
        "cosine": candidate.cosine,
        "spelling": fuzz.ratio(text.lower(), known.lower()) / 100,
        "shared_words": weight(asked & said) / max(1e-6, weight(asked | said)),
        "same_meaning": candidate.means_the_same,
        "differences": sum(len(c.old) + len(c.new) for c in candidate.carried.differences),
        "conflict": bool(candidate.conflict),
        "turned": bool(candidate.opposite),
        "analogy": candidate.is_analogy,
        "carried": candidate.carried.carried,
        "doubts": len(candidate.carried.doubts),
        "words_in_code": weight(asked & in_code) / max(1e-6, weight(asked)),
        "stale_words": weight((said - asked) & in_code),
        "unmet_words": weight(asked - said - in_code),
        "values_in_code": sum(values) / len(values) if values else -1,
        "verifies": step.verifies + 2 * wording.read(known).verifies,
        "asserts": "assert" in lower,
        "step_length": len(step.terms),
        "length": math.log(1 + len(candidate.code)),
        "copies": candidate.copies,
        "framework": candidate.pair.origin == "framework",
    }


def _against_scope(candidate: Candidate, situation: Situation) -> dict[str, float]:
    scope, renaming = situation.scope, candidate.renaming
    used = pycode.names(candidate.pair.code)
    free = [renaming.renames.get(name, name) for name in used.free]
    local = [need for need in candidate.pair.needs if need.name in free and need.name not in scope]
    values = wording.read(situation.task.text).values
    holes = {value.text for value in values if value.kind == "hole"}
    recent = pycode.names(scope.code[-1]).bound if scope.code else ()
    in_code = wording.pieces(candidate.code)
    return {
        "missing": len(set(renaming.missing) - holes),
        "unused_holes": sum(hole not in candidate.code for hole in holes),
        "renamed": len(renaming.renames),
        "guessed": len(renaming.doubts),
        "uses_variables": sum(name in scope.variables for name in free),
        "uses_latest": sum(name in recent for name in free),
        "rebinds": sum(name in scope.variables for name in used.bound),
        "binds": sum(name not in scope.variables for name in used.bound),
        "new_imports": sum(need.kind == "import" for need in local),
        "new_definitions": sum(need.kind == "definition" for need in local),
        "new_inputs": sum(need.kind in ("parameter", "fixture", "setup") for need in local),
        "familiar": len(in_code & situation.vocabulary) / max(1, len(in_code)),
        "unfamiliar": len(in_code - situation.vocabulary),
    }


def _against_test(
    candidate: Candidate, situation: Situation, affinity: Affinity, catalogue: Catalogue, pool: Pool
) -> dict[str, float]:
    index, place, steps = candidate.index, situation.index, affinity.steps
    is_own = index < 0
    before = after = code_before = -1.0
    if not is_own:
        if place > 0:
            before = steps[place - 1, catalogue.text_before[index]]
        if place + 1 < len(steps):
            after = steps[place + 1, catalogue.text_after[index]]
    if is_own:
        previous = situation.earlier[index - 1][1] if -index < len(situation.earlier) else None
        previous_code = previous.code if previous else ""
    else:
        previous_code = pair.code if (pair := catalogue.previous(index)) else ""
    if situation.earlier and previous_code:
        ours, theirs = (
            pycode.normalise(code)[:_COMPARED_CHARACTERS]
            for code in (situation.earlier[-1][1].code, previous_code)
        )
        code_before = LCSseq.normalized_similarity(ours, theirs)
    return {
        "steps_back": -index if is_own else 0,
        "lexical": -1 if is_own else pool.lexical[catalogue.text_of[index]],
        "text_before": before,
        "text_after": after,
        "code_before": code_before,
        "title": -1 if is_own else affinity.titles[catalogue.test_of[index]],
        "test_cover": -1 if is_own else affinity.tests[catalogue.test_of[index]],
        "place": len(situation.earlier),
        "place_gap": -1
        if is_own
        else abs(index - catalogue.test_starts[catalogue.test_of[index]] - place),
    }
