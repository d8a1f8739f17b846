from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from stepsmith.cat.selection import exact, greedy

POOLS = st.lists(st.frozensets(st.sampled_from("abcdefghij"), max_size=5), max_size=8)
TRAP = [frozenset("bcde"), frozenset("abc"), frozenset("def")]


def test_exact_selection_escapes_the_greedy_trap():
    assert (greedy(TRAP, 2).chosen, greedy(TRAP, 2).optimal) == ((0, 1), False)
    assert (exact(TRAP, 2).chosen, exact(TRAP, 2).optimal) == ((1, 2), True)


def test_exact_selection_spends_no_test_that_it_can_save():
    assert (len(greedy(TRAP, 3).chosen), len(exact(TRAP, 3).chosen)) == (3, 2)


def test_out_of_time_swaps_still_improve_on_greedy_and_claim_no_proof():
    chosen = exact([*TRAP, frozenset("z")], 2, seconds=0)
    assert (chosen.covered, chosen.optimal) == (frozenset("abcdef"), False)


@given(POOLS, st.integers(1, 4))
def test_exact_selection_equals_trying_every_choice(pool, budget):
    choices = (choice for size in range(budget + 1) for choice in combinations(pool, size))
    best = max((len(frozenset().union(*choice)), -len(choice)) for choice in choices)
    chosen = exact(pool, budget, seconds=60)
    assert (len(chosen.covered), -len(chosen.chosen)) == best
    assert chosen.covered == frozenset().union(*(pool[place] for place in chosen.chosen))


@given(POOLS, st.integers(1, 4))
def test_a_hurried_selection_keeps_to_the_budget_and_is_no_worse_than_greedy(pool, budget):
    chosen = exact(pool, budget, seconds=0)
    assert len(chosen.chosen) <= budget
    assert len(chosen.covered) >= len(greedy(pool, budget).covered)
