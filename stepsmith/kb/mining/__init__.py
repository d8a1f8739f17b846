"""Finding step-and-code pairs in existing tests, by parsing alone."""

from stepsmith.kb.mining.miner import MarkedStep, Mined, count_tests, mine, mine_framework, steps_of

__all__ = ["MarkedStep", "Mined", "count_tests", "mine", "mine_framework", "steps_of"]
