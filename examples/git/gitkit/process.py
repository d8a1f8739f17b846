"""Running git, cut off from the configuration of whoever runs the tests."""

import os
import subprocess
from pathlib import Path

TIMEOUT_SECONDS = 60

_SETTINGS = """\
[user]
    name = QA Team
    email = qa@example.org
[pull]
    rebase = false
"""


class GitError(Exception):
    """Git refused a command. The message holds what it printed."""


class Git:
    """The program under test: `git`, or whatever the variable GITKIT_GIT names."""

    def __init__(self, home: Path) -> None:
        settings = home / ".gitconfig"
        settings.write_text(_SETTINGS, encoding="utf-8")
        self._program = os.environ.get("GITKIT_GIT", "git")
        self._environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            "HOME": str(home),
            "XDG_CONFIG_HOME": str(home),
            "GIT_CONFIG_GLOBAL": str(settings),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CEILING_DIRECTORIES": str(home),
            "GIT_EDITOR": "true",
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
        }

    def __call__(self, folder: Path, *arguments: str) -> str:
        """Run a command in a folder and return its output; raise GitError if it fails."""
        done = subprocess.run(
            [self._program, *arguments],
            cwd=folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        if done.returncode:
            raise GitError(f"git {arguments[0]} failed:\n{done.stderr}{done.stdout}")
        return done.stdout
