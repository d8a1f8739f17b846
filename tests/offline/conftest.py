import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import Outcome

EXAMPLE = Path(__file__).parents[2] / "examples" / "git"

# Every attempt to use the network is written down, and fails as it would on a closed one.
CUT_OFF = """
import sys

def cut_off(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        with open("network.log", "a") as log:
            print(event, arguments, file=log)
        raise OSError(101, "Network is unreachable")

sys.addaudithook(cut_off)
from stepsmith.cli import main
main()
"""


@pytest.fixture
def project(isolated):
    left_out = shutil.ignore_patterns(".*", "generated", "benchmark", "__pycache__")
    shutil.copytree(EXAMPLE, Path(), ignore=left_out, dirs_exist_ok=True)


@pytest.fixture(scope="session")
def no_interfaces():
    """Where the system allows it, native code is cut off too."""
    prefix = ["unshare", "--map-root-user", "--net"]
    works = shutil.which("unshare") and not subprocess.call([*prefix, "true"])
    return prefix if works else []


@pytest.fixture
def closed(tmp_path, no_interfaces):
    """Runs the command line on a machine with no network and nothing downloaded."""

    def run(*arguments, **variables):
        inherited = {name: value for name, value in os.environ.items() if "HF_" not in name}
        done = subprocess.run(
            [*no_interfaces, sys.executable, "-c", CUT_OFF, *map(str, arguments)],
            env={**inherited, "HF_HOME": str(tmp_path / "empty hub cache"), **variables},
            capture_output=True,
            encoding="utf-8",
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run
