"""The system under test."""

import os
from dataclasses import dataclass

from deskkit.scanner import scan


@dataclass(frozen=True)
class Receipt:
    action: str
    """Either blocked or allowed."""
    findings: list[str]


class Desk:
    """Takes customers' messages, and turns away those that hold sensitive data."""

    def __init__(self) -> None:
        self.inbox: list[str] = []
        self._filtered = os.environ.get("DESK_FILTER") != "off"

    def send(self, text: str) -> Receipt:
        """Send a message to the desk."""
        findings = scan(text) if self._filtered else []
        if not findings:
            self.inbox.append(text)
        return Receipt("blocked" if findings else "allowed", findings)
