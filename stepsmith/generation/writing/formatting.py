"""Formatting with ruff, which follows the team's own settings where the file is going."""

import logging
import re
import subprocess
from pathlib import Path

from stepsmith.credentials import tool_environment

log = logging.getLogger(__name__)

_SORT = ["check", "--select=I001", "--fix-only"]


def formatted(source: str, path: Path, *, sort_imports: bool = False) -> str:
    if sort_imports:
        source = _ruff(_SORT, source, path)
    return _ruff(["format"], source, path)


def formatted_like(before: str, source: str, path: Path) -> str:
    """Format a changed file only if that would not have touched it before the change."""
    if _ruff(["format"], before, path) != before:
        return source
    is_sortable = _imports(source) != _imports(before) and source.count(" import *") < 2
    return formatted(
        source, path, sort_imports=is_sortable and _ruff(_SORT, before, path) == before
    )


def _imports(source: str) -> list[str]:
    return re.findall(r"(?m)^(?:from|import) .*", source)


def _ruff(command: list[str], source: str, path: Path) -> str:
    from ruff import find_ruff_bin

    folder = next(above for above in path.absolute().parents if above.is_dir())
    arguments = [*command, "--quiet", "--no-cache", f"--stdin-filename={path.absolute()}", "-"]
    # The team's settings may be for another version of ruff.
    for settings in ([], ["--isolated"]):
        try:
            done = subprocess.run(
                [find_ruff_bin(), *settings, *arguments],
                input=source.encode(),
                capture_output=True,
                cwd=folder,
                env=tool_environment(),
                check=True,
            )
        except (OSError, subprocess.CalledProcessError):
            continue
        return done.stdout.decode().replace("\r\n", "\n") or source
    log.warning("ruff could not format %s; it is written as drafted.", path)
    return source
