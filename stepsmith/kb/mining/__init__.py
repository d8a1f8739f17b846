"""Finding step-and-code pairs in existing tests, by parsing alone."""

from stepsmith.kb.mining.miner import MarkedStep, Mined, mine, mine_framework, steps_of

__all__ = ["MarkedStep", "Mined", "mine", "mine_framework", "steps_of"]
