"""The marker for a step of a test."""

import logging


def step(text: str) -> None:
    """Log that a step begins. It lasts until the next one."""
    logging.getLogger("deskkit").info("STEP %s", text)
