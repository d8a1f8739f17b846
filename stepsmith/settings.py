"""Settings: flags beat STEPSMITH_* variables, which beat [tool.stepsmith] in pyproject.toml."""

import difflib
import math
import os
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args, get_origin

from stepsmith.errors import InputError
from stepsmith.files import read_text

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM3-3B"


@dataclass(frozen=True, kw_only=True)
class Settings:
    kb: Path = Path(".stepsmith")
    embedder: str = ""
    """Empty means the knowledge base's own, and the default for a new one."""
    framework: tuple[Path, ...] = ()
    program: tuple[Path, ...] = ()
    markers: tuple[str, ...] = ()
    model: str = DEFAULT_MODEL
    models: Path | None = None
    """A folder that `stepsmith models save` wrote. With it, nothing is downloaded."""
    proofs: Path | None = None
    """Where `prove` keeps its runs and verdicts. None means the user's cache folder."""
    recipe: str = "full"
    k: int = 5
    threshold: float = 0.0
    temperature: float = 0.2
    prompt_tokens: int = 9000
    reply_tokens: int = 8192
    """The first limit on a reply, reasoning included. It is then adapted to the server."""
    repairs: int = 1
    look_ups: int = 2
    jobs: int = 4
    timeout: float = 300.0
    retries: int = 4
    batch_format: str = "openai"
    batch_model: str = ""

    def __post_init__(self) -> None:
        for name in _RANGES:
            _convert(name, getattr(self, name), name, Path())


_RANGES = {
    "k": (1, math.inf),
    "threshold": (-1, 1),
    "temperature": (0, 2),
    "prompt_tokens": (256, math.inf),
    "reply_tokens": (1, math.inf),
    "repairs": (0, 10),
    "look_ups": (0, 10),
    "jobs": (1, 1024),
    "timeout": (0.001, math.inf),
    "retries": (0, 100),
}
_KINDS: dict[str, Any] = {field.name: field.type for field in fields(Settings)} | {
    "models": Path,
    "proofs": Path,
}
_KIND_NAMES = {int: "a whole number", float: "a number", str: "text", Path: "a path"}


def load_settings(**flags: object) -> Settings:
    """The settings in force. A flag that is None or an empty list was not given."""
    values = _from_pyproject()
    for name in _KINDS:
        variable = f"STEPSMITH_{name.upper()}"
        if text := os.environ.get(variable):
            values[name] = _convert(name, text, variable, Path())
    for name, value in flags.items():
        if value is not None and value != []:
            flag = f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"
            values[name] = _convert(name, value, flag, Path())
    return Settings(**values)


def unknown_setting(key: str, known: Collection[str], where: str) -> InputError:
    close = difflib.get_close_matches(key.replace("-", "_"), known, n=1)
    cure = f"Did you mean {close[0]}?" if close else f"Known: {', '.join(known)}."
    return InputError(f"{where} has no setting {key!r}. {cure}")


def user_cache() -> Path:
    """For what can be made again, and has no knowledge base to be kept in."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stepsmith"


def setting_in_force(name: str) -> Any:
    """One setting, whatever is wrong with the other variables."""
    variable = f"STEPSMITH_{name.upper()}"
    if text := os.environ.get(variable):
        return _convert(name, text, variable, Path())
    return _from_pyproject().get(name, getattr(Settings, name))


def _from_pyproject() -> dict[str, Any]:
    here = Path.cwd()
    candidates = (folder / "pyproject.toml" for folder in (here, *here.parents))
    path = next((candidate for candidate in candidates if candidate.is_file()), None)
    if path is None:
        return {}
    try:
        table = tomllib.loads(read_text(path)).get("tool", {}).get("stepsmith", {})
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    base = Path(os.path.relpath(path.parent))
    values: dict[str, Any] = {"kb": base / Settings.kb} if table else {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in _KINDS:
            raise unknown_setting(key, _KINDS, f"{path}: [tool.stepsmith]")
        values[name] = _convert(name, value, f"{path}: {key}", base)
    return values


def _convert(name: str, value: object, origin: str, base: Path) -> Any:
    kind = _KINDS[name]
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) else str(value).split(",")
        return tuple(_scalar(get_args(kind)[0], item, origin, base) for item in items)
    result = _scalar(kind, value, origin, base)
    if name in _RANGES:
        low, high = _RANGES[name]
        if not low <= result <= high:
            allowed = f"{low} or more" if high == math.inf else f"from {low} to {high}"
            raise InputError(f"{origin} is {value}; it must be {allowed}.")
    return result


def _scalar(kind: type, value: object, origin: str, base: Path) -> Any:
    try:
        if isinstance(value, bool | list | dict):
            raise ValueError(value)
        return base / Path(str(value)).expanduser() if kind is Path else kind(str(value).strip())
    except ValueError:
        raise InputError(f"{origin} is {value!r}; it must be {_KIND_NAMES[kind]}.") from None
