"""The marker that ties test code to a step of its procedure."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("gitkit")


@contextmanager
def step(text: str) -> Iterator[None]:
    """Log a step of a test, and name it in the report of any failure inside it."""
    log.info("STEP %s", text)
    try:
        yield
    except BaseException as error:
        error.add_note(f"in step: {text}")
        raise
