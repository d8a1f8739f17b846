"""Stepsmith turns test steps written in English into tests in a team's own framework.

The names in `__all__` are the public API. Everything else is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stepsmith.errors import InputError, StepsmithError, UnfinishedError
    from stepsmith.generation.job import generate
    from stepsmith.generation.results import GeneratedStep, GeneratedTest, Generation
    from stepsmith.kb import KnowledgeBase, Match
    from stepsmith.procedures import read_document
    from stepsmith.records import Pair, Procedure, Step
    from stepsmith.settings import Settings

__all__ = [
    "GeneratedStep",
    "GeneratedTest",
    "Generation",
    "InputError",
    "KnowledgeBase",
    "Match",
    "Pair",
    "Procedure",
    "Settings",
    "Step",
    "StepsmithError",
    "UnfinishedError",
    "generate",
    "read_document",
]

# Lightest first: a name is loaded on first use, so that the command line starts quickly.
_HOMES = (
    "errors",
    "records",
    "settings",
    "procedures",
    "kb",
    "generation.results",
    "generation.job",
)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    if name in __all__:
        modules = (import_module(f"{__name__}.{home}") for home in _HOMES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
