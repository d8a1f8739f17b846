"""A small test framework for a support desk that has a filter for sensitive data."""

from deskkit.desk import Desk, Receipt
from deskkit.steps import step

__all__ = ["Desk", "Receipt", "step"]
