"""What pylint and mypy find in broken tests. Neither runs them, nor the project's plugins."""

import logging
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stepsmith.credentials import tool_environment
from stepsmith.strengthen.site import Site

log = logging.getLogger(__name__)

_SECONDS = 120
_FINDING = re.compile(r"(?m)^(?:.*[/\\])?t_(\w+)\.py:(\d+): (?:error: )?(?!note:)(.*)")
_ARGUMENTS = {
    "pylint": [
        *("--errors-only", "--disable=import-error", "--persistent=n", f"--rcfile={os.devnull}"),
        "--msg-template={path}:{line}: {msg}",
    ],
    "mypy": [
        *("--check-untyped-defs", "--ignore-missing-imports", "--follow-imports=silent"),
        *("--no-site-packages", "--config-file=", "--hide-error-codes", "--no-color-output"),
    ],
}


def findings(site: Site, files: Mapping[str, str]) -> dict[str, list[str]]:
    """For each key's code, what the two say, with the line that they say it of."""
    root = site.master.root
    roots = [str(root / folder) for folder in (*site.options.import_roots, "src", ".")]
    found: dict[str, list[str]] = {key: [] for key in files}
    with tempfile.TemporaryDirectory(prefix="stepsmith-") as folder, ThreadPoolExecutor() as pool:
        for key, text in files.items():
            Path(folder, f"t_{key}.py").write_text(text, encoding="utf-8")
        # Added after start-up, so that no module of the project stands in for one of pylint's.
        more = {
            "pylint": [f"--init-hook=import sys; sys.path += {roots!r}"],
            "mypy": [f"--cache-dir={site.master.scratch / 'mypy'}"],
        }

        def output(tool: str) -> str:
            names = [f"t_{key}.py" for key in files]
            try:
                return subprocess.run(
                    [sys.executable, "-m", tool, *_ARGUMENTS[tool], *more[tool], *names],
                    cwd=folder,
                    env={
                        **tool_environment(),
                        "MYPYPATH": os.pathsep.join(roots),
                        "PYTHONUTF8": "1",
                    },
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=_SECONDS,
                    check=False,
                ).stdout
            except subprocess.TimeoutExpired:
                log.warning("%s took over %d s; repairs go on without it.", tool, _SECONDS)
                return ""

        for tool, text in zip(_ARGUMENTS, pool.map(output, _ARGUMENTS), strict=True):
            for key, number, message in _FINDING.findall(text):
                line = files[key].split("\n")[int(number) - 1].strip()
                found[key].append(f"{tool}, on `{line}`: {message}")
    return found
