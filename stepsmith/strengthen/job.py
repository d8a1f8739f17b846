"""One run of `strengthen`, from paths to written files."""

import ast
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from stepsmith.errors import InputError, import_extra
from stepsmith.files import digest, ignored_folder, write_atomic
from stepsmith.kb import store
from stepsmith.kb.secrets import masker_for, named_by
from stepsmith.llm import Model, Usage, open_model
from stepsmith.masking import Masker
from stepsmith.records import Progress, no_progress
from stepsmith.settings import Settings
from stepsmith.strengthen import routing
from stepsmith.strengthen.confirmation import confirm
from stepsmith.strengthen.evaluator import Evaluator
from stepsmith.strengthen.history import RouteRow, Row, TestRow, add_to_history, read_history
from stepsmith.strengthen.logbook import Logbook
from stepsmith.strengthen.loop import Loop, Plan
from stepsmith.strengthen.prediction import Predictor
from stepsmith.strengthen.project import Order, open_project
from stepsmith.strengthen.prompts import Prompter
from stepsmith.strengthen.subject import Subject

log = logging.getLogger(__name__)

_STYLE_EXAMPLES = 3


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
    with open_project(order, progress) as project:
        plan = Plan(
            thresholds=routing.thresholds(order.routing, history.routes),
            predictor=Predictor(history.tests),
            pin=order.pin,
            rounds=order.rounds,
            repairs=settings.repairs,
            target=order.target,
        )
        for logbook in project.logbooks:
            log.info("Strengthening %s", logbook.subject.file)
            evaluator = Evaluator(project.site, logbook.subject, logbook.on_import, progress)
            prompter = prompter_for(logbook.subject, model, settings, order.seed)
            Loop(logbook, evaluator, model, prompter, plan, progress).run()
        confirm(project.site, project.suite, project.logbooks, progress)
        root = project.site.master.origin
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
    paths = [order.source.absolute(), order.tests.absolute()]
    if (settings.kb / store.MANIFEST).exists():
        paths += named_by(store.read_manifest(settings.kb.resolve()))
    return masker_for(paths)


def prompter_for(subject: Subject, model: Model, settings: Settings, seed: int) -> Prompter:
    return Prompter(
        subject=subject,
        continues=model.continues,
        temperature=settings.temperature,
        prompt_tokens=settings.prompt_tokens,
        seed=seed,
        style=_style(subject, settings),
    )


def _style(subject: Subject, settings: Settings) -> dict[str, list[str]]:
    """The knowledge base's pairs that are nearest to what each function says it does."""
    if not (settings.kb / store.MANIFEST).exists():
        return {}
    from stepsmith.kb import KnowledgeBase

    kb = KnowledgeBase.open(settings.kb, embedder=settings.embedder)
    texts = []
    for piece in subject.slices:
        summary = (ast.get_docstring(piece.entry.node) or "").partition("\n")[0]
        texts.append(f"{piece.entry.name.replace('_', ' ').replace('.', ' ')} {summary}")
    return {
        piece.name: [
            f"# {' '.join(match.pair.step.split())}\n{match.pair.code}"
            for match in matches
            if match.pair.origin != "framework"
        ]
        for piece, matches in zip(
            subject.slices, kb.search_many(texts, k=_STYLE_EXAMPLES), strict=True
        )
    }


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
        if attempt.forecast and attempt.goals is not None:
            coverage, score = logbook.scores(attempt)
            yield TestRow(
                key=digest(version, attempt.piece.name, attempt.test.key)[:16],
                model=model,
                module=subject.name,
                complexity=attempt.piece.complexity,
                uncertainty=attempt.doubt.value,
                coverage=coverage,
                features={name: round(float(value), 4) for name, value in attempt.features.items()},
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
