"""A document as it was understood, and its JSON form, which can be read back."""

import difflib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, get_args

from stepsmith.errors import InputError
from stepsmith.files import FORMAT, check_format
from stepsmith.procedures.blocks import visible
from stepsmith.procedures.bookkeeping import is_bookkeeping
from stepsmith.procedures.notes import ColumnMapping, unread_text
from stepsmith.procedures.syntax import as_text
from stepsmith.records import Phase, Procedure, Step, Unread

_MOST_QUOTED = 100
_SHAPE = '{"procedures": [{"id": ..., "title": ..., "steps": [{"action": ...}]}]}'


@dataclass(frozen=True)
class Document:
    procedures: tuple[Procedure, ...]
    notes: tuple[str, ...] = ()
    """Text that is in no procedure, and guesses to check. Each begins with its place."""
    columns: tuple[ColumnMapping, ...] = ()
    """How the columns of its tables were read."""
    unaccounted: tuple[Unread, ...] = ()
    """Text in no case that may be a step or a case. Each procedure has its own, as `unread`."""

    def complaints(self) -> list[str]:
        """A line for each column, heading or text outside the cases that needs a person."""
        return grouped(self.unaccounted)

    def to_json(self) -> dict[str, Any]:
        procedures = [
            {
                **vars(procedure),
                "steps": [dict(vars(step)) for step in procedure.steps],
                "unread": [asdict(each) for each in procedure.unread],
            }
            for procedure in self.procedures
        ]
        for procedure in procedures:
            del procedure["source"]
        return {
            "format": FORMAT,
            "procedures": procedures,
            "notes": list(self.notes),
            "unaccounted": [
                *(
                    {**vars(text), "case": each.id or each.title}
                    for each in self.procedures
                    for text in each.unread
                ),
                *({**vars(text), "case": ""} for text in self.unaccounted),
            ],
            "columns": [asdict(mapping) for mapping in self.columns],
        }


def grouped(texts: Iterable[Unread]) -> list[str]:
    """One line for all the texts that one command settles."""
    groups: dict[str, list[Unread]] = {}
    for text in texts:
        groups.setdefault(text.problem, []).append(text)
    lines = []
    for first, *others in groups.values():
        more = f" (and {len(others):,} more)" if others else ""
        quoted = first.text[:_MOST_QUOTED] + "…" * (len(first.text) > _MOST_QUOTED)
        lines.append(f'{first.where}{more}: "{quoted}": {first.problem}.')
    return lines


def stored_document(record: Mapping[str, Any], name: str) -> Document:
    """Read what `Document.to_json` wrote, and a person may have edited since."""
    check_format(record, name)
    earlier = _texts(record.get("notes"), f"{name}: notes")
    notes = list(earlier)
    reader = _Reader(name, notes, exact="format" in record)
    known = ["format", "procedures", "notes", "columns", "unaccounted"]
    outside = reader.unknown(record, known, "the document")
    outside += _unread(record.get("unaccounted"), f"{name}: unaccounted")
    procedures = []
    for number, entry in enumerate(_list(record["procedures"], f"{name}: procedures"), 1):
        procedure = reader.procedure(entry, f"procedure {number}")
        procedures.append(procedure)
        # The output of `steps` has said so already.
        if not procedure.steps and not any("a case with no steps" in note for note in earlier):
            notes.append(
                f"procedure {number}: a case with no steps: {procedure.id or procedure.title}"
            )
    columns = (_mapping(entry, name) for entry in _list(record.get("columns"), f"{name}: columns"))
    return Document(tuple(procedures), tuple(notes), tuple(columns), tuple(outside))


def _unread(value: object, where: str) -> list[Unread]:
    """An entry that names a case only repeats one of that procedure's own."""
    entries = (_object(entry, where) for entry in _list(value, where))
    keys = [field.name for field in fields(Unread)]
    texts = ({key: _text(e.get(key), where) for key in keys} for e in entries if not e.get("case"))
    return [
        Unread(**text)
        if text["problem"]
        else unread_text(text["where"], "unread text", text["text"])
        for text in texts
    ]


def _mapping(entry: object, name: str) -> ColumnMapping:
    where = f"{name}: columns"
    record = _object(entry, where)
    roles = _object(record.get("roles"), where)
    headers = {role: list(_texts(names, where)) for role, names in roles.items()}
    return ColumnMapping(_text(record.get("where"), where), headers)


@dataclass
class _Reader:
    name: str
    notes: list[str]
    exact: bool
    """With no "format", a person typed or pasted it, and it is tidied like any document."""

    def _wording(self, value: object, where: str) -> str:
        return _text(value, where) if self.exact else visible(_text(value, where)).strip()

    def procedure(self, entry: object, place: str) -> Procedure:
        where = f"{self.name}: {place}"
        record = _object(entry, where)
        unread = self.unknown(record, [field.name for field in fields(Procedure)], place)
        values: dict[str, Any] = {
            key: self._wording(record.get(key), f'{where}: "{key}"')
            for key in ("id", "title", "description")
        }
        for key in ("preconditions", "expected", "requirements", "waived"):
            values[key] = _texts(record.get(key), f'{where}: "{key}"')
        rows = f'{where}: "parameters"'
        values["parameters"] = tuple(
            {key: _text(value, rows) for key, value in _object(row, rows).items()}
            for row in _list(record.get("parameters"), rows)
        )
        steps = enumerate(_list(record.get("steps"), f'{where}: "steps"'), 1)
        values["steps"] = tuple(
            self._step(step, n, f"{place}, step {n}", unread) for n, step in steps
        )
        values["unread"] = (*_unread(record.get("unread"), f'{where}: "unread"'), *unread)
        return Procedure(**values)

    def _step(self, entry: object, number: int, place: str, unread: list[Unread]) -> Step:
        where = f"{self.name}: {place}"
        record = _object({"action": entry} if isinstance(entry, str) else entry, where)
        keys = [field.name for field in fields(Step)]
        unread += self.unknown(record, keys, place)
        values: dict[str, Any] = {
            key: self._wording(record.get(key), f'{where}: "{key}"') for key in keys
        }
        if not values["action"].strip() and not values["problem"]:
            raise InputError(f'{where} has no "action". Add one, or remove the step.')
        values["phase"] = values["phase"].strip().lower()
        defaults = {"label": str(number), "phase": "test", "where": place}
        values |= {key: values[key] or default for key, default in defaults.items()}
        if values["phase"] not in get_args(Phase):
            raise InputError(
                f'{where}: "phase" is {values["phase"]!r}; it must be setup, test or cleanup.'
            )
        return Step(**values)

    def unknown(self, record: Mapping[str, object], known: list[str], place: str) -> list[Unread]:
        """Note each key that is not known, and return those that may hold something to test."""
        unread = []
        for key, value in record.items():
            if key not in known:
                close = difflib.get_close_matches(key.lower(), known, n=1)
                hint = f' (did you mean "{close[0]}"?)' if close else ""
                self.notes.append(f'{place}: left out "{key}"{hint}: {json.dumps(value)}')
                if not is_bookkeeping(text := as_text(value), key):
                    unread.append(unread_text(place, f'the key "{key}"', text, key))
        return unread


def _object(value: object, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{where} must be an object, as in {_SHAPE}.")
    return value


def _list(value: object, where: str) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise InputError(f"{where} must be a list, as in {_SHAPE}.")
    return value or []


def _text(value: object, where: str) -> str:
    if isinstance(value, bool | list | dict):
        raise InputError(f"{where} is {json.dumps(value)[:60]}; it must be text in quotes.")
    return "" if value is None else str(value)


def _texts(value: object, where: str) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else _list(value, where)
    return tuple(text for item in items if (text := _text(item, where)))
