"""Trying one mutant on its tests.

A `Rig`, a `Trial` and a `Verdict` are plain data with paths from the project's root, so a `Bench`
can stand on any machine that has the interpreter and has been sent the project's files.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from stepsmith.errors import UnfinishedError
from stepsmith.faults.mutants import Mutant
from stepsmith.faults.project import describe
from stepsmith.faults.syntax import SourceFile
from stepsmith.runner import Rerunner, Run, RunOptions, Workspace, copy_project


@dataclass(frozen=True, kw_only=True)
class Rig:
    """What all the trials of a run share."""

    paths: tuple[str, ...]
    options: RunOptions
    usual_seconds: Mapping[str, float]
    """Every trusted test, in the suite's order."""
    fork: bool = True


@dataclass(frozen=True, kw_only=True)
class Trial:
    mutant: Mutant
    tests: tuple[str, ...]
    on_import: bool


@dataclass(frozen=True, kw_only=True)
class Verdict:
    ran: tuple[str, ...] = ()
    killed_by: tuple[str, ...] = ()
    timed_out: tuple[str, ...] = ()
    """Stopped at the limit of time or memory, or before it harmed a file outside the copy."""
    invalid: str = ""
    """Why the tests could not be collected."""
    stopped_on_import: str = ""


class Bench:
    """Made by `open_bench`. It belongs to the thread that opened it."""

    def __init__(self, copy: Workspace, rig: Rig) -> None:
        self._copy, self._rig = copy, rig
        self._rerunners = [
            Rerunner(copy, rig.paths, rig.options, usual_seconds=rig.usual_seconds, fork=fork)
            for fork in dict.fromkeys([rig.fork, False])
        ]
        self._sources: dict[str, SourceFile] = {}
        self._sound: dict[tuple[Rerunner, tuple[str, ...], bool], bool] = {}

    def judge(self, trial: Trial) -> Verdict:
        """A failure counts only where the same tests, run the same way, pass without the mutant.

        A test may lean on one that is not among them, or not survive a fork. Then the whole suite
        is tried, and then a fresh process.
        """
        file = trial.mutant.file
        if file not in self._sources:
            self._sources[file] = SourceFile(file, (self._copy.root / file).read_bytes())
        change = file, trial.mutant.apply(self._sources[file])
        for rerunner in self._rerunners:
            for tests in dict.fromkeys([trial.tests, tuple(self._rig.usual_seconds)]):
                key = rerunner, tests, trial.on_import
                if not self._sound.get(key, True):
                    continue
                run = rerunner.run(tests, change, reimport=trial.on_import)
                if key not in self._sound:
                    unchanged = run if run.passed else rerunner.run(tests, reimport=trial.on_import)
                    self._sound[key] = unchanged.passed
                if self._sound[key]:
                    return _verdict(tests, run)
        raise UnfinishedError(
            "the suite passed at first, and now fails on the unchanged code. If its tests share "
            "a port or a file, use --jobs 1. The same command goes on from here."
        )

    def close(self) -> None:
        for rerunner in self._rerunners:
            rerunner.close()


@contextmanager
def open_bench(project: Path | Workspace, rig: Rig) -> Iterator[Bench]:
    with copy_project(project) as copy, closing(Bench(copy, rig)) as bench:
        yield bench


def _verdict(tests: Sequence[str], run: Run) -> Verdict:
    def ending(*outcomes: str) -> tuple[str, ...]:
        return tuple(test.id for test in run.tests if test.outcome in outcomes)

    ran = tuple(tests)
    if run.collection_errors and (run.missing or not run.tests):
        cause = describe(run.collection_errors[0])
        if run.stopped:
            return Verdict(ran=ran, stopped_on_import=cause)
        return Verdict(ran=ran, invalid=cause)
    killed_by, timed_out = (
        ending("failed", "error", "crashed"),
        ending("timeout", "memory", "fenced"),
    )
    if run.missing and not killed_by:
        return Verdict(ran=ran, invalid=f"{run.missing[0]} is no longer collected")
    return Verdict(ran=ran, killed_by=killed_by, timed_out=timed_out)
