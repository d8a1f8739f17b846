"""One run of `strengthen`, from paths to written files."""

import ast
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from stepsmith.errors import InputError, import_extra
from stepsmith.faults.project import Layout, locate, read_sources
from stepsmith.files import digest, ignored_folder, write_atomic
from stepsmith.kb import store
from stepsmith.llm import Model, Usage, open_model
from stepsmith.records import Progress, no_progress
from stepsmith.runner import RunOptions, copy_project, project_files
from stepsmith.settings import Settings
from stepsmith.strengthen import routing
from stepsmith.strengthen.confirmation import confirm
from stepsmith.strengthen.history import RouteRow, Row, TestRow, add_to_history, read_history
from stepsmith.strengthen.lab import Lab
from stepsmith.strengthen.ledger import Ledger
from stepsmith.strengthen.loop import Loop, Plan
from stepsmith.strengthen.prediction import Predictor
from stepsmith.strengthen.prompts import Prompter
from stepsmith.strengthen.site import Site
from stepsmith.strengthen.subject import Subject
from stepsmith.strengthen.suite import Imported, Suite, covered_by, import_module
from stepsmith.strengthen.writing import free_file_name

log = logging.getLogger(__name__)

_SUITE_TEST_SECONDS = 300
_STYLE_EXAMPLES = 3


@dataclass(frozen=True, kw_only=True)
class Order:
    source: Path
    tests: Path
    root: Path | None = None
    options: RunOptions = field(default_factory=lambda: RunOptions(timeout=10))
    routing: str = "learned"
    pin: bool = False
    rounds: int = 3
    target: float | None = None
    sample: int = 50
    seed: int = 0
    history: Path | None = None
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class Result:
    root: Path
    ledgers: Sequence[Ledger]
    skipped: dict[str, str]
    """Why each module that was left out was left out."""
    plan: Plan
    model: str
    usage: Usage
    written: bool


@dataclass(frozen=True)
class Project:
    """A copy, with what its tests do before anything is added."""

    site: Site
    suite: Suite
    ledgers: list[Ledger]
    skipped: dict[str, str]


def strengthen(order: Order, settings: Settings, progress: Progress = no_progress) -> Result:
    for tool in ("pylint", "mypy"):
        if not find_spec(tool):
            import_extra(tool, "strengthen")
    if order.routing not in routing.MODES:
        raise InputError(f"--routing is {order.routing!r}; use {', '.join(routing.MODES)}.")
    if (model := open_model(settings, settings.kb / store.CACHE / "replies")) is None:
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
        for ledger in project.ledgers:
            log.info("Strengthening %s", ledger.subject.file)
            lab = Lab(project.site, ledger.subject, ledger.on_import, progress)
            prompter = prompter_for(ledger.subject, model, settings, order.seed)
            Loop(ledger, lab, model, prompter, plan, progress).run()
        confirm(project.site, project.suite, project.ledgers, progress)
        root = project.site.master.origin
    if not order.dry_run:
        _write(root, project.ledgers)
    rows = [row for ledger in project.ledgers for row in history_rows(ledger, model.spec)]
    if rows and not order.history:
        ignored_folder(history_path.parent)
    add_to_history(history_path, rows)
    return Result(
        root=root,
        ledgers=project.ledgers,
        skipped=project.skipped,
        plan=plan,
        model=model.spec,
        usage=model.usage,
        written=not order.dry_run,
    )


@contextmanager
def open_project(order: Order, progress: Progress = no_progress) -> Iterator[Project]:
    root, layout = _locate(order)
    tests = PurePosixPath(layout.tests[0])
    is_file = (root / tests).is_file() or (tests.suffix == ".py" and not (root / tests).exists())
    with copy_project(root) as master:
        options = layout.importing_from(master.root, order.options)
        site = Site(master=master, folder=str(tests.parent if is_file else tests), options=options)
        subjects, skipped = _subjects(site, layout, order.sample, progress)
        # Collection has a test's limit, and a slow import must not look like a hang.
        limit = max(options.timeout, *(math.ceil(3 * found.seconds) for found in subjects.values()))
        site = replace(site, options=replace(options, timeout=limit))
        layout = replace(layout, source=tuple(subject.file for subject in subjects))
        if is_file:  # What an earlier run put beside it need not be written again.
            earlier = (master.root / site.folder).glob("test_*_strengthened*.py")
            paths = [*layout.tests, *sorted(site.path(path.name) for path in earlier)]
            layout = replace(layout, tests=tuple(dict.fromkeys(paths)))
        suite = Suite(site, layout, max(options.timeout, _SUITE_TEST_SECONDS), progress)
        taken, ledgers = project_files(master.root), []
        for subject, imported in subjects.items():
            taken.append(site.path(free_file_name(subject.name, taken)))
            is_named = is_file and len(subjects) == 1 and not (root / tests).exists()
            ledgers.append(
                Ledger(
                    subject=subject,
                    covered_before=covered_by(suite.run, subject),
                    killed_before=suite.kills(subject),
                    on_import=subject.goals.reached(imported.arcs),
                    path=str(tests) if is_named else taken[-1],
                )
            )
        yield Project(site, suite, ledgers, skipped)


def _locate(order: Order) -> tuple[Path, Layout]:
    """The tests need not exist yet."""
    tests = order.tests.resolve()
    nearest = next(path for path in (tests, *tests.parents) if path.exists())
    if nearest != tests and not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so --tests cannot name a place in it.")
    root, layout = locate([order.source], [nearest], order.root)
    return root, replace(layout, tests=(tests.relative_to(root).as_posix(),))


def _subjects(
    site: Site, layout: Layout, sample: int, progress: Progress
) -> tuple[dict[Subject, Imported], dict[str, str]]:
    """Each module that has functions and imports, with what importing it runs."""
    root = site.master.root
    sources, unreadable = read_sources(root, layout.source_files(root))
    skipped = {file: f"{file} does not parse: {why}." for file, why in unreadable.items()}
    subjects = {}
    for done, (file, source) in enumerate(sources.items()):
        if any(statement.function for statement in source.statements):
            progress("Importing modules", done, len(sources))
            try:
                imported = import_module(site, file)
            except InputError as error:
                skipped[file] = str(error)
            else:
                subjects[Subject(root, source, imported.name, sample)] = imported
    if not subjects:
        empty = f"{layout.source[0]} has no Python function to test. Check the path."
        raise InputError(next(iter(skipped.values()), empty))
    return subjects, skipped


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


def _write(root: Path, ledgers: Sequence[Ledger]) -> None:
    for ledger in ledgers:
        if ledger.text and (root / ledger.path).exists():
            raise InputError(
                f"{ledger.path} appeared during the run, and is left as it is. "
                "Run the same command again: the model's replies are stored."
            )
    for ledger in ledgers:
        if ledger.text:
            write_atomic(root / ledger.path, ledger.text)


def history_rows(ledger: Ledger, model: str) -> Iterator[Row]:
    subject = ledger.subject
    version = digest(model, subject.name, subject.source.text)
    for attempt in ledger.attempts:
        if attempt.forecast and attempt.goals is not None:
            coverage, score = ledger.scores(attempt)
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
    for decision in ledger.decisions:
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
