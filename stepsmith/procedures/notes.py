"""The record of what a document holds that its procedures do not."""

import re


class Notes:
    def __init__(self) -> None:
        self._notes: dict[str, None] = {}

    def add(self, where: str, message: str) -> None:
        self._notes[f"{where}: {message}"] = None

    def left_out(self, where: str, what: str, text: str) -> None:
        if text.strip():
            self.add(where, f"left out {what}: {' '.join(text.split())}")

    def in_order(self) -> tuple[str, ...]:
        def place(note: str) -> list[int]:
            return [int(number) for number in re.findall(r"\d+", note.partition(":")[0])]

        return tuple(sorted(self._notes, key=place))
