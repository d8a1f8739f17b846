"""A measurement by running, as figures and as files that a person can read."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from stepsmith.eval.running.job import SETTINGS, Attempt, Author, Experiment, Measurement
from stepsmith.eval.running.suite import keep_out_of_copies
from stepsmith.eval.running.tasks import Task
from stepsmith.eval.running.writing import procedure_json, text_of
from stepsmith.eval.runs import Json
from stepsmith.eval.statistics import Units, intervals, wilson_interval
from stepsmith.files import FORMAT, digest, write_atomic
from stepsmith.kb.symbols.paths import text_or_nothing
from stepsmith.masking import Masker
from stepsmith.outputs import Kind

RESULTS = "results.json"

_PROCEDURES = "procedures.md"
_HEADING = "# Procedures made of held-out tests"
_ANY_ID = "P" + "[0-9a-f]" * 7
_SAVED = (f"written/{_ANY_ID}.py", f"repaired/{_ANY_ID}.py", "exchanges/exchange-*.txt")
_SHARES = {
    "passing": "Passing",
    "passing_after_repair": "Passing after repair",
    "fault_recall": "Fault recall",
    "fault_recall_of_passing": "Fault recall of the tests that pass",
    "fault_recall_beyond_setup": "Fault recall beyond the set-up",
}


def settings_of(experiment: Experiment, author: Author) -> Json:
    sample = {
        n: value for n, value in vars(experiment.sample).items() if n not in ("limits", "root")
    }
    if author.written:
        return {"written": str(author.written), **sample}
    chosen = {name: getattr(author.settings, name) for name in SETTINGS}
    return chosen | {"without": list(author.without), "repair": author.repair, **sample}


def default_folder(experiment: Experiment, *what: object) -> Path:
    return experiment.suite.cache / "measurements" / digest(*what)[:8]


def summary(experiment: Experiment, measurement: Measurement) -> Json:
    return experiment.suite.kb.masker.mask_data(_summary(experiment, measurement))


def _summary(experiment: Experiment, measurement: Measurement) -> Json:
    attempts = measurement.attempts
    passed = [attempt.result.passed for attempt in attempts]
    outcomes = {
        "passing": [[each] for each in passed],
        "fault_recall": [_kills(a) for a in attempts],
        "fault_recall_of_passing": [_kills(a) for a in attempts if a.result.passed],
        "fault_recall_beyond_setup": [_kills(a, beyond_setup=True) for a in attempts],
    }
    if measurement.author.repair:
        outcomes["passing_after_repair"] = [[(a.repaired or a).result.passed] for a in attempts]
    counts = {name: [sum(map(sum, each)), sum(map(len, each))] for name, each in outcomes.items()}
    result: Json = {"format": FORMAT, "n": len(attempts)}
    result |= {name: hits / total if total else None for name, (hits, total) in counts.items()}
    result["intervals"] = {name: _interval(each) for name, each in outcomes.items()}
    result["counts"] = counts
    result["outcomes"] = dict(Counter(attempt.result.outcome for attempt in attempts).most_common())
    result["usage"] = measurement.usage
    if measurement.usage_with_repair:
        result["usage_with_repair"] = measurement.usage_with_repair
    return result | {
        "left_out": len(experiment.left_out),
        "left_out_tests": [
            {"test": task.place, "outcome": result.outcome, "reason": result.reason}
            for task, result in experiment.left_out
        ],
        "held_out": experiment.suite.held_out,
        "settings": settings_of(experiment, measurement.author),
        "procedures": list(map(_record, attempts)),
    }


def _kills(attempt: Attempt, *, beyond_setup: bool = False) -> list[bool]:
    faults = (fault for fault in attempt.faults if fault.beyond_setup or not beyond_setup)
    return [fault.mutant.id in attempt.caught for fault in faults]


def _interval(groups: Sequence[Sequence[bool]]) -> list[float] | None:
    """Wilson's interval, widened to the bootstrap's where a procedure has several outcomes."""
    groups = [group for group in groups if group]
    values = [each for group in groups for each in group]
    if not values:
        return None
    low, high = wilson_interval(sum(values), len(values))
    if len(groups) < len(values):
        owners = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        drawn = intervals([[each] for each in values], Units("procedures", owners))[0]
        low, high = min(low, drawn[0]), max(high, drawn[1])
    return [round(float(low), 6), round(float(high), 6)]


def _record(attempt: Attempt) -> Json:
    task, test = attempt.task, attempt.written.test
    record: Json = {
        "id": task.id,
        "title": task.procedure.title,
        "test": task.place,
        "outcome": attempt.result.outcome,
        "reason": attempt.result.reason,
        "assumptions": list(test.assumptions) if test else [],
        "mutants": [
            {name: getattr(fault.mutant, name) for name in ("file", "line", "before", "after")}
            | {"beyond_setup": fault.beyond_setup, "killed": fault.mutant.id in attempt.caught}
            for fault in attempt.faults
        ],
    }
    if again := attempt.repaired:
        record["after_repair"] = {"outcome": again.result.outcome, "reason": again.result.reason}
    return record


def share(result: Json, name: str) -> str:
    if result.get(name) is None:
        return "-"
    (low, high), (hits, total) = result["intervals"][name], result["counts"][name]
    return f"{result[name]:.2f} [{low:.2f}, {high:.2f}], {hits} of {total}"


def lines_of(result: Json) -> Iterator[str]:
    """The figures, then each failure with its reason."""
    for name, title in _SHARES.items():
        if result.get(name) is not None:
            yield f"{title}: {share(result, name)}"
    yield "In brackets: 95% intervals."
    if result["fault_recall"] is None and result["settings"]["mutants"]:
        yield (
            "There is no fault recall. It needs the program's source, named with `kb build "
            "--program`, and mutants of it that the team's tests kill."
        )
    for name, title in (("usage", "A procedure took"), ("usage_with_repair", "With repair")):
        if (usage := result.get(name)) and usage["calls"]:
            calls, sent, received = (count / result["n"] for count in usage.values())
            yield f"{title}: {calls:.2f} calls, {sent:,.0f} tokens in and {received:,.0f} out."
    for each in result["procedures"]:
        if each["outcome"] != "passed":
            yield f"{each['id']} ({each['test']}), {each['outcome']}: {each['reason']}"
        if again := each.get("after_repair"):
            yield f"    After repair, {again['outcome']}: {again['reason']}".rstrip(": ")
    if result["left_out"]:
        yield f"Left out, since the team's own test does not pass: {result['left_out']}."
    for each in result["left_out_tests"]:
        yield f"    {each['test']}, {each['outcome']}: {each['reason']}"


def _holds_a_measurement(folder: Path) -> bool:
    return not any(folder.glob("[!.]*")) or text_or_nothing(folder / _PROCEDURES).startswith(
        _HEADING
    )


MEASUREMENT = Kind("the folder of a measurement", _holds_a_measurement, is_folder=True)


def save_procedures(folder: Path, tasks: Sequence[Task], masker: Masker) -> None:
    """All that anyone who writes the tests is told."""
    masker = masker.stating_nothing()
    masker.keep(task.procedure for task in tasks)
    tasks = [replace(task, procedure=masker.mask_data(task.procedure)) for task in tasks]
    parts = [_HEADING]
    for task in tasks:
        procedure = task.procedure
        steps = "\n".join(f"{step.label}. {step.action}" for step in procedure.steps)
        place = f"Write it as {task.id}.py. It will be run as {task.file}."
        parts += [f"## {task.id}: {procedure.title}", place, procedure.description, steps]
    write_atomic(folder / _PROCEDURES, "\n\n".join(filter(None, parts)) + "\n")
    _remove(folder, f"procedures/{_ANY_ID}.json")
    for task in tasks:
        write_atomic(folder / "procedures" / f"{task.id}.json", procedure_json(task))


def _remove(folder: Path, *patterns: str) -> None:
    """An earlier measurement's files would pass for this one's."""
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        path.unlink()


def save(folder: Path, measurement: Measurement, result: Json, masker: Masker) -> None:
    _remove(folder, *_SAVED)
    save_procedures(folder, [attempt.task for attempt in measurement.attempts], masker)
    for first in measurement.attempts:
        for name, attempt in (("written", first), ("repaired", first.repaired)):
            if attempt and attempt.written.source:
                path = keep_out_of_copies(folder / name) / f"{attempt.task.id}.py"
                write_atomic(path, attempt.written.source)
    for number, (request, reply) in enumerate(measurement.exchanges.items(), 1):
        text = f"{text_of(request)}\n\n===== The reply =====\n\n{reply.text}\n"
        about = [a.task.id for a in measurement.attempts if a.task.id.lower() in text.lower()]
        name = "-".join(["exchange", f"{number:03}", *about[:1]])
        write_atomic(folder / "exchanges" / f"{name}.txt", masker.mask(text))
    write_atomic(folder / "results.txt", "\n".join(lines_of(result)) + "\n")
    write_atomic(folder / RESULTS, json.dumps(result, indent=2) + "\n")
