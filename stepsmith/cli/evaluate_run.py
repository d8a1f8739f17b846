"""`stepsmith eval --run` and `ablate --run`: their own flags, and what they print."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from stepsmith.cli.console import counted, progress_display, say, show, show_json, show_table
from stepsmith.errors import InputError
from stepsmith.outputs import Output, check_outputs

if TYPE_CHECKING:
    from stepsmith.eval.running.job import Author, Sample

Run = Annotated[
    bool, Option("--run", help="Write held-out tests again from their English, and run them.")
]
Fold = Annotated[
    int, Option("--fold", min=0, max=4, help="With --run, which fifth of the files is held out.")
]
Match = Annotated[
    str,
    Option("--match", metavar="REGEX", help="With --run, only tests whose path or code has this."),
]
Skip = Annotated[
    str, Option("--skip", metavar="REGEX", help="With --run, no tests whose path or code has this.")
]
Mutants = Annotated[
    int, Option("--mutants", min=0, help="With --run, how many mutants to try for each test.")
]
Repair = Annotated[
    bool, Option("--repair", help="With --run, also give what fails to `generate --run`.")
]
Written = Annotated[
    Path | None,
    Option("--written", metavar="DIR", help="With --run, judge files that someone else wrote."),
]
Root = Annotated[
    Path | None,
    Option("--root", help="With --run, the project's folder.", show_default="found from the tests"),
]

_FOR_RUNNING = (
    *("fold", "match", "skip", "mutants", "repair", "written", "root"),
    *("python", "test_timeout", "memory", "pass_env", "pytest_arg"),
)
_FOR_TEXT = ("split", "context", "retrieval", "max_lines", "against", "scheduler")


def check_flags(command: typer.Context) -> None:
    """Refuse a flag that would have no effect on this kind of measurement."""
    is_run = command.params["run"]
    _refuse(
        command, _FOR_TEXT if is_run else _FOR_RUNNING, "with --run" if is_run else "without --run"
    )
    if command.params.get("written"):
        _refuse(
            command, ("repair", "model", "recipe", "without", "k", "threshold"), "with --written"
        )


def _refuse(command: typer.Context, names: Collection[str], when: str) -> None:
    for flag in command.command.params:
        if flag.name in names and (value := command.params[flag.name]) and value != flag.default:
            raise InputError(f"{flag.opts[0]} has no meaning {when}.")


def sample_of(flags: dict[str, Any]) -> "Sample":
    from stepsmith.eval.running.job import Sample
    from stepsmith.runner import RunOptions

    limits = RunOptions(
        python=flags["python"],
        timeout=float(flags["test_timeout"]),
        memory_mb=flags["memory"],
        pass_env=tuple(flags["pass_env"] or ()),
        pytest_args=tuple(flags["pytest_arg"] or ()),
    )
    plain = {name: flags[name] for name in ("fold", "limit", "seed", "match", "skip", "mutants")}
    return Sample(limits=limits, root=Path(flags["root"]) if flags["root"] else None, **plain)


def evaluate(
    author: "Author",
    sample: "Sample",
    out: Path | None,
    *,
    force: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    from stepsmith.eval.running import report
    from stepsmith.eval.running.job import open_experiment

    if out and author.written and author.written.resolve().parent == out.resolve():
        raise InputError(f"--out {out} would replace files in {author.written}. Name another.")
    check_outputs(Output(out, "--out", report.MEASUREMENT), force=force)
    with (
        progress_display() as progress,
        open_experiment(author.settings, sample, progress) as experiment,
    ):
        experiment.check(author)
        folder = out or report.default_folder(experiment, report.settings_of(experiment, author))
        masker = experiment.suite.kb.masker
        report.save_procedures(folder, experiment.tasks, masker)
        places = {"folder": str(folder), "copy": str(experiment.suite.copy)}
        if dry_run:
            result = {"n": len(experiment.tasks), **experiment.estimate(author)}
        else:
            measurement = experiment.measure(author)
            result = report.summary(experiment, measurement)
            report.save(folder, measurement, result, masker)
    if as_json:
        show_json(result | places)
    else:
        show(_cost(result) if dry_run else "\n".join(report.lines_of(result)))
    if dry_run:
        say(f"The procedures are in {folder}, and the project without them in {places['copy']}.")
    else:
        say(f"Saved the procedures, the tests and the results in {folder}.")


def ablate(
    base: "Author",
    sample: "Sample",
    out: Path | None,
    preset: str | None,
    vary: Sequence[str],
    *,
    force: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    from stepsmith.eval.grid import preset_named, read_axes
    from stepsmith.eval.running import grid, report
    from stepsmith.eval.running.job import open_experiment

    axes = dict(preset_named(preset).axes) if preset else {}
    if "model" in axes:
        axes["model"] = tuple(dict.fromkeys((*axes["model"], base.settings.model)))
    cells = grid.cells_of(base, axes | read_axes(vary))
    check_outputs(Output(out, "--out", grid.GRID), force=force)
    with (
        progress_display() as progress,
        open_experiment(base.settings, sample, progress) as experiment,
    ):
        for _, author in cells:
            experiment.check(author)
        if dry_run:
            costs = [experiment.estimate(author) for _, author in cells]
            cost = {name: sum(each[name] for each in costs) for name in costs[0]}
            cost |= {"cells": len(cells), "n": len(experiment.tasks) * len(cells)}
            show_json(cost) if as_json else show(_cost(cost))
            return
        varied = [each for each, _ in cells]
        folder = out or report.default_folder(
            experiment, report.settings_of(experiment, base), varied
        )
        result = grid.run_grid(experiment, cells, folder)
    if as_json:
        show_json(result | {"folder": str(folder)})
    else:
        show_table(*grid.table(result))
        show("In brackets: 95% intervals. Differences are paired, from the first line.")
    say(f"Saved the results in {folder}.")


def _cost(cost: dict[str, Any]) -> str:
    return (
        f"Would write and run {counted(cost['n'], 'test')}, with "
        f"{counted(cost['calls'], 'model call')} of about {cost['input_tokens']:,} input tokens, "
        "and any look-ups and repairs."
    )
