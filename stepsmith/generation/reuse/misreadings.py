"""Signs that a model's code, though sound in itself, is for a step that means something else."""

from collections.abc import Mapping, Sequence

from stepsmith.english.vocabulary import LIMITERS
from stepsmith.english.wording import pieces, read
from stepsmith.generation.reuse.ranking.candidates import Candidate
from stepsmith.generation.reuse.ranking.catalogue import masked

# A small model's copy counts as a rewording only if the two steps are this alike.
_REWORDED_COSINE = 0.8
_REWORDED_TERMS = 4


def _twins(code: str, ranked: Sequence[Candidate]) -> list[Candidate]:
    template = masked(code)
    return [candidate for candidate in ranked if masked(candidate.code) == template]


def misreadings(code: str, ranked: Sequence[Candidate]) -> list[str]:
    """For any model: it gave the very code of a step that asks for the opposite."""
    twins = [candidate for candidate in ranked if candidate.code == code]
    if twins and twins[0].conflict:
        return [f'this is the code of "{twins[0].pair.step}", but {twins[0].conflict}']
    return []


def unsupported(
    text: str, code: str, ranked: Sequence[Candidate], functions: Mapping[frozenset[str], str]
) -> list[str]:
    """For a small model, which copies whatever is nearest when it does not know."""
    asked, twins = pieces(" ".join(read(text).words - {"verify"})), _twins(code, ranked)
    explained = pieces(code).union(*(pieces(twin.pair.step) for twin in twins))
    for stems, name in functions.items():
        if stems <= asked and not stems <= explained:
            return [f"the step speaks of {name}(), which the code does not call"]
    if twins and not any(map(_is_rewording, twins)):
        return [f'this is the code of another step, "{twins[0].pair.step}"']
    return []


def _is_rewording(twin: Candidate) -> bool:
    changed = sum(max(len(change.old), len(change.new)) for change in twin.carried.differences)
    words = (term.key for change in twin.carried.differences for term in (*change.old, *change.new))
    is_close = changed <= _REWORDED_TERMS and twin.cosine >= _REWORDED_COSINE
    return is_close and not twin.conflict and LIMITERS.isdisjoint(words)
