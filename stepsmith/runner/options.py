"""How tests are run: the interpreter, the limits and the environment."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from stepsmith.credentials import CREDENTIALS, matches
from stepsmith.errors import InputError

# These describe the process that started us, or would keep stale bytecode out of our sight.
_NOT_INHERITED = (
    "STEPSMITH_*",
    "DASK_INTERNAL_*",
    "DASK_*__TLS__*",
    "PYTEST_CURRENT_TEST",
    "PYTEST_XDIST_*",
    "COV_CORE_*",
    "COVERAGE_PROCESS_*",
    "PYTHONPYCACHEPREFIX",
    "PYTHONDONTWRITEBYTECODE",
)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    python: str = ""
    """The project's interpreter or virtual environment. It needs pytest, not Stepsmith."""
    timeout: float = 300.0
    """Seconds for one test, and for collection."""
    memory_mb: int = 4096
    """Resident memory of the whole process tree."""
    pass_env: tuple[str, ...] = ()
    """Names, or patterns such as AWS_*, of credentials that the tests may see."""
    import_roots: tuple[str, ...] = ()
    """Folders of the project that come first on the import path. `src` always does."""
    pytest_args: tuple[str, ...] = ()
    fenced: str = ""
    """Tests in files whose names begin with this may not change a file outside the copy."""
    guards_project: bool = False
    """No test may reach past the copy, by an absolute path, to write in the project itself."""

    def __post_init__(self) -> None:
        if not self.timeout > 0:
            raise InputError(f"the time limit is {self.timeout}; it must be above 0 seconds.")
        if self.memory_mb < 64:
            raise InputError(f"the memory limit is {self.memory_mb} MB; pytest needs 64 or more.")

    def interpreter(self) -> str:
        if not self.python:
            return sys.executable
        named = Path(self.python).expanduser()
        # A folder first: one named env would otherwise be taken for the program.
        for candidate in (named / "bin" / "python", named / "Scripts" / "python.exe", named):
            if found := shutil.which(str(candidate)):
                # Not resolved: a virtual environment is known by the link's own place.
                return str(Path(found).absolute())
        raise InputError(
            f"{self.python} is not a Python interpreter. Name one, such as .venv/bin/python."
        )

    def environment(self) -> dict[str, str]:
        kept = {
            name: value
            for name, value in os.environ.items()
            if matches(name, self.pass_env) or not matches(name, CREDENTIALS + _NOT_INHERITED)
        }
        if not any(name.upper().startswith("AWS") or name == "*" for name in self.pass_env):
            # boto3 would otherwise find the same credentials in ~/.aws or an instance role.
            kept["AWS_SHARED_CREDENTIALS_FILE"] = kept["AWS_CONFIG_FILE"] = os.devnull
            kept["BOTO_CONFIG"], kept["AWS_EC2_METADATA_DISABLED"] = os.devnull, "true"
        if not matches("HF_TOKEN", self.pass_env):
            kept.setdefault("HF_TOKEN_PATH", os.devnull)  # Where `hf auth login` leaves it.
        if self.fenced:
            kept["STEPSMITH_FENCED_TESTS"] = self.fenced
        kept.setdefault("PYTHONHASHSEED", "0")
        kept["PATH"] = os.pathsep.join(
            [str(Path(self.interpreter()).parent), kept.get("PATH", os.defpath)]
        )
        return kept
