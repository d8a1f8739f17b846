"""The errors a user can act on. Each message names the cause and the cure."""

import errno
import importlib
from types import ModuleType


class StepsmithError(Exception):
    """Base of every expected failure; anything else is a bug and keeps its traceback."""

    exit_code = 2


class InputError(StepsmithError):
    """Bad usage or input. Nothing was changed."""


class UnfinishedError(StepsmithError):
    """The work stopped partway, and the same command resumes it."""

    exit_code = 3


def is_disk_full(error: OSError) -> bool:
    """A quota or a limit on the size of files counts too."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_error(place: object, error: OSError) -> StepsmithError:
    """What to raise when a write fails."""
    message = f"cannot write {place}: {error.strerror}."
    if is_disk_full(error):
        return UnfinishedError(f"{message} Make room, and run the same command again.")
    return InputError(message)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs {error.name}, which is not installed. "
            f'In the Stepsmith checkout, run: pip install ".[{extra}]"'
        ) from error
