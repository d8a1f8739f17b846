"""The commands and flags of the real command line."""

from typer.main import get_command

from stepsmith.cli import build_app


def commands(group=None, above=""):
    """Each command that does something, by its full name."""
    for name, command in (group or get_command(build_app())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{above}{name} ")
        else:
            yield above + name, command


def flags_of(command):
    """Every spelling of every flag."""
    options = (each for each in command.params if each.param_type_name == "option")
    return {spelling for each in options for spelling in (*each.opts, *each.secondary_opts)}
