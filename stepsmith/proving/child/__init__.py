"""The part of the prover that runs beside the tests, under the project's interpreter.

Stepsmith may not be installed there, so these modules import only each other and the standard
library, and keep to Python 3.9.
"""

import builtins

from .observer import Observer

NAME = "__proof__"


def install() -> Observer:
    """Instrumented code finds the observer among the built-in names, so it needs no import."""
    observer = Observer()
    setattr(builtins, NAME, observer)
    return observer
