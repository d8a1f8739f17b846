"""Pairs and shapes as JSON objects, with their defaults left out."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from functools import lru_cache
from typing import Any, TypeVar, get_args

from stepsmith.records import Need, NeedKind, Origin, Pair, Shape

Record = TypeVar("Record", Pair, Shape)

_DEFAULTS: dict[type, dict[str, Any]] = {
    kind: {field.name: field.default for field in fields(kind)} for kind in (Pair, Shape)
}
_NEED_KINDS = get_args(NeedKind)
_ORIGINS = get_args(Origin)
_TYPE_NAMES = {str: "text", int: "a whole number", bool: "true or false"}
# Most needs recur in many pairs, which then share one object.
_need = lru_cache(maxsize=65536)(Need)


def to_json(record: Pair | Shape) -> dict[str, Any]:
    result = {
        name: value
        for name, default in _DEFAULTS[type(record)].items()
        if (value := getattr(record, name)) != default
    }
    if record.needs:
        result["needs"] = _group_needs(record.needs)
    return result


def from_json(kind: type[Record], data: Mapping[str, Any]) -> Record:
    """Raises ValueError, naming the field. Keys that it does not know are left aside."""
    values: dict[str, Any] = {}
    for name, default in _DEFAULTS[kind].items():
        if name not in data:
            if default is MISSING:
                raise ValueError(f'"{name}" is missing')
            continue
        value = data[name]
        if name == "needs":
            value = _read_needs(value)
        elif default == ():
            if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
                raise ValueError(f'"{name}" must be a list of texts')
            value = tuple(value)
        elif type(value) is not (expected := str if default is MISSING else type(default)):
            raise ValueError(f'"{name}" must be {_TYPE_NAMES[expected]}')
        elif name == "origin" and value not in _ORIGINS:
            raise ValueError(f'"origin" must be one of {", ".join(_ORIGINS)}')
        values[name] = value
    return kind(**values)


def _group_needs(needs: Iterable[Need]) -> list[dict[str, dict[str, Any]]]:
    """Neighbours of one kind share a group. The order stays, since needs rest on earlier ones."""
    groups: list[dict[str, dict[str, Any]]] = []
    for need in needs:
        if not groups or need.kind not in groups[-1] or need.name in groups[-1][need.kind]:
            groups.append({need.kind: {}})
        entry = {"code": need.code, "file": need.file} if need.file else need.code
        groups[-1][need.kind][need.name] = entry
    return groups


def _read_needs(groups: Any) -> tuple[Need, ...]:
    needs = []
    try:
        for group in groups:
            for kind, entries in group.items():
                for name, entry in entries.items():
                    code, file = (entry, "") if type(entry) is str else _code_and_file(entry)
                    if kind not in _NEED_KINDS:
                        raise ValueError(f'"needs" has the unknown kind {kind!r}')
                    needs.append(_need(kind, name, code, file))
    except (TypeError, AttributeError, KeyError):
        raise ValueError('"needs" must look like [{"import": {"os": "import os"}}]') from None
    return tuple(needs)


def _code_and_file(entry: Any) -> tuple[str, str]:
    code, file = entry["code"], entry.get("file", "")
    if type(code) is not str or type(file) is not str:
        raise TypeError
    return code, file
