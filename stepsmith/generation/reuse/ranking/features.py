"""What the ranker knows about each candidate."""

import math
from collections.abc import Iterator

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cdist

from stepsmith import pycode
from stepsmith.english import wording
from stepsmith.generation.planning.outline import Situation
from stepsmith.generation.reuse.ranking.candidates import (
    Affinity,
    Candidate,
    Pool,
    Scores,
    comparable,
)
from stepsmith.generation.reuse.ranking.catalogue import Catalogue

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
# -1 where one does not apply.
_FROM_ITS_TEST = (
    "steps_back",
    "lexical",
    "text_before",
    "text_after",
    "code_before",
    "title",
    "test_cover",
    "place",
    "place_gap",
)

Row = dict[str, float]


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
        step | scope | test
        for step, scope, test in zip(
            _against_step(pool.candidates, situation.task.text, catalogue),
            _against_scope(pool.candidates, situation),
            _against_test(pool, situation, affinity, catalogue),
            strict=True,
        )
    ]
    table = np.array([tuple(row.values()) for row in rows], np.float32).T.copy()
    columns = dict(zip(rows[0], table, strict=True))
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


def _against_step(candidates: list[Candidate], text: str, catalogue: Catalogue) -> Iterator[Row]:
    step, asked, weight = wording.read(text), wording.pieces(text), catalogue.weight
    values = [value.text.lower() for value in step.values]
    all_asked, lower_text = max(1e-6, weight(asked)), text.lower()
    for candidate in candidates:
        known, carried, lower = candidate.pair.step, candidate.carried, candidate.code.lower()
        said, in_code = wording.pieces(known), wording.pieces(candidate.code)
        yield {
            "cosine": candidate.cosine,
            "spelling": fuzz.ratio(lower_text, known.lower()) / 100,
            "shared_words": weight(asked & said) / max(1e-6, weight(asked | said)),
            "same_meaning": candidate.means_the_same,
            "differences": sum(len(c.old) + len(c.new) for c in carried.differences),
            "conflict": bool(candidate.conflict),
            "carried": carried.carried,
            "doubts": len(carried.doubts),
            "words_in_code": weight(asked & in_code) / all_asked,
            "stale_words": weight((said - asked) & in_code),
            "unmet_words": weight(asked - said - in_code),
            "values_in_code": sum(v in lower for v in values) / len(values) if values else -1,
            "verifies": step.verifies + 2 * wording.read(known).verifies,
            "asserts": "assert" in lower,
            "step_length": len(step.terms),
            "length": math.log(1 + len(candidate.code)),
            "copies": candidate.copies,
            "framework": candidate.pair.origin == "framework",
        }


def _against_scope(candidates: list[Candidate], situation: Situation) -> Iterator[Row]:
    scope, vocabulary = situation.scope, situation.vocabulary
    values = wording.read(situation.task.text).values
    holes = {value.text for value in values if value.kind == "hole"}
    recent = set(pycode.names(scope.code[-1]).bound if scope.code else ())
    variables, present = set(scope.variables), {*scope.variables, *scope.needs}
    for candidate in candidates:
        renaming, used = candidate.renaming, pycode.names(candidate.pair.code)
        free = set(map(renaming.renames.get, used.free, used.free))
        absent = free - present
        drawn: list[str] = [need.kind for need in candidate.pair.needs if need.name in absent]
        rebound = len(variables.intersection(used.bound))
        in_code = wording.pieces(candidate.code)
        familiar = len(in_code & vocabulary)
        yield {
            "missing": len(set(renaming.missing) - holes),
            "unused_holes": sum(hole not in candidate.code for hole in holes),
            "renamed": len(renaming.renames),
            "guessed": len(renaming.doubts),
            "uses_variables": len(free & variables),
            "uses_latest": len(free & recent),
            "rebinds": rebound,
            "binds": len(used.bound) - rebound,
            "new_imports": drawn.count("import"),
            "new_definitions": drawn.count("definition"),
            "new_inputs": sum(map(drawn.count, ("parameter", "fixture", "setup"))),
            "familiar": familiar / max(1, len(in_code)),
            "unfamiliar": len(in_code) - familiar,
        }


def _against_test(
    pool: Pool, situation: Situation, affinity: Affinity, catalogue: Catalogue
) -> Iterator[Row]:
    place, steps, earlier = situation.index, affinity.steps, situation.earlier
    before = steps[place - 1] if place > 0 else None
    after = steps[place + 1] if place + 1 < len(steps) else None
    last_code = _opening(earlier[-1][1].code) if earlier else ""
    for candidate in pool.candidates:
        index = candidate.index
        row: Row = dict.fromkeys(_FROM_ITS_TEST, -1)
        row["steps_back"], row["place"] = max(0, -index), len(earlier)
        if index < 0:
            previous = earlier[index - 1][1].code if -index < len(earlier) else ""
        else:
            previous = pair.code if (pair := catalogue.previous(index)) else ""
            test = catalogue.test_of.item(index)
            row["lexical"] = pool.lexical.item(catalogue.text_of.item(index))
            row["title"], row["test_cover"] = affinity.titles.item(test), affinity.tests.item(test)
            row["place_gap"] = abs(index - catalogue.test_starts.item(test) - place)
            if before is not None:
                row["text_before"] = before.item(catalogue.text_before.item(index))
            if after is not None:
                row["text_after"] = after.item(catalogue.text_after.item(index))
        if earlier and previous:
            row["code_before"] = LCSseq.normalized_similarity(last_code, _opening(previous))
        yield row


def _opening(code: str) -> str:
    return pycode.normalise(code)[:_COMPARED_CHARACTERS]
