"""Checks on a test's code, by parsing alone. Each is silent where it cannot know."""

from stepsmith.checks.checker import Checker, syntax_problem
from stepsmith.checks.problems import Problem
from stepsmith.checks.static import Claim, file_problems

__all__ = ["Checker", "Claim", "Problem", "file_problems", "syntax_problem"]
