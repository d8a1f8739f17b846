"""The sparse test-by-mutant kill matrix, and its file."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from stepsmith.faults.operators import CONTROL
from stepsmith.faults.project import Layout
from stepsmith.faults.stored import MATRIX, read_record, write_record
from stepsmith.faults.survey import LeftOut

STATUSES = ("killed", "survived", "timed_out", "not_reached", "invalid")

_INDEX_LISTS = ("killed_by", "timed_out", "covers")


@dataclass(frozen=True, kw_only=True, slots=True)
class TrustedTest:
    id: str
    seconds: float
    markers: Sequence[str]
    hash: str
    covers: Sequence[int]
    """Indices into `Matrix.arcs`."""


@dataclass(frozen=True, kw_only=True, slots=True)
class TriedMutant:
    id: str
    family: str
    file: str
    line: int
    before: str
    after: str
    status: str
    ran: int
    """An index into `Matrix.groups`."""
    killed_by: Sequence[int] = ()
    """Indices into `Matrix.tests`, as in `timed_out`."""
    timed_out: Sequence[int] = ()
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Matrix:
    layout: Layout
    pytest_args: Sequence[str]
    environment: Sequence[str]
    sample: int | None
    files: Sequence[Mapping[str, Any]]
    """Of each source file, what `changes.record_of` keeps."""
    arcs: Sequence[tuple[str, int, int]]
    tests: Sequence[TrustedTest]
    left_out: Sequence[LeftOut]
    groups: Sequence[Sequence[int]]
    """The sets of tests that ran on mutants, which many mutants share."""
    mutants: Sequence[TriedMutant]

    def counts(self, family: str | None = None) -> dict[str, int]:
        """By status. Controls count only when asked for."""
        found = Counter(
            mutant.status
            for mutant in self.mutants
            if (mutant.family == family if family else mutant.family != CONTROL)
        )
        return {status: found[status] for status in STATUSES}

    @property
    def false_kills(self) -> list[TriedMutant]:
        harmless = ("survived", "not_reached")
        return [m for m in self.mutants if m.family == CONTROL and m.status not in harmless]

    @property
    def false_killers(self) -> set[int]:
        return {test for mutant in self.false_kills for test in mutant.killed_by}


def write_matrix(path: Path, matrix: Matrix) -> None:
    def plain(record: TrustedTest | TriedMutant) -> dict[str, Any]:
        return {field.name: getattr(record, field.name) for field in fields(record)}

    record = {
        "layout": asdict(matrix.layout),
        "pytest_args": tuple(matrix.pytest_args),
        "environment": tuple(matrix.environment),
        "sample": matrix.sample,
        "files": list(matrix.files),
        "arcs": tuple(matrix.arcs),
        "tests": [plain(test) for test in matrix.tests],
        "left_out": [asdict(test) for test in matrix.left_out],
        "groups": list(matrix.groups),
        "mutants": [plain(mutant) for mutant in matrix.mutants],
    }
    write_record(path, MATRIX, record)


def _compact(record: dict[str, Any]) -> dict[str, Any]:
    """A number in an array takes 4 bytes, and 36 in a list."""
    for name in _INDEX_LISTS:
        if isinstance(record.get(name), list):
            record[name] = array("i", record[name])
    return record


def read_matrix(path: Path, cure: str = "Restore it, or make it again with faults run.") -> Matrix:
    record = read_record(path, MATRIX, cure, _compact)
    return Matrix(
        layout=Layout(**{name: tuple(paths) for name, paths in record["layout"].items()}),
        pytest_args=record["pytest_args"],
        environment=record["environment"],
        sample=record["sample"],
        files=record["files"],
        arcs=[tuple(arc) for arc in record["arcs"]],
        tests=[TrustedTest(**test) for test in record["tests"]],
        left_out=[LeftOut(**test) for test in record["left_out"]],
        groups=record["groups"],
        mutants=[TriedMutant(**mutant) for mutant in record["mutants"]],
    )
