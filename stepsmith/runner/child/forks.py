"""A server that answers each request with a fork of itself. Linux only."""

from __future__ import annotations

import gc
import os
import random
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .channel import Channel


def serve(
    channel: Channel,
    *,
    after_fork: Callable[[], None],
    before_fork: Callable[[dict[str, Any]], None] | None = None,
) -> dict[str, Any]:
    """Returns in each fork, with its request, and never in the server."""
    offsets = _file_offsets()
    random_state = random.getstate()
    gc.collect()
    gc.freeze()  # A collection in the fork would otherwise copy every page.
    status = 0
    while True:
        channel.send("ready", status=status)
        request = channel.receive()
        if request is None:
            os._exit(0)
        if before_fork:
            before_fork(request)
        pid = os.fork()
        if pid == 0:
            os.setpgid(0, 0)
            after_fork()
            random.setstate(random_state)  # Forking reseeds it, and a conftest may have seeded it.
            channel.owner = os.getpid()
            channel.send("forked", pid=channel.owner)
            return request
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        for descriptor, offset in offsets.items():
            os.lseek(descriptor, offset, os.SEEK_SET)


def _file_offsets() -> dict[int, int]:
    """A fork shares the position in each open file with the server."""
    offsets = {}
    for entry in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            if entry.is_file():
                offsets[int(entry.name)] = os.lseek(int(entry.name), 0, os.SEEK_CUR)
    return offsets
