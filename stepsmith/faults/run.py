"""Makes the kill matrix of a project, doing only the work that no earlier run has done."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.faults.changes import record_of
from stepsmith.faults.fingerprints import hashes_of_tests
from stepsmith.faults.matrix import Matrix, TriedMutant, TrustedTest, read_matrix, write_matrix
from stepsmith.faults.mutants import Mutant, mutants_of
from stepsmith.faults.operators import CONTROL
from stepsmith.faults.project import Layout, read_sources
from stepsmith.faults.stored import MATRIX, DamagedError, file_kind
from stepsmith.faults.survey import Survey
from stepsmith.faults.syntax import SourceFile
from stepsmith.faults.threads import OnThisMachine
from stepsmith.faults.trials import Rig, Trial, Verdict
from stepsmith.faults.workers import on_cluster
from stepsmith.files import digest
from stepsmith.masking import Masker, spellings
from stepsmith.outputs import Output, check_outputs
from stepsmith.records import Progress, no_progress
from stepsmith.runner import RunOptions, copy_project

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_SAVES = 2.0
_SHOWN_CODE = 160
_BATCH = 16


@dataclass(frozen=True)
class MatrixRun:
    matrix: Matrix
    tried: int
    """Mutants on which tests ran this time."""
    reused: int
    """Mutants whose whole verdict an earlier run had."""


def run_matrix(
    root: Path,
    layout: Layout,
    out: Path,
    options: RunOptions,
    *,
    jobs: int | None = None,
    sample: int | None = None,
    fork: bool = True,
    fresh: bool = False,
    force: bool = False,
    scheduler: str | None = None,
    masker: Masker | None = None,
    progress: Progress = no_progress,
) -> MatrixRun:
    """Until it is whole, the work is kept beside `out`, which stays as it was."""
    partial = out.with_name(f"{out.name}.partial")
    check_outputs(Output(out, "--out", file_kind(MATRIX)), force=force)
    earlier = _earlier_matrices(out, partial, force)
    # One copy that nothing runs in, so that edits made meanwhile cannot reach the run.
    with copy_project(root) as master, ExitStack() as stack:
        sources = _sources(master.root, layout)
        mutants = [mutant for source in sources.values() for mutant in mutants_of(source)]
        if not mutants:
            raise InputError(f"{', '.join(layout.source)} has no code to mutate. Check --source.")
        if sample is not None:
            # By id, so that later versions are sampled at the same places.
            chosen = set(sorted((mutant.id for mutant in mutants), key=digest)[:sample])
            mutants = [mutant for mutant in mutants if mutant.id in chosen]
        place = (
            OnThisMachine(master, jobs)
            if scheduler is None
            else stack.enter_context(on_cluster(scheduler, master, jobs))
        )
        survey = place.survey(layout, options, progress)
        for source in sources.values():
            survey.share_caches(source)
        hashes = hashes_of_tests(master.root, sources, survey)
        book = _Book(layout, sources, survey, hashes, sample, masker or Masker())
        known = {} if fresh else _still_valid(earlier, hashes)
        trials = [trial for m in mutants if (trial := book.plan(m, known.get(m.id, Verdict())))]
        reused = book.with_results()
        rig = Rig(
            paths=layout.tests,
            options=survey.options,
            usual_seconds={test.id: test.seconds for test in survey.tests.values()},
            fork=fork,
        )
        write_matrix(partial, book.matrix(mutants))  # Learn now if it cannot be written.
        done, next_save = 0, time.monotonic() + _SECONDS_BETWEEN_SAVES

        def receive(trial: Trial, verdict: Verdict) -> None:
            nonlocal done, next_save
            book.add(trial.mutant, verdict)
            done += 1
            progress("Trying mutants", done, len(trials))
            if (now := time.monotonic()) > next_save:
                write_matrix(partial, book.matrix(mutants))
                next_save = now + max(_SECONDS_BETWEEN_SAVES, 50 * (time.monotonic() - now))

        try:
            place.judge(rig, _batches(trials), receive)
        except BaseException:
            write_matrix(partial, book.matrix(mutants))
            raise
    matrix = book.matrix(mutants)
    write_matrix(out, matrix)
    partial.unlink(missing_ok=True)
    return MatrixRun(matrix, len(trials), reused)


def _batches(trials: Sequence[Trial]) -> list[list[Trial]]:
    """A bench checks once that a set of tests passes; a control that goes first shows it free."""
    alike: dict[tuple[str, ...], list[Trial]] = {}
    for trial in sorted(trials, key=lambda trial: trial.mutant.family != CONTROL):
        alike.setdefault(trial.tests, []).append(trial)
    return [
        group[start : start + _BATCH]
        for group in sorted(alike.values(), key=lambda group: -len(group[0].tests))
        for start in range(0, len(group), _BATCH)
    ]


def _sources(root: Path, layout: Layout) -> dict[str, SourceFile]:
    sources, unreadable = read_sources(root, layout.source_files(root))
    for file, why in unreadable.items():
        log.warning("%s has no mutants, because it does not parse: %s", file, why)
    return sources


def _earlier_matrices(out: Path, partial: Path, force: bool) -> list[Matrix]:
    found = []
    if out.exists() and out.stat().st_size:
        try:
            found.append(
                read_matrix(out, "It is left as it is: name another --out, or add --force.")
            )
        except DamagedError:
            if not force:
                raise
    if partial.exists():
        try:
            found.append(read_matrix(partial, "Its work is done again."))
        except DamagedError as error:
            log.warning("%s", error)
    return found


def _still_valid(earlier: Sequence[Matrix], hashes: Mapping[str, str]) -> dict[str, Verdict]:
    """Of each mutant, the results of the tests whose hash has not changed."""
    known = {}
    for matrix in earlier:
        valid = {i: t.id for i, t in enumerate(matrix.tests) if hashes.get(t.id) == t.hash}

        def named(indices: Sequence[int], valid: Mapping[int, str] = valid) -> tuple[str, ...]:
            return tuple(valid[index] for index in indices if index in valid)

        groups = [named(group) for group in matrix.groups]
        for mutant in matrix.mutants:
            ran = groups[mutant.ran]
            # A note is about the suite as a whole, so it holds only if all of the suite does.
            if ran and (not mutant.note or len(ran) == len(matrix.tests) == len(hashes)):
                known[mutant.id] = Verdict(
                    ran=ran,
                    killed_by=named(mutant.killed_by),
                    timed_out=named(mutant.timed_out),
                    invalid=mutant.note if mutant.status == "invalid" else "",
                    stopped_on_import=mutant.note if mutant.status == "timed_out" else "",
                )
    return known


class _Book:
    """Gathers verdicts into a matrix."""

    def __init__(
        self,
        layout: Layout,
        sources: Mapping[str, SourceFile],
        survey: Survey,
        hashes: Mapping[str, str],
        sample: int | None,
        masker: Masker,
    ) -> None:
        self._survey, self._masker = survey, masker
        self._secrets = {
            file: {source.text[start:end] for start, end in masker.find(source.text)}
            for file, source in sources.items()
        }
        self._positions = {test: position for position, test in enumerate(survey.tests)}
        self._earlier: dict[str, Verdict] = {}
        self._rows: dict[str, TriedMutant] = {}
        self._groups: dict[tuple[int, ...], int] = {}
        arcs: dict[tuple[str, int, int], int] = {}
        tests = [
            TrustedTest(
                id=test.id,
                seconds=round(test.seconds, 5),
                markers=test.markers,
                hash=hashes[test.id],
                covers=sorted(
                    arcs.setdefault((file, *arc), len(arcs))
                    for file, covered in test.coverage.items()
                    for arc in sorted(covered.arcs)
                ),
            )
            for test in survey.tests.values()
        ]
        self._empty = Matrix(
            layout=layout,
            pytest_args=survey.options.pytest_args,
            environment=survey.run.environment,
            sample=sample,
            files=[record_of(source, survey.on_import) for source in sources.values()],
            arcs=list(arcs),
            tests=tests,
            left_out=[replace(t, detail=masker.mask(t.detail)) for t in survey.left_out],
            groups=(),
            mutants=(),
        )

    def plan(self, mutant: Mutant, earlier: Verdict) -> Trial | None:
        """What remains to be run."""
        reach = self._survey.reach(mutant.file, mutant.lines)
        done = set(earlier.ran)
        if tests := tuple(test for test in reach.tests if test not in done):
            self._earlier[mutant.id] = earlier
            return Trial(mutant=mutant, tests=tests, on_import=reach.on_import)
        self.add(mutant, earlier)
        return None

    def add(self, mutant: Mutant, verdict: Verdict) -> None:
        earlier = self._earlier.pop(mutant.id, Verdict())
        again = set(verdict.ran)

        def both(old: Sequence[str], new: Sequence[str]) -> tuple[int, ...]:
            tests = [*(test for test in old if test not in again), *new]
            return tuple(sorted(self._positions[test] for test in tests))

        note = verdict.invalid or verdict.stopped_on_import
        killed_by = () if note else both(earlier.killed_by, verdict.killed_by)
        timed_out = () if note else both(earlier.timed_out, verdict.timed_out)
        if verdict.invalid:
            status = "invalid"
        elif killed_by:
            status = "killed"
        elif timed_out or verdict.stopped_on_import:
            status = "timed_out"
        else:
            seen = self._survey.reach(mutant.file, mutant.lines).seen
            status = "survived" if seen else "not_reached"
        self._rows[mutant.id] = TriedMutant(
            id=mutant.id,
            family=mutant.family,
            file=mutant.file,
            line=mutant.line,
            before=self._shown(mutant, mutant.before),
            after=self._shown(mutant, mutant.after),
            status=status,
            ran=self._groups.setdefault(both(earlier.ran, verdict.ran), len(self._groups)),
            killed_by=killed_by,
            timed_out=timed_out,
            note=note and self._masker.mask(note),
        )

    def _shown(self, mutant: Mutant, code: str) -> str:
        """A literal by itself does not show that it is a secret, so its file's are looked for."""
        for secret in sorted(self._secrets[mutant.file], key=len, reverse=True):
            for spelling in (secret, *(repr(each)[1:-1] for each in spellings(secret))):
                code = code.replace(spelling, "<secret-1>")
        return code[:_SHOWN_CODE]

    def with_results(self) -> int:
        return sum(row.ran != self._groups.get(()) for row in self._rows.values())

    def matrix(self, mutants: Sequence[Mutant]) -> Matrix:
        """Of those that are finished. Groups are numbered anew, whichever trial ended first."""
        rows = [self._rows[mutant.id] for mutant in mutants if mutant.id in self._rows]
        numbers = {old: new for new, old in enumerate(dict.fromkeys(row.ran for row in rows))}
        groups = list(self._groups)
        return replace(
            self._empty,
            groups=[groups[old] for old in numbers],
            mutants=[replace(row, ran=numbers[row.ran]) for row in rows],
        )
