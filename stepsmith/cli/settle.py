"""`stepsmith settle`: say once what a column, a heading or a text is."""

from typing import Annotated

import typer

from stepsmith.cli.console import show, typed
from stepsmith.files import relative_path


def register(app: typer.Typer) -> None:
    app.command()(settle)


def settle(
    texts: Annotated[
        list[str],
        typer.Argument(
            metavar="TEXT...",
            help="A column, heading, key, text or precondition, as a message names it.",
        ),
    ],
    role: Annotated[
        str,
        typer.Option(
            "--as",
            metavar="ROLE",
            help="ignore, step, expected, precondition, setup, cleanup, data, description, "
            "requirements, id or title; or waived, for a precondition that no code can establish.",
        ),
    ],
) -> None:
    """Say how to read a column, heading, key or text in every document, or waive a precondition.

    Example: stepsmith settle "Desired state" --as expected
    """
    from stepsmith.procedures import settled

    for text in map(typed, texts):
        path = settled.settle(text, role)
        show(f'Settled "{settled.key_of(text)}" as {role} in {relative_path(path)}.')
    show("Commit that file, and run `stepsmith generate` again.")
