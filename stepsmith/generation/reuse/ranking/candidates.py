"""The pool of known code for one step, each piece adapted to the step and its test."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stepsmith import pycode
from stepsmith.codebase.scope import Scope
from stepsmith.codebase.sites import rename
from stepsmith.english import wording
from stepsmith.english.vocabulary import LIMITERS, NEGATIONS, RELATIONS
from stepsmith.generation.options import Options
from stepsmith.generation.planning.outline import Outline, Situation
from stepsmith.generation.reuse.adapting.alignment import Change
from stepsmith.generation.reuse.adapting.phrases import in_its_own_words
from stepsmith.generation.reuse.adapting.values import Carried, Lookups, carry_values
from stepsmith.generation.reuse.adapting.variables import Renaming, match_variables
from stepsmith.generation.reuse.ranking.catalogue import Catalogue, Indices
from stepsmith.records import Pair

Scores = NDArray[np.float32]

_DENSE, _LEXICAL, _SAME_WORDS, _OWN = 32, 8, 12, 8
# Longer code is seldom right for a step that says something else, and is slow to adapt.
_LONGEST_GUESS = 1500
_NEIGHBOURHOOD = 200
# How quickly a pair's vote for its code fades as its step gets less similar.
_VOTE_SHARPNESS = 12.0
_GIVING_VALUES = ("definition", "parameter", "setup")
_TELLING = RELATIONS | NEGATIONS | LIMITERS | {"verify"}


@dataclass(slots=True)
class Candidate:
    pair: Pair
    index: int
    """Its place in the catalogue; or, counted back from -1, among this test's earlier steps."""
    cosine: float
    carried: Carried
    renaming: Renaming
    code: str
    """Adapted, and normalised for comparison."""
    conflict: str
    is_equivalent: bool = False
    """The steps differ in values alone, or by words that the team uses for this very code."""
    votes: float = 0.0
    copies: int = 0
    merit: float = 0.0
    confidence: float = 0.0

    @property
    def doubts(self) -> tuple[str, ...]:
        return (*self.carried.doubts, *self.renaming.doubts)

    @property
    def means_the_same(self) -> bool:
        return not self.carried.differences


@dataclass(frozen=True)
class Affinity:
    """How like one outline the catalogue is. It rests on English alone, so all steps share it."""

    steps: Scores
    """Cosines of each step with each known text, and a last column of zeros for "no step"."""
    own: Scores
    """Cosines of the steps with each other."""
    titles: Scores
    tests: Scores
    """For each known test, how well it covers the outline's steps."""


def affinity_of(outline: Outline, catalogue: Catalogue) -> Affinity:
    vectors, count = catalogue.embed(outline.english), len(outline.tasks)
    steps = np.zeros((count, len(catalogue.texts) + 1), np.float32)
    # Rounded, because the last digits differ between machines and would reorder ties.
    steps[:, :-1] = (vectors[:-1] @ catalogue.vectors.T).round(5)
    tests = np.zeros(len(catalogue.tests), np.float32)
    for row in steps if catalogue.pairs else ():
        tests += np.maximum.reduceat(row[catalogue.text_of], catalogue.test_starts) / count
    own = (vectors[:-1] @ vectors[:-1].T).round(5)
    return Affinity(steps, own, (catalogue.title_vectors @ vectors[-1]).round(5), tests)


@dataclass(frozen=True)
class Pool:
    candidates: list[Candidate]
    lexical: Scores
    """BM25 of each known text, as a share of the best."""


class Gatherer:
    def __init__(
        self, catalogue: Catalogue, recipe: Options, members: Callable[[Pair, str], Collection[str]]
    ) -> None:
        self.catalogue = catalogue
        self.recipe = recipe
        self.members = members

    def gather(
        self, situation: Situation, affinity: Affinity, hidden: NDArray[np.bool_] | None = None
    ) -> Pool:
        """`hidden` marks the pairs that a step may not see while the ranker is being fitted."""
        catalogue, text = self.catalogue, situation.task.text
        cosines = affinity.steps[situation.index][catalogue.text_of]
        lexical = catalogue.lexical.scores(text)
        allowed = np.ones(len(cosines), bool) if hidden is None else ~hidden
        if self.recipe.threshold:
            allowed &= cosines >= self.recipe.threshold
        lexical = lexical / max(1e-6, lexical[catalogue.text_of[allowed]].max(initial=0))
        prior = cosines - 0.3 * catalogue.is_framework
        if self.recipe.context:
            prior = prior + 0.25 * affinity.tests[catalogue.test_of]
            if situation.index:
                prior += 0.1 * affinity.steps[situation.index - 1][catalogue.text_before]
        near = _best(prior, allowed, _NEIGHBOURHOOD)
        same_words = catalogue.by_wording.get(wording.read(text).bag, [])
        same_words = sorted(
            (index for index in same_words if allowed[index]),
            key=lambda index: (catalogue.pairs[index].origin != "learned", -prior[index]),
        )
        by_words = _best(lexical[catalogue.text_of] + 0.1 * prior, allowed, 4 * _LEXICAL)

        pool: dict[str, Candidate] = {}
        seen: dict[tuple[str, str], Candidate] = {}

        def admit(indices: Iterable[int], room: int, longest: float = _LONGEST_GUESS) -> None:
            full = len(pool) + room
            for index in indices:
                pair = catalogue.pairs[index]
                if len(pool) >= full:
                    break
                if (key := _key(pair)) not in seen and (len(key[1]) <= longest or not pool):
                    found = self.adapt(pair, index, float(cosines[index]), situation)
                    seen[key] = _merge(pool, found)

        admit(same_words[:_NEIGHBOURHOOD], _SAME_WORDS, longest=np.inf)
        admit(near[:100].tolist(), _DENSE)
        admit(by_words.tolist(), _LEXICAL)
        for found in self._own_steps(situation, affinity):
            _merge(pool, found).votes += np.exp(_VOTE_SHARPNESS * (found.cosine - 1))
        seen_steps = {step for step, _ in seen}
        votes = np.exp(_VOTE_SHARPNESS * (cosines[near] - 1))
        for index, vote in zip(near.tolist(), votes.tolist(), strict=True):
            pair = catalogue.pairs[index]
            if pair.step in seen_steps and (voted := seen.get(_key(pair))):
                pool[voted.code].votes += vote
                pool[voted.code].copies += 1
        return Pool(list(pool.values()), lexical)

    def _own_steps(self, situation: Situation, affinity: Affinity) -> list[Candidate]:
        """A test repeats itself more than it repeats any other."""
        places = {task.text: place for place, task in enumerate(situation.outline.tasks)}
        earlier = [
            (float(affinity.own[situation.index, places[text]]), -back, text, draft)
            for back, (text, draft) in enumerate(reversed(situation.earlier), 1)
            if draft.status != "unresolved" and pycode.parse(draft.code)
        ]
        earlier.sort(key=lambda item: item[:2], reverse=True)
        return [
            self.adapt(Pair(step=text, code=draft.code, needs=draft.needs), back, cosine, situation)
            for cosine, back, text, draft in earlier[:_OWN]
            if cosine >= self.recipe.threshold or not self.recipe.threshold
        ]

    def adapt(
        self, pair: Pair, index: int, cosine: float, situation: Situation, as_written: bool = False
    ) -> Candidate:
        text, scope = in_its_own_words(pair, situation.task.text), situation.scope
        code = pair.code if as_written else pycode.normalise(pair.code)
        lookups = Lookups(
            partial(_statement_of, pair, scope),
            partial(self.members, pair),
            partial(self.catalogue.varies, pair.code),
        )
        carried = carry_values(pair.step, code, text, lookups)
        if not self.recipe.adapting and carried.carried:
            carried = replace(carried, code=code, carried=0, doubts=("its values differ",))
        known_roles = self.catalogue.roles_before(index) if index >= 0 else {}
        supplied = {need.name for need in pair.needs if need.kind != "mark"}
        used = pycode.names(carried.code if carried.names_changed else code)
        usual, said = self.catalogue.usual_roles, wording.pieces(text)
        renaming = match_variables(used, supplied, known_roles, usual, scope, said)
        if not self.recipe.adapting:
            renaming = Renaming({}, (), (*renaming.missing, *renaming.renames))
        code = rename(carried.code, renaming.renames) if renaming.renames else carried.code
        new, known = wording.read(text), wording.read(pair.step)
        conflict = wording.conflict(new, known) if carried.differences else ""
        code = code if as_written else comparable(code)
        is_same = not conflict and self._are_idle(carried.differences, pair.code)
        return Candidate(pair, index, cosine, carried, renaming, code, conflict, is_same)

    def _are_idle(self, changes: Sequence[Change], code: str) -> bool:
        if not changes or any(change.old for change in changes):
            return not changes
        added = {term.key for change in changes for term in change.new}
        return not added & _TELLING and added.issubset(self.catalogue.words_for(code))


def comparable(normalised: str) -> str:
    """Adapting writes double quotes into normalised code; this is cheaper than parsing again."""
    return normalised.replace('"', "'")


def _statement_of(pair: Pair, scope: Scope, name: str) -> str:
    if name in pair.text_slots:
        return f'{name} = ""'
    needs = (*reversed(pair.needs), *filter(None, [scope.needs.get(name)]))
    return next((n.code for n in needs if n.name == name and n.kind in _GIVING_VALUES), "")


def _key(pair: Pair) -> tuple[str, str]:
    return pair.step, pycode.normalise(pair.code)


def _merge(pool: dict[str, Candidate], found: Candidate) -> Candidate:
    """Keep one candidate for each piece of code: the one whose step vouches for it best."""
    rival = pool.setdefault(found.code, found)
    if _standing(found) > _standing(rival):
        found.votes, found.copies = rival.votes, rival.copies
        pool[found.code] = found
    return pool[found.code]


def _standing(candidate: Candidate) -> tuple[bool, bool, bool, float]:
    is_sure = candidate.is_equivalent and not candidate.doubts
    is_learned = is_sure and candidate.pair.origin == "learned"
    return is_sure, is_learned, is_sure and not candidate.renaming.missing, candidate.cosine


def _best(scores: Scores, allowed: NDArray[np.bool_], count: int) -> Indices:
    indices = np.flatnonzero(allowed)
    if len(indices) > count:
        indices = indices[scores[indices] >= np.partition(scores[indices], -count)[-count]]
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]
