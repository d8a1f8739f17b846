"""Follows the events of one pytest session, and holds it to its limits."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from stepsmith.credentials import redacted
from stepsmith.errors import InputError
from stepsmith.runner.options import RunOptions
from stepsmith.runner.process import Child, Event, end_tree
from stepsmith.runner.results import (
    CaseResult,
    Coverage,
    Failure,
    FileCoverage,
    Frame,
    Outcome,
    Run,
)

# pytest's exit codes for a session that went as sessions do: all passed, some failed, none found.
_ORDINARY_EXITS = (0, 1, 5)
_SECONDS_TO_DIE = 10


@dataclass
class Session:
    run: Run = field(default_factory=Run)
    planned: list[str] = field(default_factory=list)
    cut_short: bool = False
    """Its last test took the process with it."""
    ready: bool = False
    """A server awaits the next request."""
    declined: bool = False
    """A server cannot do this faithfully; a fresh process has to."""
    changed_outside: set[str] = field(default_factory=set)
    """The files and folders outside the copy that it replaced or deleted."""
    stopped_outside: set[str] = field(default_factory=set)
    """Those that a mutant was kept from."""


def watch(child: Child, options: RunOptions, seconds_for: Callable[[str, bool], float]) -> Session:
    """`seconds_for` gives a test's limit, knowing whether an earlier one ran out of time."""
    session = Session()
    tests: dict[str, CaseResult] = {}
    errors: list[Failure] = []
    fenced: set[str] = set()
    current, fork, hung, done = "", 0, False, None
    started, allowed = time.monotonic(), options.timeout
    while True:
        event = child.receive(started + allowed)
        kind = event["event"]
        if kind == "start":
            current = event["id"]
            started, allowed = time.monotonic(), seconds_for(current, hung)
        elif kind == "test":
            stop = {"outcome": "fenced"} if current in fenced else {}
            tests[current] = _result(current, event | stop)
            hung = hung or event["outcome"] == "timeout"
            current, started, allowed = "", time.monotonic(), options.timeout
        elif kind == "planned":
            session.planned = event["tests"]
            session.run = Run(missing=tuple(event["missing"]), collected=tuple(event["collected"]))
        elif kind == "error":
            errors.append(_failure(event))
        elif kind == "outside" and event["stopped"]:
            session.stopped_outside.add(event["path"])
            fenced.add(current)
        elif kind == "outside":
            session.changed_outside.add(event["path"])
        elif kind == "forked":
            fork = event["pid"]
        elif kind == "declined":
            session.declined = True
        elif kind == "unusable":
            raise InputError(event["message"])
        elif kind == "done" and fork:
            done = event
        else:
            done = event if kind == "done" else done
            break

    session.ready = kind == "ready"
    if fork and kind in ("timeout", "memory"):
        end_tree(fork)
        session.ready = _await_ready(child)
    if current:
        outcome: Outcome = kind if kind in ("timeout", "memory") else "crashed"
        failure = Failure(message=_why(event, child, options, allowed), where="call")
        seconds = time.monotonic() - started
        tests[current] = CaseResult(id=current, outcome=outcome, seconds=seconds, failure=failure)
        session.cut_short = True
    elif done is None and not session.declined and (fork or not session.ready):
        message = f"{_why(event, child, options, allowed)}\n{child.output()}"
        errors.append(Failure(message=message.strip()))
        if kind in ("timeout", "memory"):
            session.run = replace(session.run, stopped=kind)
    elif done and done["code"] not in _ORDINARY_EXITS and not errors:
        errors.append(Failure(message=child.output() or f"pytest ended with {done['code']}."))
    session.run = replace(session.run, tests=tuple(tests.values()), collection_errors=tuple(errors))
    if done and "coverage" in done:
        session.run = _with_coverage(session.run, done)
    return session


def _await_ready(child: Child) -> bool:
    deadline = time.monotonic() + _SECONDS_TO_DIE
    while (kind := child.receive(deadline)["event"]) not in ("ready", "gone", "timeout"):
        if time.monotonic() > deadline:
            break
    return bool(kind == "ready")


def _why(event: Event, child: Child, options: RunOptions, allowed: float) -> str:
    if event["event"] == "timeout":
        return f"Stopped at the time limit of {allowed:.3g} s."
    if event["event"] == "memory":
        return f"Stopped at the memory limit of {options.memory_mb} MB."
    if event["event"] == "done":
        return "The pytest session was ended early."
    status = event["status"] if event["event"] == "ready" else child.exit_status()
    return f"The process ended with status {status}."


def _failure(record: Mapping[str, Any]) -> Failure:
    return Failure(
        message=redacted(record["message"]),
        exception=record.get("exception", ""),
        frames=tuple(Frame(*frame) for frame in record.get("frames", ())),
        where=record.get("where", ""),
    )


def _result(test: str, event: Event) -> CaseResult:
    return CaseResult(
        id=test,
        outcome=event["outcome"],
        seconds=event["seconds"],
        failure=_failure(event["failure"]) if "failure" in event else None,
        markers=tuple(event.get("markers", ())),
        spawns=event.get("spawns", False),
        notes=event.get("notes", {}),
    )


def _with_coverage(run: Run, done: Event) -> Run:
    def of(context: str) -> Coverage:
        files = done["coverage"].get(context, {})
        return {name: FileCoverage(frozenset(map(tuple, arcs))) for name, arcs in files.items()}

    return replace(
        run,
        tests=tuple(replace(test, coverage=of(test.id)) for test in run.tests),
        import_coverage=of(""),
        files_read=frozenset(done["files_read"]),
        outside_modules=done["outside_modules"],
        environment=tuple(done["environment"]),
    )
