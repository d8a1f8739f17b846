"""The record of what a document holds that its procedures do not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_MOST_QUOTED = 20


@dataclass(frozen=True)
class ColumnMapping:
    where: str
    """The place of the header."""
    roles: dict[str, list[str]]
    """For each role, the headers of the columns that played it."""


class Notes:
    def __init__(self) -> None:
        self._notes: dict[str, None] = {}
        self.mappings: list[ColumnMapping] = []

    def mapped(self, where: str, roles: dict[str, list[str]]) -> None:
        """Record how a table's columns were read, unless an earlier table's were read alike."""
        if all(mapping.roles != roles for mapping in self.mappings):
            self.mappings.append(ColumnMapping(where, roles))

    def add(self, where: str, message: str) -> None:
        self._notes[f"{where}: {message}"] = None

    def left_out(self, where: str, what: str, text: str) -> None:
        if text.strip():
            self.add(where, f"left out {what}: {' '.join(text.split())}")

    def left_out_values(self, where: str, what: str, values: Sequence[str]) -> None:
        more = len(values) - _MOST_QUOTED
        rest = [f"and {more:,} more"] if more > 0 else []
        self.left_out(where, what, "; ".join([*values[:_MOST_QUOTED], *rest]))

    def in_order(self) -> tuple[str, ...]:
        def place(note: str) -> list[int]:
            return [int(number) for number in re.findall(r"\d{1,9}", note.partition(":")[0])]

        return tuple(sorted(self._notes, key=place))
