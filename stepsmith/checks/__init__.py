"""Checks on a step's code, by parsing alone. Each is silent where it cannot know."""

from stepsmith.checks.checker import Checker, syntax_problem
from stepsmith.checks.problems import Problem

__all__ = ["Checker", "Problem", "syntax_problem"]
