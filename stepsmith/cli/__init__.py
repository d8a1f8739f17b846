"""The command line: each module parses its flags, calls the library and prints."""

import atexit
import gc
import logging
import sys
from importlib import import_module
from typing import Annotated

import typer

from stepsmith.cli.console import MessageHandler, restart_in_utf8_mode, say, showing
from stepsmith.cli.signals import interruptible
from stepsmith.errors import StepsmithError, UnfinishedError, is_disk_full, write_error

# In the order of --help. Each has `register(app)`, and imports heavy packages inside its commands.
_COMMAND_MODULES = (
    "kb",
    "steps",
    "settle",
    "generate",
    "accept",
    "brief",
    "check",
    "prove",
    "evaluate",
    "cat",
    "faults",
    "strengthen",
    "models",
    "mcp",
)
_TYPERS_CODE_FOR_CTRL_C = 130


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"stepsmith {version('stepsmith')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Turn test steps written in English into tests in your own framework."""


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in _COMMAND_MODULES:
        import_module(f"{__name__}.{name}").register(app)
    return app


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        restart_in_utf8_mode()
        atexit.register(gc.freeze)  # Or the last collection delays the exit by up to a second.
    # Syntax trees are millions of long-lived objects; frequent collection rescans them all.
    gc.set_threshold(100_000, 20, 100)
    logger = logging.getLogger("stepsmith")
    logger.handlers = [MessageHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        _run(arguments)
    except StepsmithError as error:
        say(f"error: {error}")
        sys.exit(error.exit_code)


def _run(arguments: list[str] | None) -> None:
    try:
        with interruptible():
            build_app()(arguments, prog_name="stepsmith")
    except (KeyboardInterrupt, SystemExit) as stop:
        if isinstance(stop, SystemExit) and stop.code != _TYPERS_CODE_FOR_CTRL_C:
            raise
        raise UnfinishedError("interrupted. Run the same command again to resume.") from None
    except OSError as error:
        # Libraries write too: temporary files, downloads, the help text.
        if not is_disk_full(error):
            raise
        raise write_error(error.filename or "a file", error) from None
    finally:
        with showing():
            sys.stdout.flush()
