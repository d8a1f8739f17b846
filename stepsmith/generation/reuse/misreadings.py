"""Signs that a model's code, though sound in itself, is for a step that means something else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stepsmith.english.vocabulary import LIMITERS
from stepsmith.english.wording import pieces, read
from stepsmith.generation.reuse.ranking.candidates import Candidate
from stepsmith.generation.reuse.ranking.catalogue import masked


def _twins(code: str, ranked: Sequence[Candidate]) -> list[Candidate]:
    template = masked(code)
    return [candidate for candidate in ranked if masked(candidate.code) == template]


def misreadings(code: str, ranked: Sequence[Candidate]) -> list[str]:
    """For any model: it gave the very code of a step that asks for the opposite."""
    twins = [candidate for candidate in ranked if candidate.code == code]
    if twins and twins[0].conflict:
        return [f'this is the code of "{twins[0].pair.step}", but {twins[0].conflict}']
    return []


@dataclass(frozen=True)
class OtherMeaning:
    """What some code is known to do, where its step says more than that or says it otherwise."""

    text: str
    problem: str
    may_be_a_rewording: bool = True


def other_meaning(
    text: str,
    code: str,
    ranked: Sequence[Candidate],
    purpose: str,
    functions: Mapping[frozenset[str], str],
) -> OtherMeaning | None:
    """For a small model, which copies whatever is nearest when it does not know.

    A known step with this code tells best what it does, and next the `purpose` of its calls.
    Without either, the step must not name one of the `functions` that the code leaves out.
    """
    twins = _twins(code, ranked)
    if any(twin.is_equivalent for twin in twins):
        return None
    if twins:
        twin = max(twins, key=lambda twin: (_may_be_reworded(twin), twin.cosine))
        problem = f'this is the code of another step, "{twin.pair.step}"'
        return OtherMeaning(twin.pair.step, problem, _may_be_reworded(twin))
    asked, explained = pieces(" ".join(read(text).words - {"verify"})), pieces(f"{code} {purpose}")
    if purpose and not asked <= explained:
        return OtherMeaning(purpose, f'the step may ask for more than the code does: "{purpose}"')
    for stems, name in functions.items():
        if stems <= asked and not stems <= explained:
            problem = f"the step speaks of {name}(), which the code does not call"
            return OtherMeaning(name, problem, may_be_a_rewording=False)
    return None


def _may_be_reworded(twin: Candidate) -> bool:
    words = (term.key for change in twin.carried.differences for term in (*change.old, *change.new))
    return not twin.conflict and LIMITERS.isdisjoint(words)
