"""Formatting with ruff, which follows the team's own settings where the file is going."""

import logging
import subprocess
from pathlib import Path

log = logging.getLogger(__name__)


def formatted(source: str, path: Path, *, sort_imports: bool = False) -> str:
    if sort_imports:
        source = _ruff(["check", "--select=I001", "--fix-only"], source, path)
    return _ruff(["format"], source, path)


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
                check=True,
            )
        except (OSError, subprocess.CalledProcessError):
            continue
        return done.stdout.decode().replace("\r\n", "\n") or source
    log.warning("ruff could not format %s; it is written as drafted.", path)
    return source
