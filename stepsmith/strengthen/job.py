"""One run of `strengthen`, from paths to written files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from stepsmith.errors import InputError, import_extra
from stepsmith.files import digest, ignored_folder, write_atomic
from stepsmith.generation.scheduler import run_all
from stepsmith.kb import store
from stepsmith.kb.secrets import masker_for, named_by
from stepsmith.llm import Model, Usage, open_model
from stepsmith.masking import Masker
from stepsmith.records import Progress, no_progress
from stepsmith.settings import Settings
from stepsmith.strengthen import routing
from stepsmith.strengthen.brief import Briefer, Readable
from stepsmith.strengthen.confirmation import confirm
from stepsmith.strengthen.evaluator import Evaluator
from stepsmith.strengthen.history import RouteRow, Row, TestRow, add_to_history, read_history
from stepsmith.strengthen.logbook import Logbook
from stepsmith.strengthen.loop import Loop, Plan
from stepsmith.strengthen.prediction import Predictor
from stepsmith.strengthen.project import Order, Project, open_project
from stepsmith.strengthen.prompts import Prompter
from stepsmith.strengthen.small_prompts import SmallPrompter


@dataclass(frozen=True, kw_only=True)
class Result:
    root: Path
    logbooks: Sequence[Logbook]
    skipped: dict[str, str]
    """Why each module that was left out was left out."""
    plan: Plan
    model: str
    usage: Usage
    written: bool


def strengthen(order: Order, settings: Settings, progress: Progress = no_progress) -> Result:
    for tool in ("pylint", "mypy"):
        if not find_spec(tool):
            import_extra(tool, "strengthen")
    if order.routing not in routing.MODES:
        raise InputError(f"--routing is {order.routing!r}; use {', '.join(routing.MODES)}.")
    masker = masker_of(order, settings)
    if (model := open_model(settings, settings.kb / store.CACHE / "replies", masker)) is None:
        raise InputError("strengthen needs a model to write tests. Name one with --model.")
    history_path = order.history or settings.kb / "history" / "strengthen.jsonl"
    history = read_history(history_path, model.spec)
    with open_project(order, settings.kb / store.CACHE / "strengthen", progress) as project:
        plan = Plan(
            thresholds=routing.thresholds(order.routing, history.routes),
            predictor=Predictor(history.tests),
            pin=order.pin,
            rounds=order.rounds,
            repairs=settings.repairs,
            target=order.target,
        )
        run_loops(project, order, plan, model, settings, progress)
        confirm(project.site, project.suite, project.logbooks, progress)
        root = project.site.master.origin
    project.memory.forget()
    if not order.dry_run:
        _write(root, project.logbooks)
    rows = [row for logbook in project.logbooks for row in history_rows(logbook, model.spec)]
    if rows and not order.history:
        ignored_folder(history_path.parent)
    add_to_history(history_path, rows)
    return Result(
        root=root,
        logbooks=project.logbooks,
        skipped=project.skipped,
        plan=plan,
        model=model.spec,
        usage=model.usage,
        written=not order.dry_run,
    )


def masker_of(order: Order, settings: Settings) -> Masker:
    """It knows the project's secrets, and those of the pairs that are shown for their style."""
    readable = Readable.around(order.source, order.tests)
    paths = [*readable.program, *readable.test_paths]
    if (settings.kb / store.MANIFEST).exists():
        paths += named_by(store.read_manifest(settings.kb.resolve()))
    return masker_for(paths)


def run_loops(
    project: Project,
    order: Order,
    plan: Plan,
    model: Model,
    settings: Settings,
    progress: Progress = no_progress,
) -> None:
    """Fills the logbooks. Each round holds the requests of all the modules."""
    from stepsmith.kb import KnowledgeBase

    has_kb = (settings.kb / store.MANIFEST).exists()
    pairs = KnowledgeBase.open(settings.kb, embedder=settings.embedder).pairs if has_kb else ()
    prompter = SmallPrompter if model.is_small else Prompter
    briefer = Briefer(
        project.site.master.origin,
        Readable.around(order.source, order.tests),
        pairs,
        round(min(settings.prompt_tokens, prompter.brief_tokens)),
    )
    loops = [
        Loop(
            logbook,
            Evaluator(project.site, logbook.subject, logbook.on_import, project.memory, progress),
            prompter(logbook, briefer, settings, order.seed),
            plan,
        )
        for logbook in project.logbooks
    ]
    run_all(model, [loop.run() for loop in loops], progress, threads=False)


def _write(root: Path, logbooks: Sequence[Logbook]) -> None:
    for logbook in logbooks:
        if logbook.text and (root / logbook.path).exists():
            raise InputError(
                f"{logbook.path} appeared during the run, and is left as it is. "
                "Run the same command again: the model's replies are stored."
            )
    for logbook in logbooks:
        if logbook.text:
            write_atomic(root / logbook.path, logbook.text)


def history_rows(logbook: Logbook, model: str) -> Iterator[Row]:
    subject = logbook.subject
    version = digest(model, subject.name, subject.source.text)
    for attempt in logbook.attempts:
        # A broken test stops early, so it says nothing of the path that was predicted for it.
        is_measured = attempt.goals is not None and attempt.verdict != "broken"
        if (forecast := attempt.forecast) and is_measured:
            coverage, score = logbook.scores(attempt)
            yield TestRow(
                key=digest(version, attempt.piece.name, attempt.test.key)[:16],
                model=model,
                module=subject.name,
                complexity=attempt.piece.complexity,
                uncertainty=attempt.doubt.value,
                coverage=coverage,
                features={"paths": round(forecast.coverage, 4), "reach": round(forecast.reach, 4)},
                mutation_score=score,
            )
    for decision in logbook.decisions:
        if decision.enhanced:
            situation = decision.piece.name, decision.round, decision.uncertainty, decision.coverage
            yield RouteRow(
                key=digest(version, situation)[:16],
                model=model,
                module=subject.name,
                complexity=decision.piece.complexity,
                uncertainty=decision.uncertainty,
                coverage=decision.coverage,
                calls=decision.calls,
                gain=decision.gain,
            )
