"""Having `generate` write a file for each task, on the copy without the held-out files."""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

from stepsmith.errors import InputError, UnfinishedError
from stepsmith.eval.running.suite import Suite
from stepsmith.eval.running.tasks import Task
from stepsmith.files import FORMAT, read_text, write_atomic
from stepsmith.generation.job import generate
from stepsmith.generation.results import GeneratedTest, Generation
from stepsmith.llm import Model, Reply, Request, estimate_tokens
from stepsmith.llm.masked import MaskedModel
from stepsmith.records import Progress, no_progress


@dataclass(frozen=True)
class Written:
    """One task's file, or why it has none."""

    source: str = ""
    failure: str = ""
    test: GeneratedTest | None = None
    """What `generate` reported, if it wrote the file."""


class Meter:
    """A model that notes each distinct request, so that a resumed run reports the whole cost."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.exchanges: dict[Request, Reply] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def complete(
        self, requests: Sequence[Request], *, progress: Progress = no_progress
    ) -> list[Reply]:
        replies = self._model.complete(requests, progress=progress)
        self.exchanges.update(zip(requests, replies, strict=True))
        return replies

    def totals(self) -> dict[str, int]:
        """Tokens are estimated where the provider counted none."""
        asked = self.exchanges.items()
        return {
            "calls": len(asked),
            "input_tokens": sum(r.input_tokens or estimate_tokens(text_of(q)) for q, r in asked),
            "output_tokens": sum(r.output_tokens or estimate_tokens(r.text) for _, r in asked),
        }


def text_of(request: Request) -> str:
    return request.prefix + "\n\n".join(message.content for message in request.messages)


class Writer:
    """`arguments` are passed on to `generate`."""

    def __init__(self, suite: Suite, meter: Meter | None, progress: Progress, **arguments: Any):
        self._suite, self._progress = suite, progress
        # The meter stands behind the mask, so that the saved prompts hold no secret.
        model = MaskedModel(cast(Model, meter), suite.kb.masker) if meter else "none"
        self._arguments: dict[str, Any] = arguments | {"model": model}

    def write(self, tasks: Sequence[Task], **more: Any) -> dict[str, Written]:
        """By task id. With a batch, every task has its say before the round ends."""
        return self._generate(tasks, more)[0]

    def estimate(self, tasks: Sequence[Task]) -> dict[str, int]:
        estimates = [g.estimate for g in self._generate(tasks, {"dry_run": True})[1] if g.estimate]
        return {
            "calls": sum(estimate.calls for estimate in estimates),
            "input_tokens": sum(estimate.input_tokens for estimate in estimates),
        }

    def _generate(
        self, tasks: Sequence[Task], more: Mapping[str, Any]
    ) -> tuple[dict[str, Written], list[Generation]]:
        suite, model = self._suite, self._arguments["model"]
        written: dict[str, Written] = {}
        generations = []
        waiting = None
        with suite.without_held_out(self._progress) as kb:
            for turn in _turns(tasks):
                try:
                    generation = generate(
                        [self._document(task) for task in turn],
                        suite.copy,
                        places={task.id: suite.copy / task.file for task in turn},
                        kb=kb,
                        progress=self._progress,
                        **self._arguments,
                        **more,
                    )
                    generations.append(generation)
                    written |= {task.id: self._written(task, generation) for task in turn}
                except UnfinishedError as error:
                    if getattr(model, "delivery", "") != "deferred":
                        raise
                    waiting = error
                except InputError as error:
                    # It may be the fault of these procedures, or of a setting that all share.
                    if not any(self._concerns(str(error), task) for task in turn):
                        raise
                    failed = Generation(tests=(), failures=tuple(str(error).splitlines()))
                    written |= {task.id: self._written(task, failed) for task in turn}
                finally:
                    suite.clear()
        if waiting:
            raise waiting
        return written, generations

    def _document(self, task: Task) -> Path:
        path = self._suite.copy.parent / "procedures" / f"{task.id}.json"
        write_atomic(path, procedure_json(task))
        return path

    def _concerns(self, failure: str, task: Task) -> bool:
        return task.id in failure or str(self._suite.copy / task.file) in failure

    def _written(self, task: Task, generation: Generation) -> Written:
        for test in generation.tests:
            if test.procedure.id == task.id:
                return Written(read_text(test.path), test=test)
        own = [failure for failure in generation.failures if self._concerns(failure, task)]
        failure = " ".join(own or generation.failures)
        return Written(failure=failure.replace(str(self._suite.copy / task.file), task.file))


def _turns(tasks: Sequence[Task]) -> list[list[Task]]:
    """Groups with one task from each file, so that each has its file's place to itself.

    A test may depend on that place: on a conftest.py above it, or on a file named after its own.
    """
    by_file: dict[str, list[Task]] = {}
    for task in tasks:
        by_file.setdefault(task.file, []).append(task)
    return [list(filter(None, turn)) for turn in itertools.zip_longest(*by_file.values())]


def procedure_json(task: Task) -> str:
    procedure = asdict(task.procedure)
    record = {key: procedure[key] for key in ("id", "title", "description")}
    record["steps"] = [{"label": s.label, "action": s.action} for s in task.procedure.steps]
    return json.dumps({"format": FORMAT, "procedures": [record]}, indent=2) + "\n"


def read_written(folder: Path, tasks: Sequence[Task]) -> dict[str, Written]:
    """The files that someone else wrote, each named after its procedure's id."""
    paths = {task.id: folder / f"{task.id}.py" for task in tasks}
    if not any(path.is_file() for path in paths.values()):
        raise InputError(
            f"{folder} holds a file for none of the procedures, such as {tasks[0].id}.py. "
            "With --dry-run, the same command lists them."
        )
    return {
        id: Written(read_text(path)) if path.is_file() else Written(failure=f"{path} is missing.")
        for id, path in paths.items()
    }
