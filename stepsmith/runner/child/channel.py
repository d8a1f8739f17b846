"""JSON lines to and from Stepsmith, on pipes that tests cannot print into."""

from __future__ import annotations

import os

# Bound now, because tests patch these modules.
from json import dumps, loads
from os import getpid, write
from typing import Any


class Channel:
    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        self._events = os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._held = ""
        self.owner = getpid()

    def receive(self) -> dict[str, Any] | None:
        line = self._requests.readline()
        return loads(line) if line else None

    def hold(self, event: str, **fields: object) -> None:
        """Goes out with the next event, which spares the listener a wake-up."""
        self._held += f"\n{dumps({'event': event, **fields})}\n"

    def send(self, event: str, **fields: object) -> None:
        if getpid() != self.owner:  # A test forked, and its child came back into pytest.
            return
        self.hold(event, **fields)
        data, self._held = self._held.encode(), ""
        while data:
            data = data[write(self._events, data) :]
