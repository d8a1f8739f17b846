"""Runs candidates on copies of the project, and remembers what each one did."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from contextlib import closing, contextmanager
from dataclasses import replace

from stepsmith.errors import UnfinishedError
from stepsmith.faults.mutants import Mutant
from stepsmith.faults.project import describe
from stepsmith.faults.trials import Bench, Rig, Trial
from stepsmith.records import Progress, no_progress
from stepsmith.runner import CaseResult, Failure, Rerunner, Run, Workspace, run_pytest
from stepsmith.strengthen import lint, pinning
from stepsmith.strengthen.assertions import any_runs, disarmed
from stepsmith.strengthen.candidates import Candidate
from stepsmith.strengthen.goals import Goal
from stepsmith.strengthen.memory import Memory, Outcome, Proof, Status
from stepsmith.strengthen.site import Site, reseeded
from stepsmith.strengthen.subject import Subject

_FILE_PREFIX = "test_candidate_"
# Candidates share a process. Without this, only the first would cover a cached function.
_EMPTY_CACHES = """
@__import__("pytest").fixture(autouse=True)
def _empty_caches():
    import functools, sys
    for value in list(vars(sys.modules.get({module!r}, sys)).values()):
        if type(value) is type(functools.lru_cache(len)):
            value.cache_clear()
"""


class Evaluator:
    """Finds out whether each candidate passes, and which mutants it kills."""

    def __init__(
        self,
        site: Site,
        subject: Subject,
        on_import: AbstractSet[Goal],
        memory: Memory,
        progress: Progress = no_progress,
    ) -> None:
        self.site, self.subject = site, subject
        self.outcomes: dict[str, Outcome] = memory.table(f"outcomes {subject.file}")
        self.proofs: dict[str, Proof] = memory.table(f"proofs {subject.file}")
        self.observations: dict[str, str] = memory.table(f"observations {subject.file}")
        self.findings: dict[str, list[str]] = memory.table(f"findings {subject.file}")
        self.seconds = 0.0
        self._on_import = {line for line, end in on_import if not end}
        self._progress = progress
        self._options = replace(site.options, fenced=_FILE_PREFIX)

    def run(self, tests: Iterable[Candidate]) -> None:
        """Fills `outcomes`: once with the others under coverage, and once alone."""
        new = {test.key: test for test in tests if test.key not in self.outcomes}
        ending = _EMPTY_CACHES.format(module=self.subject.name)
        files = {self._path(key): test.text + ending for key, test in new.items()}
        if not files:
            return
        with self._timed(), self.site.holding(files) as copy:
            results = self._each(copy, list(files), cover=True)
            outcomes = {path: self._outcome(path, results[path]) for path in files}
            ended = [p for p in files if outcomes[p].status in ("passes", "fails", "broken")]
            cases = {case.id: case for path in ended for case in results[path].tests}
            usual = {id_: case.seconds for id_, case in cases.items()}
            paths = list(dict.fromkeys(map(_file_of, cases)))
            with closing(Rerunner(copy, paths, self._options, usual_seconds=usual)) as forks:
                swayed = {
                    _file_of(id_)
                    for id_, case in cases.items()
                    if forks.run([id_]).passed != (case.outcome == "passed")
                }
            for path in sorted(swayed):
                # It leans on another candidate, or another is in its way, or it is a coin toss.
                results |= self._each(copy, [path], cover=True)
                alone = self._outcome(path, results[path])
                same = (alone.status == "passes") == (outcomes[path].status == "passes")
                flaky = Outcome(status="flaky", detail="its result changes from run to run")
                outcomes[path] = flaky if same or alone.status != "passes" else alone
        for key, test in new.items():
            path = self._path(key)
            traced = [case.coverage[path] for case in results[path].tests if path in case.coverage]
            self.outcomes[key] = outcome = outcomes[path]
            if outcome.status == "passes" and not any(any_runs(test, t.lines) for t in traced):
                detail = "none of its assertions runs"
                self.outcomes[key] = replace(outcome, status="vacuous", detail=detail)

    def runs_the_module(self, test: Candidate) -> bool:
        """Or else imports its package, since a constant is read without running a line."""
        ran = {line for line, end in self.outcomes[test.key].goals if not end} - self._on_import
        return bool(ran) or test.imports_package_of(self.subject)

    def pin(self, tests: Sequence[Candidate]) -> list[Candidate | None]:
        probes = {t.key: pinning.probe(t) for t in tests if t.key not in self.observations}
        files = {self._path(key): text for key, text in probes.items() if text}
        seen = dict.fromkeys(probes, "")
        if files:
            with self._timed(), self.site.holding(files) as copy:
                results = self._each(copy, list(files), cover=False)
            for key in probes:
                for case in results.get(self._path(key), Run()).tests:
                    if case.failure and case.failure.exception == pinning.OBSERVED:
                        seen[key] = case.failure.message
        self.observations |= seen
        return [pinning.pinned(t, self.observations[t.key], self.subject) for t in tests]

    def prove(self, tests: Mapping[Candidate, range], noticed: AbstractSet[str]) -> None:
        """Fills `proofs`: in a new process, in reverse, and on mutants.

        Each test comes with the lines of its slice. It is tried on every mutant there that it
        reaches, and elsewhere on those that nothing has noticed yet.
        """
        new = {test: lines for test, lines in tests.items() if test.key not in self.proofs}
        with self._timed():
            for test in self._prove_together(new, noticed) if new else ():
                self._prove_together({test: new[test]}, noticed)

    def inspect(self, tests: Iterable[Candidate]) -> None:
        """Fills `findings`."""
        new = {test.key: test.text for test in tests if test.key not in self.findings}
        if new:
            self.findings |= lint.findings(self.site, new)

    def _prove_together(
        self, tests: Mapping[Candidate, range], noticed: AbstractSet[str]
    ) -> list[Candidate]:
        """Returns those that have to be tried by themselves."""
        files = {self._path(test.key): test.text for test in tests}
        files |= {self._path(test.key, "_bare"): disarmed(test) for test in tests}
        with self.site.holding(files) as copy:
            run = run_pytest(copy, list(files)[::-1], reseeded(self._options, 1))
            copy.restore()
            results = _by_file(files, run)
            steady = [
                test
                for test in tests
                if all(results[self._path(test.key, end)].passed for end in ("", "_bare"))
            ]
            try:
                self._try_mutants(
                    copy, {test.key: tests[test] for test in steady}, results, noticed
                )
            except UnfinishedError:
                steady = []
        if len(tests) == 1 and not steady:
            detail = "it passed at first, but not on a later run"
            self.proofs[next(iter(tests)).key] = Proof(flaw="flaky", detail=detail)
            return []
        return [test for test in tests if test not in steady]

    def _try_mutants(
        self,
        copy: Workspace,
        homes: Mapping[str, range],
        results: Mapping[str, Run],
        noticed: AbstractSet[str],
    ) -> None:
        pairs = {key: (self._path(key), self._path(key, "_bare")) for key in homes}
        paths = tuple(path for pair in pairs.values() for path in pair)
        usual = {case.id: case.seconds for path in paths for case in results[path].tests}
        subject = self.subject
        mutants = [*subject.controls, *subject.stubs, *subject.mutants.values()] if homes else []
        kills: dict[str, set[str]] = defaultdict(set)
        stalls: dict[str, set[str]] = defaultdict(set)
        asserting: set[str] = set()

        def killers(mutant: Mutant, keys: Sequence[str], on_import: bool) -> set[str]:
            # A disarmed twin runs until the test has failed where its twin did not.
            chosen = {path for key in keys for path in pairs[key][: 1 + (key not in asserting)]}
            if not (ids := tuple(id_ for id_ in usual if _file_of(id_) in chosen)):
                return set()
            verdict = bench.judge(Trial(mutant=mutant, tests=ids, on_import=on_import))
            failed = set(map(_file_of, verdict.killed_by))
            stopped = failed | set(map(_file_of, verdict.timed_out))
            found = {key for key in keys if pairs[key][0] in failed}
            asserting.update(key for key in found if pairs[key][1] not in stopped)
            for key in set(keys) - found:
                if verdict.invalid or verdict.stopped_on_import or pairs[key][0] in stopped:
                    stalls[key].add(mutant.id)
            return found

        rig = Rig(paths=paths, options=self._options, usual_seconds=usual)
        with closing(Bench(copy, rig)) as bench:
            for done, mutant in enumerate(mutants):
                self._progress("Trying mutants", done, len(mutants))
                on_import = not self._on_import.isdisjoint(mutant.lines)
                places = {(line, 0) for line in mutant.lines}
                keys = [key for key in pairs if on_import or places & self.outcomes[key].goals]
                if mutant in subject.stubs:
                    killers(mutant, [key for key in keys if key not in asserting], on_import)
                    continue
                first = [key for key in keys if mutant.line in homes[key] or key not in asserting]
                found = killers(mutant, first, on_import)
                sound = {key for key in found & asserting if kills[key] <= subject.mutants.keys()}
                stalled = any(mutant.id in stalls[key] for key in first)
                if not (sound or stalled or mutant.id in noticed):
                    found |= killers(mutant, [key for key in keys if key not in first], on_import)
                for key in found:
                    kills[key].add(mutant.id)
        for key in pairs:
            self.proofs[key] = Proof(kills=frozenset(kills[key]), stalls=frozenset(stalls[key]))
            if not kills[key] <= self.subject.mutants.keys():
                detail = "it fails on a change that keeps the code's behaviour"
                self.proofs[key] = Proof(flaw="flaky", detail=detail)
            elif key not in asserting:
                detail = "no change to the code makes one of its assertions fail"
                self.proofs[key] = Proof(flaw="vacuous", detail=detail)

    def _each(self, copy: Workspace, paths: list[str], *, cover: bool) -> dict[str, Run]:
        self._progress("Running candidates", 0, len(paths))
        traced = [self.subject.file, *paths] if cover else []
        run = run_pytest(copy, paths, self._options, cover=traced)
        copy.restore()
        results = _by_file(paths, run)
        lost = [p for p in paths if not (results[p].tests or results[p].collection_errors)]
        if len(paths) == 1:
            return {paths[0]: run}
        # One of them hung or ended the process while it was imported.
        for half in filter(None, (lost[::2], lost[1::2])):
            results |= self._each(copy, half, cover=cover)
        return results

    def _outcome(self, path: str, run: Run) -> Outcome:
        traced = (case.coverage.get(self.subject.file) for case in run.tests)
        goals = self.subject.goals.reached(arc for file in traced if file for arc in file.arcs)
        if run.passed:
            return Outcome(status="passes", goals=goals)
        case = next((case for case in run.tests if case.outcome != "passed"), None)
        if case is None:
            detail = _detail(run.collection_errors[0]) if run.collection_errors else ""
            status: Status = "hangs" if run.stopped else "broken"
            return Outcome(status=status, detail=detail or "pytest does not collect it")
        return replace(_unpassed(case, path), goals=goals)

    def _path(self, key: str, ending: str = "") -> str:
        return self.site.path(f"{_FILE_PREFIX}{key}{ending}.py")

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.seconds += time.monotonic() - started


def _unpassed(case: CaseResult, path: str) -> Outcome:
    failure = case.failure or Failure(message=case.outcome)
    in_project = any(frame.in_project and frame.file != path for frame in failure.frames)
    status: Status = "broken"
    if case.outcome in ("timeout", "memory", "crashed"):
        status = "hangs"
    elif case.outcome in ("skipped", "xfailed", "xpassed"):
        status = "skipped"
    elif failure.exception == "OutsideTheCopy":
        status = "broken"
    elif failure.exception in ("AssertionError", "Failed") or in_project:
        status = "fails"
    return Outcome(status=status, detail=_detail(failure))


def _detail(failure: Failure) -> str:
    """The same on every run, because it may become part of a prompt."""
    return re.sub(r" at 0x[0-9a-fA-F]+|\s*\(/\S+\)", "", describe(failure))


def _file_of(test: str) -> str:
    return test.partition("::")[0]


def _by_file(paths: Iterable[str], run: Run) -> dict[str, Run]:
    return {
        path: Run(
            tests=tuple(case for case in run.tests if _file_of(case.id) == path),
            collection_errors=tuple(e for e in run.collection_errors if _file_of(e.where) == path),
        )
        for path in paths
    }
