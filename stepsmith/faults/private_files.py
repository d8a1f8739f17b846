"""The files of a project that hold its user's credentials, and so are not sent to a cluster."""

import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stepsmith.credentials import matches, tool_environment

_PRIVATE = (
    ".env .env.* *.env .envrc .netrc _netrc .pypirc .npmrc .pgpass .git-credentials .aws .ssh "
    ".kube .docker id_rsa id_ecdsa id_ed25519 *.pem *.key *.p12 *.pfx *.tfvars *.tfstate"
).split()
_PRIVATE_UNLESS_CODE = ("secrets.*", ".secrets*", "credentials.*")


def private_files(project: Path, names: Iterable[str]) -> set[str]:
    """They go by their names. One that git tracks is test data, which every clone has."""
    found = {name for name in names if _is_private(name)}
    # A repository's settings can name a monitor program, which is not to be run.
    command = ["git", "-C", str(project), "-c", "core.fsmonitor=false", "ls-files", "-z"]
    with suppress(OSError):
        if found:
            listed = subprocess.run(command, env=tool_environment(), capture_output=True).stdout
            found -= set(os.fsdecode(listed).split("\0"))
    return found


def _is_private(name: str) -> bool:
    parts = name.split("/")
    is_data = not name.endswith((".py", ".pyi"))
    return any(matches(part, _PRIVATE) for part in parts) or (
        is_data and matches(parts[-1], _PRIVATE_UNLESS_CODE)
    )
