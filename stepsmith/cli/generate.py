"""`stepsmith generate`."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from stepsmith.cli import options
from stepsmith.cli.console import counted, progress_display, say, show, show_json
from stepsmith.settings import load_settings

if TYPE_CHECKING:
    from stepsmith.generation.job import Job
    from stepsmith.generation.results import Generation

_MOST_LISTED = 30


def register(app: typer.Typer) -> None:
    app.command()(generate)


def generate(
    documents: Annotated[list[Path], Argument(metavar="FILE...", help="Procedure documents.")],
    out: Annotated[
        Path, Option("--out", help="A .py file, or a folder for one file a procedure.")
    ] = Path("generated"),
    kb: options.Kb = None,
    model: options.ModelSpec = None,
    recipe: options.RecipeName = None,
    without: options.Without = None,
    k: options.TopK = None,
    threshold: options.Threshold = None,
    like: Annotated[
        str, Option("--like", metavar="TEST", help="Take the shape of FILE, TEST or FILE::TEST.")
    ] = "",
    min_confidence: Annotated[
        float, Option("--min-confidence", min=0, max=1, help="Leave less sure steps unresolved.")
    ] = 0.0,
    stepwise: Annotated[
        bool, Option("--stepwise", help="With batch:, send one round for each step.")
    ] = False,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    embedder: options.Embedder = None,
    encoding: Annotated[str | None, Option("--encoding", help="The documents' encoding.")] = None,
    force: Annotated[bool, Option("--force", help="Replace files, hand edits included.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count the model calls and tokens; write nothing.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Write a test for each procedure.

    Example: stepsmith generate procedures/login.md --out tests/test_login.py
    """
    from dataclasses import replace

    from stepsmith.generation.drafter import Drafter
    from stepsmith.generation.job import Job
    from stepsmith.generation.recipe import choose_recipe
    from stepsmith.kb import KnowledgeBase
    from stepsmith.llm import open_model

    settings = load_settings(
        kb=kb, model=model, recipe=recipe, k=k, threshold=threshold, jobs=jobs, embedder=embedder
    )
    chosen = choose_recipe(settings, without or ())
    chosen = replace(chosen, min_confidence=min_confidence, stepwise=stepwise, seed=seed)
    base = KnowledgeBase.open(settings.kb, embedder=settings.embedder)
    with progress_display() as progress:
        drafter = Drafter(
            base, chosen, open_model(settings, base.cache / "replies"), progress=progress
        )
        job = Job(documents, out, drafter, like=like, force=force, encoding=encoding)
        if dry_run:
            _show_estimate(job, as_json)
            return
        result = job.run()
    if as_json:
        show_json(result.to_json())
    _summarise(result, say if as_json else show)
    if result.needs_a_person:
        raise typer.Exit(1)


def _show_estimate(job: "Job", as_json: bool) -> None:
    from stepsmith.generation.prompts import prompt_tokens

    requests = job.requests()
    tokens = sum(map(prompt_tokens, requests))
    steps = sum(len(plan.steps) for target in job.targets for plan in target.plans)
    paths = [str(target.path) for target in job.targets]
    if as_json:
        show_json({"paths": paths, "steps": steps, "calls": len(requests), "input_tokens": tokens})
    else:
        show(
            f"Would write {counted(len(paths), 'file')} with {counted(steps, 'step')}, in "
            f"{counted(len(requests), 'model call')} of about {tokens:,} input tokens, and repairs."
        )
    for failure in job.failures:
        say(f"warning: {failure}")


def _summarise(result: "Generation", write: Callable[[str], None]) -> None:
    for note in result.notes:
        say(f"note: {note}")
    for test in result.tests[:_MOST_LISTED]:
        counts = Counter(step.status for step in test.steps)
        listed = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        write(f"Wrote {test.path}::{test.name}: {listed}.")
    if len(result.tests) > _MOST_LISTED:
        write(f"And {len(result.tests) - _MOST_LISTED} more.")
    if result.usage.calls or result.usage.cached:
        usage = result.usage
        say(
            f"{counted(usage.calls, 'model call')} ({usage.input_tokens:,} tokens in, "
            f"{usage.output_tokens:,} out), and {usage.cached:,} from the cache."
        )
    if not result.calibrated:
        say("Confidences only order the steps: they are not calibrated for this run.")
    todo = [*result.failures]
    for test in result.tests:
        todo += [f"{test.path}: {note}" for note in test.notes]
        todo += [
            f"{test.path}: step {step.step.label}, {step.status}: "
            f"{' '.join((step.step.action or step.step.expected).split())}\n    "
            + "\n    ".join(step.problems[:3] or ["a model wrote it; read it before you trust it"])
            for step in sorted(test.steps, key=lambda step: step.status != "unresolved")
            if step.problems or step.status == "generated"
        ]
    todo = list(dict.fromkeys(todo))
    write("For a person:" if todo else "Nothing is left for a person but the review.")
    for item in todo[:_MOST_LISTED]:
        write(f"  {item}")
    if len(todo) > _MOST_LISTED:
        write(f"  And {len(todo) - _MOST_LISTED} more; --json lists them all.")
