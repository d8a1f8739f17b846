"""Runs pytest as the first request says: once, or in a fork for each further request."""

from __future__ import annotations

import importlib.util
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from .channel import Channel
from .forks import serve
from .measure import Measurement
from .redirect import redirect_imports

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def main() -> None:
    channel = Channel()
    setup = channel.receive()
    if setup is None:
        return
    _keep_the_tree_together()
    _leave_the_terminal()
    root = Path(setup["root"])
    redirect_imports(Path(setup["origin"]), root)
    measurement = None
    try:
        if setup.get("cover"):
            measurement = Measurement(root, setup["cover"], setup["spare_coverage"])
        import pytest
    except ImportError as error:
        needed = "coverage" if setup.get("cover") and not measurement else "pytest"
        cure = f"Install {needed} there, or name the project's interpreter with --python."
        channel.send("unusable", message=f"{sys.executable} cannot run {needed} ({error}). {cure}")
        return
    from .fence import fences
    from .probe import Probe

    observer = _load_observer(Path(setup["observer"])) if setup.get("observer") else None
    if setup["mode"] == "imported":
        if any(_is_under(module, root) for module in list(sys.modules.values())):
            return  # pytest itself uses the project, so a fork would not import it afresh.
        _import_pytest_plugins()
        setup.update(serve(channel, after_fork=_die_with_parent))
    probe = Probe(channel, setup, measurement, observer, _die_with_parent)
    arguments = [
        *("--rootdir", str(root), "--basetemp", setup["basetemp"]),
        *("--continue-on-collection-errors", "--maxfail=0", "--color=no"),
        *setup["arguments"],
    ]
    sys.argv = ["pytest", *arguments]
    code = int(pytest.main(arguments, plugins=[probe, *fences(setup, channel)]))
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    channel.send("done", code=code, **(measurement.finish() if measurement else {}))
    if setup["mode"] == "once" and os.getpid() == channel.owner:
        channel.receive()  # Stay, so that whatever the tests left running can be found and ended.
    os._exit(0)


def _load_observer(folder: Path) -> Any:
    spec = importlib.util.spec_from_file_location("_stepsmith_observer", folder / "__init__.py")
    assert spec and spec.loader
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package.install()


def _is_under(module: Any, root: Path) -> bool:
    return str(getattr(module, "__file__", "")).startswith(str(root) + os.sep)


def _import_pytest_plugins() -> None:
    """Its own alone: another's may import the project."""
    from _pytest.config import default_plugins

    for name in default_plugins:
        with suppress(ImportError):
            __import__(f"_pytest.{name}")


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _die_with_parent() -> None:
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _keep_the_tree_together() -> None:
    """Adopt the daemons that tests start, and do not outlive Stepsmith."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    _die_with_parent()


def _leave_the_terminal() -> None:
    """A test that asks for a password should fail, not wait. Elsewhere a new session does this."""
    if sys.platform == "linux":
        import fcntl
        import termios

        with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
            fcntl.ioctl(terminal, termios.TIOCNOTTY)
