"""The knowledge base: pairs of an English step and its code, mined from a team's tests."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stepsmith.kb.base import KnowledgeBase, Match

__all__ = ["KnowledgeBase", "Match"]


def __getattr__(name: str) -> object:
    # On first use, so that mining and the checks load no NumPy.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from stepsmith.kb import base

    return getattr(base, name)
