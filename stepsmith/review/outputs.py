"""The files that a command writes besides its main result."""

from pathlib import Path

from stepsmith.errors import InputError


def check_output(path: Path | None, flag: str, *suffixes: str) -> None:
    """Refuse, before any work is done, a path that would replace something else by a slip."""
    if path and path.is_dir():
        raise InputError(f"{flag} {path} is a folder. Name a {suffixes[0]} file.")
    if path and path.is_file() and path.suffix.lower() not in (*suffixes, ""):
        raise InputError(f"{flag} would replace {path}. Name a {suffixes[0]} file.")
