"""Checks on a step's code, by parsing alone. Each is silent where it cannot know."""

from stepsmith.checks.checker import Checker, syntax_problem

__all__ = ["Checker", "syntax_problem"]
