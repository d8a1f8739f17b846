"""The last check: the files as they will be written, by themselves and with the suite."""

from collections.abc import Iterator, Sequence

from stepsmith.faults.project import describe
from stepsmith.records import Progress, no_progress
from stepsmith.runner import Run, Workspace, run_pytest
from stepsmith.strengthen.ledger import Attempt, Ledger, figures
from stepsmith.strengthen.site import Site, reseeded
from stepsmith.strengthen.suite import Suite, covered_by
from stepsmith.strengthen.writing import file_text

_HASH_SEEDS = (2, 3, 4)

Fault = tuple[Attempt, str, str]
"""With its verdict, and why."""


def confirm(
    site: Site, suite: Suite, ledgers: Sequence[Ledger], progress: Progress = no_progress
) -> None:
    """Drops tests until all is well, then enters each ledger's text and final figures."""
    covering = suite.run
    while True:
        for ledger in ledgers:
            place = site.master.origin / ledger.path
            ledger.text = file_text(ledger.subject.name, ledger.kept, place) if ledger.kept else ""
        if not (files := {ledger.path: ledger.text for ledger in ledgers if ledger.text}):
            break
        progress("Running the new tests with the suite", 0, 1)
        with site.holding(files) as copy:
            check = _Check(copy, site, suite, ledgers)
            faults = list(check.by_themselves()) or list(check.with_the_suite())
        for attempt, verdict, detail in faults:
            attempt.verdict, attempt.detail = verdict, detail
        if not faults:
            covering = check.covering
            break
    for ledger in ledgers:
        covered = covered_by(covering, ledger.subject)
        ledger.stages["final"] = figures(ledger.subject, covered, ledger.killed)


class _Check:
    def __init__(
        self, copy: Workspace, site: Site, suite: Suite, ledgers: Sequence[Ledger]
    ) -> None:
        self._copy, self._site, self._suite = copy, site, suite
        self._sources = [ledger.subject.file for ledger in ledgers]
        self._new = {(ledger.path, a.name): a for ledger in ledgers for a in ledger.kept}
        self._files = list(dict.fromkeys(path for path, _ in self._new))
        self._ids: list[str] = []
        self.covering = Run()

    def by_themselves(self) -> Iterator[Fault]:
        for seed in _HASH_SEEDS:
            options = reseeded(self._site.options, seed)
            run = run_pytest(self._copy, self._files, options, only=self._ids[::-1] or None)
            self._copy.restore()
            self._ids = [test.id for test in run.tests]
            if failures := list(self._failures(run, "flaky", "on a later run")):
                yield from failures
                return

    def with_the_suite(self) -> Iterator[Fault]:
        """After it, and then before it."""
        old = [test.id for test in self._suite.run.tests]
        self.covering = self._run([*old, *self._ids], self._sources)
        runs = [self.covering, *([self._run([*self._ids, *old])] if old else [])]
        for run in runs:
            yield from self._failures(run, "conflicts", "with the suite")
        if not (victims := list(dict.fromkeys(test for run in runs for test in self._hurt(run)))):
            return
        with self._site.holding({}) as untouched:
            control = run_pytest(untouched, self._suite.paths, self._suite.options)
        if victims := [test for test in victims if test not in self._hurt(control)]:
            guilty = [
                test
                for test in self._ids
                if not set(victims).isdisjoint(self._hurt(self._run([test, *old])))
            ]
            for test in guilty or self._ids:
                yield self._new[_place(test)], "conflicts", f"it makes {victims[0]} fail"

    def _run(self, tests: Sequence[str], cover: Sequence[str] = ()) -> Run:
        unnamed = [] if self._site.folder in self._suite.paths else self._files
        paths = [*self._suite.paths, *unnamed] if self._suite.run.tests else self._files
        run = run_pytest(self._copy, paths, self._suite.options, only=tests, cover=cover)
        self._copy.restore()
        return run

    def _hurt(self, run: Run) -> list[str]:
        passed = {test.id for test in run.tests if test.outcome == "passed"}
        return [test for test in self._suite.passing if test not in passed]

    def _failures(self, run: Run, verdict: str, when: str) -> Iterator[Fault]:
        ran = {_place(test.id) for test in run.tests}
        why = {_place(t.id): describe(t.failure) for t in run.tests if t.outcome != "passed"}
        for place, attempt in self._new.items():
            if place in why or place not in ran:
                cause = why.get(place, "pytest does not collect it from the new file")
                yield attempt, verdict, f"it passed at first, but not {when}: {cause}"


def _place(test: str) -> tuple[str, str]:
    file, _, name = test.partition("::")
    return file, name.partition("[")[0].partition("::")[0]
