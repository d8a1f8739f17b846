"""Results go to standard output; progress and messages go to standard error."""

import codecs
import errno
import json
import locale
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO

from stepsmith.credentials import redacted
from stepsmith.errors import write_error
from stepsmith.records import Progress

_SECONDS_BETWEEN_LOG_LINES = 5


def restart_in_utf8_mode() -> None:
    """Make file names mean the same in every locale, since they are stored and shared.

    Python fixes their encoding as it starts. On Windows and macOS it is always UTF-8.
    """
    if sys.getfilesystemencoding() == "utf-8" or os.environ.get("PYTHONUTF8") == "1":
        return
    environment = {**os.environ, "PYTHONUTF8": "1"}
    if codecs.lookup(terminal := locale.getencoding()).name != "ascii":
        environment.setdefault("PYTHONIOENCODING", terminal)
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def typed(argument: str) -> str:
    """An argument that is text and no path, from a terminal that may not use UTF-8."""
    try:
        argument.encode()
    except UnicodeEncodeError:
        return os.fsencode(argument).decode(locale.getencoding(), "replace")
    return argument


def say(message: str) -> None:
    """A message for the person, on standard error."""
    try:
        sys.stderr.write(f"{redacted(message)}\n")
    except OSError:
        _silence(sys.stderr)


def show(text: str = "") -> None:
    """A result, on standard output."""
    with showing():
        sys.stdout.write(f"{text}\n")


@contextmanager
def showing() -> Iterator[None]:
    """Around a write to standard output."""
    try:
        yield
    except OSError as error:
        _silence(sys.stdout)
        # The reader, such as `head`, may just have had enough. Windows calls that EINVAL.
        if error.errno not in (errno.EPIPE, errno.EINVAL):
            raise write_error("the output", error) from None


def _silence(stream: TextIO) -> None:
    """Or Python's last flush fails too, with a traceback and an exit code of its own."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show_json(value: object) -> None:
    show(json.dumps(value, indent=2))


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*columns, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    with console.capture() as drawn:
        console.print(table)
    show(drawn.get().removesuffix("\n"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class MessageHandler(logging.Handler):
    """Shows what the library logs."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage())


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A bar on a terminal, and a line now and then in a log."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log_line(what: str, done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last >= _SECONDS_BETWEEN_LOG_LINES:
                last = time.monotonic()
                say(f"{what}: {done}/{total}")

        yield log_line
        return

    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=None, visible=False)
        yield lambda what, done, total: bar.update(
            task, description=what, completed=done, total=total, visible=True
        )
