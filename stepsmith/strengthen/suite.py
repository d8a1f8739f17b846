"""The project as it is: how its modules import, and what its own tests cover and kill."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from stepsmith.errors import InputError
from stepsmith.faults.project import Layout, describe
from stepsmith.faults.survey import Survey
from stepsmith.faults.trials import Bench, Rig, Trial
from stepsmith.records import Progress, no_progress
from stepsmith.runner import Failure, Run, RunOptions, run_pytest
from stepsmith.strengthen.goals import Goal
from stepsmith.strengthen.site import Site
from stepsmith.strengthen.subject import Subject

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Imported:
    name: str
    arcs: frozenset[tuple[int, int]]
    """What importing it runs."""
    seconds: float


def try_import(site: Site, file: str) -> Imported:
    """Finds the name under which a test gets this very file. Raises InputError if none does."""
    path = site.path("test_candidate_import.py")
    problems = []
    for name in _names(site.master.root, PurePosixPath(file)):
        with site.holding({path: f"import {name}\n\n\ndef test_import():\n    pass\n"}) as copy:
            started = time.monotonic()
            run = run_pytest(copy, [path], _patient(site.options), cover=[file])
        if run.passed and file in run.import_coverage:
            return Imported(name, run.import_coverage[file].arcs, time.monotonic() - started)
        failures = [*run.collection_errors, *(test.failure for test in run.tests if test.failure)]
        elsewhere = f"`import {name}` finds {run.outside_modules.get(name, 'another module')}"
        problems.append(_cause(failures[0]) if failures else elsewhere)
        if run.stopped or any(frame.file == file for f in failures for frame in f.frames):
            problems = problems[-1:]
            break
    cause = problems[0].rstrip(".") if problems else "its path is not a module's name"
    raise InputError(
        f"{file} does not import under pytest: {cause}. Mend that, or name the project's own "
        "interpreter with --python."
    )


def _cause(failure: Failure) -> str:
    """pytest says what is wrong with its settings only after a line about usage."""
    return describe(failure) if failure.exception else " ".join(failure.message.split())[:400]


def _names(root: Path, file: PurePosixPath) -> Iterator[str]:
    """From its outermost package, and then from each folder above that."""
    parts = list(file.with_suffix("").parts)
    first = len(parts) - 1
    while first and root.joinpath(*parts[:first], "__init__.py").is_file():
        first -= 1
    for start in range(first, -1, -1):
        names = parts[start : -1 if parts[-1] == "__init__" else None]
        if names and all(map(str.isidentifier, names)):
            yield ".".join(names)


def _patient(options: RunOptions) -> RunOptions:
    return replace(options, timeout=max(options.timeout, 60))


def covered_by(run: Run, subject: Subject) -> frozenset[Goal]:
    """Failing tests count, as they do for pytest --cov."""
    traced = (run.import_coverage, *(test.coverage for test in run.tests))
    files = (coverage[subject.file] for coverage in traced if subject.file in coverage)
    return subject.goals.reached(arc for file in files for arc in file.arcs)


class Suite:
    """The tests that were there before. There may be none."""

    def __init__(
        self, site: Site, layout: Layout, timeout: float, progress: Progress = no_progress
    ) -> None:
        self._site, self._progress = site, progress
        self.options = replace(site.options, timeout=timeout)
        self.paths = tuple(path for path in layout.tests if (site.master.root / path).exists())
        self.run = Run()
        self._survey: Survey | None = None
        if self.paths:
            with site.holding({}) as copy:
                progress("Checking the suite", 0, 3)
                self.run = run_pytest(copy, self.paths, self.options, cover=layout.source)
                copy.restore()
                passes = any(test.outcome == "passed" for test in self.run.tests)
                if passes and (self.run.import_coverage or any(t.coverage for t in self.run.tests)):
                    present = replace(layout, tests=self.paths)
                    self._survey = Survey(copy, present, self.options, progress)
        passing = [test.id for test in self.run.tests if test.outcome == "passed"]
        self.passing: Sequence[str] = list(self._survey.tests) if self._survey else passing
        self._warn()

    def kills(self, subject: Subject) -> frozenset[str]:
        if (survey := self._survey) is None:
            return frozenset()
        survey.share_caches(subject.source)
        usual: Mapping[str, float] = {id_: test.seconds for id_, test in survey.tests.items()}
        rig = Rig(paths=self.paths, options=survey.options, usual_seconds=usual)
        killed = set()
        with self._site.holding({}) as copy, closing(Bench(copy, rig)) as bench:
            for done, mutant in enumerate(subject.mutants.values()):
                self._progress("Trying mutants on the suite", done, len(subject.mutants))
                reach = survey.reach(subject.file, mutant.lines)
                trial = Trial(mutant=mutant, tests=reach.tests, on_import=reach.on_import)
                if reach.tests and bench.judge(trial).killed_by:
                    killed.add(mutant.id)
        return frozenset(killed)

    def _warn(self) -> None:
        for error in self.run.collection_errors:
            log.warning("pytest cannot collect %s: %s", error.where or "the tests", _cause(error))
        meant = ("skipped", "xfailed", "xpassed")
        passing = set(self.passing)
        unsound = [t.id for t in self.run.tests if t.outcome not in meant and t.id not in passing]
        if unsound:
            log.warning(
                "existing tests that fail or are flaky kill no mutant here: %s",
                ", ".join(unsound[:5]) + f" and {len(unsound) - 5} more" * (len(unsound) > 5),
            )
