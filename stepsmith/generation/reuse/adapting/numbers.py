"""Which of the equal numbers in some code is the one that its step speaks of."""

import ast
from collections.abc import Sequence

from stepsmith import pycode
from stepsmith.codebase.sites import Site, counts_in, share_a_statement
from stepsmith.english.vocabulary import ABOVE, BELOW, RELATIONS
from stepsmith.english.wording import Term, Wording, number_of, pieces

# Keywords that may hold any step's number.
_NEUTRAL = pieces("count n num number value times amount size index id to at from")


def places_of_number(
    number: Term, step: Wording, found: Sequence[Site], code: str
) -> tuple[list[Site], bool]:
    """The likeliest of the sites that hold the number, and whether that is certain."""
    value, words = found[0].value, pieces(" ".join(step.words))
    plain = [site for site in found if not site.is_index] or list(found)
    named = [site for site in plain if pieces(site.keyword) & words]
    likely = named or [site for site in plain if not site.keyword] or plain
    if share_a_statement(likely) or (len(likely) < len(plain) and not named):
        return likely, False
    # 0, 1 and 2 are everywhere in code, so they need more to speak for them.
    is_small = value in (0, 1, 2)
    if is_small and len(likely) > 1:
        return likely, False
    if value in (0, 1) and not named and _may_be_chance(likely[0], step, code):
        return likely, False
    following = step.terms[step.terms.index(number) + 1 :][:1]
    counts_things = any(term.kind == "word" and term.key not in RELATIONS for term in following)
    if named or not counts_things:
        return likely, True
    site, tree = likely[0], pycode.parse(code)
    is_other = is_small and site.keyword and not pieces(site.keyword) & _NEUTRAL
    # "Add 2 cores" may be two calls, and the 2 in the code something else.
    is_spelled_out = value != 1 and tree and value in counts_in(list(ast.walk(tree)))
    return likely, not (site.is_index or is_other or is_spelled_out)


def _may_be_chance(site: Site, step: Wording, code: str) -> bool:
    """Whether a 0 or 1 stands where code has one whatever its step says."""
    tree, words = pycode.parse_source(code), pieces(" ".join(step.words - RELATIONS))
    said = {number_of(term) for term in step.values if term.kind == "number"}
    for node in ast.walk(tree):
        numbers = [c.value for c in ast.iter_child_nodes(node) if isinstance(c, ast.Constant)]
        numbers = [number for number in numbers if type(number) is int]
        if site.value not in numbers:
            continue
        match node:
            case ast.Slice():
                return True
            case ast.Compare(ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()]):
                if not step.words & (ABOVE | BELOW | {"<", ">", "<=", ">=", "within"}):
                    return True
            case ast.Call() if {0, 1}.intersection(numbers) - said:
                return True
    # In `pulse(); wait(1)`, the step's words point to the statement without the number.
    spoken_of = [s for s in tree.body if pieces(ast.unparse(s)) & words]
    lines = [range(s.lineno, (s.end_lineno or 0) + 1) for s in spoken_of]
    return bool(lines) and not any(site.statement in span for span in lines)
