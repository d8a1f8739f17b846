"""JSON files with a kind, a format version and a checksum."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from stepsmith.errors import InputError
from stepsmith.files import FORMAT, check_format, decode, read_bytes, write_atomic
from stepsmith.outputs import Kind, marked_by

MATRIX, SELECTION = "kill matrix", "selection"

_MAX_BYTES = 2 * 2**30
_CHECKSUM_KEY = '"checksum"'


class DamagedError(InputError):
    """The file is not what Stepsmith wrote."""


def _checksum(text: str) -> str:
    """Blind to layout, which git and editors change."""
    return hashlib.sha256(text.encode().translate(None, b" \t\r\n")).hexdigest()


def write_record(path: Path, kind: str, fields: Mapping[str, Any]) -> None:
    """Each item of a list has its own line, so that diffs are small."""
    encode = json.JSONEncoder(separators=(",", ":"), default=list).encode
    lines = []
    for name, value in {"format": FORMAT, "kind": kind, **fields}.items():
        listed = isinstance(value, list) and value
        text = "[\n" + ",\n".join(map(encode, value)) + "\n]" if listed else encode(value)
        lines.append(f'"{name}": {text},\n')
    body = "{\n" + "".join(lines)
    write_atomic(path, f'{body}{_CHECKSUM_KEY}: "{_checksum(body)}"\n}}\n')


def read_record(
    path: Path, kind: str, cure: str, hook: Callable[[dict[str, Any]], Any] | None = None
) -> dict[str, Any]:
    content = read_bytes(path, limit=_MAX_BYTES)
    try:
        record = json.loads(text := decode(content, str(path)), object_hook=hook)
    except InputError:
        raise DamagedError(f"{path} is damaged, or is no {kind}: it is not text. {cure}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged, or is no {kind} ({error}). {cure}") from None
    if not isinstance(record, dict) or record.get("kind") != kind:
        raise DamagedError(f"{path} is not a {kind}. {cure}")
    check_format(record, path)
    body, _, tail = text.rpartition(_CHECKSUM_KEY)
    if re.findall(r"\w+", tail) != [_checksum(body)]:
        raise DamagedError(f"{path} is damaged: it does not match its checksum. {cure}")
    return record


def file_kind(kind: str) -> Kind:
    """It goes by the first lines, so that a damaged file is still known as ours."""
    return Kind(f"a {kind}", marked_by(rb'(?s)\A.{0,100}"kind":\s*"%s"' % kind.encode()))
