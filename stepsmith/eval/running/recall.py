"""Fault recall: which mutants the team's test kills, and which of those a new test kills too."""

import ast
import copy
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from stepsmith.errors import UnfinishedError
from stepsmith.eval.running.judge import Judge, Result, is_row_of, selecting, tests_defined_in
from stepsmith.eval.running.tasks import Task
from stepsmith.faults.mutants import Mutant, mutants_of
from stepsmith.faults.operators import CONTROL
from stepsmith.faults.project import Layout, read_sources
from stepsmith.faults.trials import Bench, Rig, Trial
from stepsmith.files import digest
from stepsmith.kb.mining.outline import functions_of
from stepsmith.kb.symbols import read_module
from stepsmith.runner import Coverage, run_pytest

log = logging.getLogger(__name__)

Line = tuple[str, int]

_EMPTY_TEST = "test_with_an_empty_body"


@dataclass(frozen=True, kw_only=True)
class Fault:
    """A mutant that the team's test kills."""

    mutant: Mutant
    beyond_setup: bool
    """The test's fixtures and set-up do not run its line."""


class Recall:
    def __init__(self, judge: Judge, *, mutants: int, seed: int) -> None:
        self._judge, self._count, self._seed = judge, mutants, seed
        self._root = judge.suite.root
        self._layout = Layout(source=judge.suite.program, tests=())
        self._options = self._layout.importing_from(self._root, judge.options)
        self._mutants: dict[str, list[Mutant]] = {}

    def faults(self, task: Task) -> list[Fault]:
        """Those of a seeded sample of mutants that the team's own test kills."""

        def find() -> list[dict[str, object]]:
            sample = self._sample(task)
            killed = self._killed(task, self._judge.team(task).seconds, sample)
            return [
                _stored(Fault(mutant=m, beyond_setup=sample[m])) for m in sample if m.id in killed
            ]

        key = "killed", task.place, self._layout.source, self._count, self._seed
        return list(map(_restored, self._judge.remembered(key, find)))

    def caught(self, task: Task, source: str, result: Result) -> list[str]:
        """The ids of the team's faults that a new file kills. One that fails anyway kills none."""
        if not (result.passed and (faults := self.faults(task))):
            return []

        def run() -> list[str]:
            with self._judge.in_place_of_held_out(task, source):
                return self._killed(task, result.seconds, [fault.mutant for fault in faults])

        key = "caught", task.file, source, [fault.mutant.id for fault in faults]
        return list(self._judge.remembered(key, run))

    def _killed(
        self, task: Task, seconds: Mapping[str, float], mutants: Iterable[Mutant]
    ) -> list[str]:
        rig = Rig(paths=(task.file,), options=self._options, usual_seconds=seconds)
        killed = []
        with closing(Bench(self._judge.copy, rig)) as bench:
            for mutant in mutants:
                try:
                    verdict = bench.judge(
                        Trial(mutant=mutant, tests=tuple(seconds), on_import=False)
                    )
                except UnfinishedError:
                    log.warning("a test for %s passed, and then failed with no mutant.", task.id)
                    return []
                if verdict.killed_by or verdict.timed_out:
                    killed.append(mutant.id)
        return killed

    def _sample(self, task: Task) -> dict[Mutant, bool]:
        """Mutants on lines that the test runs, and for each whether it lies beyond the set-up.

        Starting a large program runs far more lines than a test's steps do, and even an empty
        test kills mutants there. So half of the sample is drawn from beyond the set-up.
        """
        setup, beyond, on_import = self._lines(task)
        own = list(islice(self._drawn(task, beyond, on_import), self._count))
        room = self._count - min(len(own), (self._count + 1) // 2)
        shared = list(
            islice((m for m in self._drawn(task, setup, on_import) if m not in own), room)
        )
        return dict.fromkeys(own[: self._count - len(shared)], True) | dict.fromkeys(shared, False)

    def _lines(self, task: Task) -> tuple[set[Line], set[Line], set[Line]]:
        """The program's lines that the set-up runs, that the steps add, and that importing runs."""
        judge = self._judge
        source, empty = _with_empty_twin(self._root, task)
        with judge.copy.changed(task.file, source.encode()):
            options = selecting(self._options, [empty, task.test])
            run = run_pytest(judge.copy, [task.file], options, cover=self._layout.source)
        judge.copy.restore()
        defined = tests_defined_in(source)
        rows = [case for case in run.tests if is_row_of(case, task.test, defined)]
        if not rows or any(case.outcome != "passed" for case in rows):
            log.warning("%s does not pass on the program's source, so has no mutants.", task.place)
            return set(), set(), set()
        setup = self._covered(c.coverage for c in run.tests if is_row_of(c, empty, defined))
        reached = self._covered(case.coverage for case in rows)
        if not reached and any(case.spawns for case in rows):
            # What a test runs in another process cannot be seen, so any line may be meant.
            reached = {(m.file, m.line) for f in self._files for m in self._mutants_in(f)}
        return setup, reached - setup, self._covered([run.import_coverage])

    def _covered(self, coverages: Iterable[Coverage]) -> set[Line]:
        return {
            (file, line)
            for coverage in coverages
            for file in coverage.keys() & self._files
            for line in coverage[file].lines
        }

    def _drawn(self, task: Task, lines: set[Line], on_import: set[Line]) -> Iterator[Mutant]:
        """One mutant for each line in a seeded order, so that few files have to be parsed."""
        taken = set()
        for file, line in sorted(lines - on_import, key=lambda at: digest(self._seed, task.id, at)):
            here = [m for m in self._mutants_in(file) if line in m.lines and m not in taken]
            if here:
                mutant = min(here, key=lambda mutant: digest(self._seed, task.id, mutant.id))
                taken.add(mutant)
                yield mutant

    @cached_property
    def _files(self) -> set[str]:
        return set(self._layout.source_files(self._root))

    def _mutants_in(self, file: str) -> Sequence[Mutant]:
        if file not in self._mutants:
            sources, _ = read_sources(self._root, [file])
            found = mutants_of(sources[file]) if sources else []
            self._mutants[file] = [mutant for mutant in found if mutant.family != CONTROL]
        return self._mutants[file]


def _stored(fault: Fault) -> dict[str, Any]:
    lines = fault.mutant.lines
    mutant = asdict(fault.mutant) | {"lines": [lines.start, lines.stop]}
    return {"mutant": mutant, "beyond_setup": fault.beyond_setup}


def _restored(record: dict[str, Any]) -> Fault:
    mutant = record["mutant"] | {"lines": range(*record["mutant"]["lines"])}
    return Fault(mutant=Mutant(**mutant), beyond_setup=record["beyond_setup"])


def _with_empty_twin(root: Path, task: Task) -> tuple[str, str]:
    """The test's file with an added test of the same set-up and no body, and that test's name."""
    module = read_module(root / task.file)
    test = [each for each in functions_of(module) if each.name == task.test][-1]
    twin = copy.copy(test.node)
    twin.name, twin.body = _EMPTY_TEST, [ast.Pass()]
    for node in ast.walk(module.tree):
        for block in (value for _, value in ast.iter_fields(node) if isinstance(value, list)):
            if test.node in block and twin not in block:
                block.insert(block.index(test.node), twin)
    return ast.unparse(module.tree), task.test.removesuffix(test.node.name) + _EMPTY_TEST
