"""What earlier runs found: JSON Lines, from which the predictor and the thresholds are fitted."""

import json
import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from stepsmith.errors import InputError
from stepsmith.files import FORMAT, check_format, read_text, write_atomic

log = logging.getLogger(__name__)

_MOST_USED = 5000


@dataclass(frozen=True, kw_only=True)
class Row:
    key: str
    """A later row with the same key takes this one's place, so a rerun counts once."""
    model: str
    module: str
    complexity: float
    uncertainty: float
    coverage: float
    """Of the slice, in percent: by the test, or before the enhancer was called."""


@dataclass(frozen=True, kw_only=True)
class TestRow(Row):
    features: Mapping[str, float]
    mutation_score: float


@dataclass(frozen=True, kw_only=True)
class RouteRow(Row):
    calls: float
    gain: float
    """Points of the module's coverage and of its mutation score, added."""


@dataclass
class History:
    tests: list[TestRow] = field(default_factory=list)
    routes: list[RouteRow] = field(default_factory=list)


def read_history(path: Path, model: str) -> History:
    """The latest rows of one model: another's say little about it."""
    lines = [line for line in _text(path).split("\n") if line.strip()]
    parsed = [row for line in lines if (row := _row(line, path))]
    if lines and not parsed:
        raise InputError(f"{path} is not a history of strengthen. Name another file in --history.")
    if len(parsed) < len(lines):
        log.warning("%s: passed over damaged lines (%d).", path, len(lines) - len(parsed))
    rows = {row.key: row for row in parsed if row.model == model}
    return History(
        [row for row in rows.values() if isinstance(row, TestRow)][-_MOST_USED:],
        [row for row in rows.values() if isinstance(row, RouteRow)][-_MOST_USED:],
    )


def add_to_history(path: Path, rows: Iterable[Row]) -> None:
    kinds = {TestRow: "test", RouteRow: "route"}
    new = [json.dumps({"format": FORMAT, "kind": kinds[type(row)], **asdict(row)}) for row in rows]
    if new:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(f".{path.name}.lock")):
                lines = dict.fromkeys(filter(None, [*_text(path).split("\n"), *new]))
                write_atomic(path, "".join(f"{line}\n" for line in lines))
        except (OSError, InputError) as error:
            log.warning("this run is not added to the history: %s", error)


def _text(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def _row(line: str, path: Path) -> Row | None:
    try:
        record = json.loads(line)
        check_format(record, path)
        names = {name: str(record[name]) for name in ("key", "model", "module")}
        shared = _numbers(record, ("complexity", "uncertainty", "coverage"))
        if record["kind"] == "route":
            return RouteRow(**names, **shared, **_numbers(record, ("calls", "gain")))  # type: ignore[arg-type]
        features = _numbers(record["features"], record["features"])
        score = _numbers(record, ["mutation_score"])
        return TestRow(**names, **shared, **score, features=features)  # type: ignore[arg-type]
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _numbers(record: Mapping[str, float], names: Iterable[str]) -> dict[str, float]:
    numbers = {name: float(record[name]) for name in names}
    if not all(map(math.isfinite, numbers.values())):
        raise ValueError(numbers)
    return numbers
