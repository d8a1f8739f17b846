"""The command line: each module parses its flags, calls the library and prints."""

import gc
import logging
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from stepsmith.cli.console import MessageHandler, say
from stepsmith.errors import StepsmithError

# In the order of --help. Each has `register(app)`, and imports heavy packages inside its commands.
_COMMAND_MODULES = (
    "kb",
    "steps",
    "generate",
    "check",
    "evaluate",
    "cat",
    "faults",
    "strengthen",
    "mcp",
)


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
        build_app()(arguments, prog_name="stepsmith")
    except StepsmithError as error:
        say(f"error: {error}")
        sys.exit(error.exit_code)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; keep the final flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
