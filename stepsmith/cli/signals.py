"""Ending as after Ctrl-C when the system, a CI job or a closed terminal asks."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """Without it, Python dies on the spot, and leaves unsaved work and temporary copies."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
                if signal.getsignal(number) == signal.SIG_DFL:  # Under nohup, one is ignored.
                    signal.signal(number, signal.default_int_handler)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
