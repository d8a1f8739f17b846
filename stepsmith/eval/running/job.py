"""One measurement by running: choose the tasks, have them written, and judge the files."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.eval.running.judge import Judge, Result
from stepsmith.eval.running.recall import Fault, Recall
from stepsmith.eval.running.suite import Suite
from stepsmith.eval.running.tasks import FEWEST_STEPS, MOST_STEPS, Task, tasks_of
from stepsmith.eval.running.writing import Meter, Writer, Written, read_written
from stepsmith.generation.options import choose_options
from stepsmith.kb import KnowledgeBase
from stepsmith.llm import Model, Reply, Request
from stepsmith.llm.cache import CachedModel
from stepsmith.llm.spec import open_provider
from stepsmith.records import Progress
from stepsmith.runner import RunOptions
from stepsmith.settings import Settings

# The settings that decide what is written. They are recorded, and can be varied.
SETTINGS = (
    "recipe",
    "model",
    "k",
    "threshold",
    "temperature",
    "prompt_tokens",
    "repairs",
    "look_ups",
)


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Which tests are written again, and how they are judged. All the cells of a grid share it."""

    limits: RunOptions
    root: Path | None = None
    fold: int = 0
    limit: int | None = None
    seed: int = 0
    match: str = ""
    skip: str = ""
    mutants: int = 10


@dataclass(frozen=True, kw_only=True)
class Author:
    """Who writes the tests: `generate` with these settings, unless they are `written` already."""

    settings: Settings
    without: tuple[str, ...] = ()
    seed: int = 0
    repair: bool = False
    """Whether what fails is generated again with `--run`."""
    written: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One task's file, and how it did."""

    task: Task
    written: Written
    result: Result
    faults: Sequence[Fault] = ()
    caught: Sequence[str] = ()
    repaired: "Attempt | None" = None


@dataclass(frozen=True, kw_only=True)
class Measurement:
    author: Author
    attempts: Sequence[Attempt]
    usage: dict[str, int] | None = None
    usage_with_repair: dict[str, int] | None = None
    exchanges: dict[Request, Reply] = field(default_factory=dict)


class Experiment:
    """Made by `open_experiment`."""

    def __init__(self, judge: Judge, sample: Sample, progress: Progress) -> None:
        self.suite, self.sample = judge.suite, sample
        self.left_out: list[tuple[Task, Result]] = []
        """The team's own tests that did not pass. It is filled as `tasks` is."""
        self._judge, self._progress = judge, progress
        self._recall = None
        if sample.mutants and self.suite.program:
            self._recall = Recall(judge, mutants=sample.mutants, seed=sample.seed)
        self._models: dict[str, Model | None] = {}

    @cached_property
    def tasks(self) -> list[Task]:
        sample = self.sample
        candidates = tasks_of(self.suite, seed=sample.seed, match=sample.match, skip=sample.skip)
        if not candidates:
            raise InputError(
                f"the {len(self.suite.held_out)} test file(s) held out in fold {sample.fold} have "
                f"no test of {FEWEST_STEPS} to {MOST_STEPS} steps"
                f"{' that --match and --skip allow' if sample.match or sample.skip else ''}. "
                "Try another --fold, or add more tests."
            )
        wanted = min(sample.limit or len(candidates), len(candidates))
        tasks: list[Task] = []
        for task in candidates:
            if len(tasks) == wanted:
                break
            self._progress("Running the team's tests", len(tasks), wanted)
            if (result := self._judge.team(task)).passed:
                tasks.append(task)
            else:
                self.left_out.append((task, result))
        if not tasks:
            for task, _ in self.left_out:
                self._judge.forget_team(task)
            task, result = self.left_out[0]
            raise InputError(
                f"none of the team's {len(self.left_out)} held-out test(s) passes here. Check "
                f"--python and --root. {task.place}: {result.reason}"
            )
        return tasks

    def check(self, author: Author) -> None:
        """Raise now what `generate` would raise after the team's tests have run."""
        if not author.written:
            choose_options(author.settings, author.without)
            self._model(author)

    def estimate(self, author: Author) -> dict[str, int]:
        return self._writer(author, self._meter(author)).estimate(self.tasks)

    def is_batch(self, author: Author) -> bool:
        return (model := self._model(author)) is not None and model.delivery == "deferred"

    def measure(self, author: Author) -> Measurement:
        if author.written:
            attempts = self._judged(self.tasks, read_written(author.written, self.tasks))
            return Measurement(author=author, attempts=self._with_faults(attempts))
        meter = self._meter(author)
        writer = self._writer(author, meter)
        attempts = self._judged(self.tasks, writer.write(self.tasks))
        usage = _totals(meter)
        if author.repair:
            attempts = self._with_repairs(attempts, writer)
        return Measurement(
            author=author,
            attempts=self._with_faults(attempts),
            usage=usage,
            usage_with_repair=_totals(meter) if author.repair else None,
            exchanges=meter.exchanges if meter else {},
        )

    def _judged(self, tasks: Sequence[Task], files: dict[str, Written]) -> list[Attempt]:
        attempts = []
        for done, task in enumerate(tasks):
            self._progress("Running the new tests", done, len(tasks))
            written = files[task.id]
            result = _without_running(written) or self._judge.new(task, written.source)
            attempts.append(Attempt(task=task, written=written, result=result))
        return attempts

    def _with_repairs(self, attempts: list[Attempt], writer: Writer) -> list[Attempt]:
        """`generate --run` leaves a test that passes as it is, so only the others need it."""
        failed = [attempt.task for attempt in attempts if not attempt.result.passed]
        limits = self.sample.limits
        files = writer.write(
            failed,
            run=True,
            python=limits.python,
            test_timeout=limits.timeout,
            memory=limits.memory_mb,
            pass_env=limits.pass_env,
        )
        repaired = {attempt.task.id: attempt for attempt in self._judged(failed, files)}
        return [replace(attempt, repaired=repaired.get(attempt.task.id)) for attempt in attempts]

    def _with_faults(self, attempts: list[Attempt]) -> list[Attempt]:
        if not self._recall:
            return attempts
        judged = []
        for done, each in enumerate(attempts):
            self._progress("Trying mutants", done, len(attempts))
            faults = self._recall.faults(each.task)
            caught = self._recall.caught(each.task, each.written.source, each.result)
            judged.append(replace(each, faults=faults, caught=caught))
        return judged

    def _model(self, author: Author) -> Model | None:
        """Each is opened once, so that all the work shares one round of a batch."""
        settings = author.settings
        spec = "none" if settings.recipe == "nearest" else settings.model
        if spec not in self._models:
            replies = self.suite.kb.cache / "replies"
            provider = open_provider(replace(settings, model=spec), replies)
            self._models[spec] = CachedModel(spec.strip(), provider, replies) if provider else None
        return self._models[spec]

    def _meter(self, author: Author) -> Meter | None:
        return Meter(model) if (model := self._model(author)) else None

    def _writer(self, author: Author, meter: Meter | None) -> Writer:
        return Writer(
            self.suite,
            meter,
            self._progress,
            settings=author.settings,
            without=author.without,
            seed=author.seed,
        )


def _without_running(written: Written) -> Result | None:
    """The result of a file that is missing, or that has an unresolved step."""
    if not written.source:
        return Result("unwritten", written.failure or "the file is empty.")
    for step in written.test.steps if written.test else ():
        if step.status == "unresolved":
            why = "; ".join(step.problems) or "it has no code"
            return Result("unresolved", f"step {step.step.label}: {why}")
    return None


def _totals(meter: Meter | None) -> dict[str, int]:
    return meter.totals() if meter else {"calls": 0, "input_tokens": 0, "output_tokens": 0}


@contextmanager
def open_experiment(settings: Settings, sample: Sample, progress: Progress) -> Iterator[Experiment]:
    kb = KnowledgeBase.open(settings.kb, embedder=settings.embedder, models=settings.models)
    with ExitStack() as stack:
        judge = Judge(Suite(kb, sample.fold, sample.root), sample.limits, stack)
        yield Experiment(judge, sample, progress)
