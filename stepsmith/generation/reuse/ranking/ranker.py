"""The ranker, fitted on the knowledge base itself, and the fixed one for a tiny knowledge base.

Each known step is asked as if it were new, with its own file hidden. Its candidates, scored
against its true code, are the training data.
"""

import io
import logging
import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from stepsmith import pycode
from stepsmith.codebase.scope import Scope
from stepsmith.errors import StepsmithError
from stepsmith.files import digest, write_atomic
from stepsmith.generation.planning.outline import Situation, outline_of
from stepsmith.generation.reuse.ranking.candidates import (
    Gatherer,
    Pool,
    Scores,
    affinity_of,
    comparable,
)
from stepsmith.generation.reuse.ranking.catalogue import Catalogue
from stepsmith.generation.reuse.ranking.features import describe, likeness
from stepsmith.generation.reuse.ranking.forest import MOST_LEAVES, Forest
from stepsmith.records import Pair, Progress

log = logging.getLogger(__name__)

FEWEST_STEPS = 200
_MOST_STEPS = 3000
_FEWEST_MATCHES = 15
_FOLDS = 3
_LEARNED_SHARE_TO_REFIT = 0.2
_RANKERS_KEPT = 64

Columns = dict[str, Scores]
Floats = NDArray[np.float64]


class Ranker(Protocol):
    @property
    def calibrated(self) -> bool: ...

    def score(self, columns: Columns) -> tuple[Floats, Floats]:
        """Each candidate's merit, and the probability that it is exactly the team's code."""


def sigmoid(odds: Any) -> Any:
    return 1 / (1 + np.exp(-odds))


class FixedRanker:
    """Similarity first, then agreement and fit. Its probabilities are an order, not a promise."""

    calibrated = False

    def score(self, columns: Columns) -> tuple[Floats, Floats]:
        merit = (
            columns["cosine"]
            + 0.4 * columns["same_meaning"]
            + 0.3 * columns["shared_words"]
            + 0.2 * columns["words_in_code"]
            + 0.15 * columns["consensus"]
            + 0.05 * columns["test_cover"].clip(0)
            - 0.3 * columns["conflict"]
            - 0.3 * columns["framework"]
            - 0.3 * (columns["values_in_code"] >= 0) * (1 - columns["values_in_code"])
            - 0.15 * np.minimum(2, columns["missing"] + columns["doubts"] + columns["guessed"])
            - 0.3 * np.isin(columns["verifies"], (1, 2))
        ).astype(np.float64)
        return merit, sigmoid(4 * (merit - 1.35))


@dataclass(frozen=True)
class FittedRanker:
    closeness: Forest
    exactness: Forest
    calibration: Floats
    """Slope and intercept on the log-odds, fitted on predictions for unseen files."""
    calibrated = True

    def score(self, columns: Columns) -> tuple[Floats, Floats]:
        rows = _matrix(columns)
        odds = self.exactness.predict(rows)
        slope, intercept = self.calibration
        return _merit(self.closeness.predict(rows), odds), sigmoid(slope * odds + intercept)


def _matrix(columns: Columns) -> Scores:
    return np.stack(list(columns.values()), axis=1).astype(np.float32)


def _merit(closeness: Floats, odds: Floats) -> Floats:
    return np.asarray(closeness + 0.3 * sigmoid(odds))


@dataclass(frozen=True)
class Lesson:
    """One known step's candidates, and how close each came."""

    fold: int
    rows: Scores
    closeness: Scores
    exact: NDArray[np.bool_]


def load_or_fit(gatherer: Gatherer, progress: Progress) -> Ranker:
    kb, recipe = gatherer.catalogue.kb, gatherer.recipe
    if len(gatherer.catalogue.pairs) - gatherer.catalogue.is_framework.sum() < FEWEST_STEPS:
        return FixedRanker()
    # A fit takes a minute, and a few learned pairs hardly change its result. They are left out
    # of the fit until they are a fifth of all pairs, so that `kb learn` keeps the stored ranker.
    steady = [pair for pair in kb.pairs if pair.origin != "learned"]
    if (1 - _LEARNED_SHARE_TO_REFIT) * len(kb) < len(steady) < len(kb):
        kb = kb.subset(steady)
    key = digest(kb.fingerprint, _code_version(), recipe.context, recipe.adapting, recipe.threshold)
    path = kb.cache / "rankers" / f"{key[:32]}.npz"
    try:
        return _load(path)
    except Exception:  # A damaged archive raises whatever zipfile or NumPy meets first.
        log.info("Fitting the ranker to this knowledge base; later runs reuse it.")
    import sklearn.ensemble  # noqa: F401  (its threads can be limited only once it is loaded)
    from threadpoolctl import threadpool_limits

    if kb is not gatherer.catalogue.kb:
        gatherer = Gatherer(Catalogue(kb, progress), recipe, gatherer.members)
    # The work comes in small pieces, and on a busy machine waiting threads slow it tenfold.
    with threadpool_limits(1):
        ranker = fit(list(lessons(gatherer, progress)))
    # It can be fitted again, so a full disk or a rival's clean-up is no reason to stop.
    with suppress(StepsmithError, OSError):
        _store(ranker, path)
    return ranker


@cache
def _code_version() -> str:
    """A stored ranker fits only the features that it was fitted on."""
    reuse, package = Path(__file__).parents[1], Path(__file__).parents[3]
    sources = [*reuse.glob("*/*.py"), *package.glob("english/*.py")]
    others = (
        "codebase/scope.py",
        "codebase/sites.py",
        "generation/planning/outline.py",
        "pycode.py",
    )
    sources += [package / name for name in others]
    return digest(*(path.read_bytes().hex() for path in sorted(sources)))


@dataclass(frozen=True)
class Rehearsal:
    """A known step, asked as if it were new."""

    pair: Pair
    fold: int
    situation: Situation
    pool: Pool
    columns: Columns


def lessons(gatherer: Gatherer, progress: Progress) -> Iterator[Lesson]:
    for rehearsal in rehearsals(gatherer, progress):
        truth = comparable(pycode.normalise(rehearsal.pair.code))
        codes = [candidate.code for candidate in rehearsal.pool.candidates]
        exact = np.array([code == truth for code in codes])
        closeness = likeness(codes, [truth])[:, 0]
        yield Lesson(rehearsal.fold, _matrix(rehearsal.columns), closeness, exact)


def rehearsals(gatherer: Gatherer, progress: Progress) -> Iterator[Rehearsal]:
    catalogue = gatherer.catalogue
    has_files = len(set(catalogue.file_of.tolist())) >= 2 * _FOLDS
    group_of = catalogue.file_of if has_files else catalogue.test_of
    order = [n for n, test in enumerate(catalogue.tests) if test[0].origin != "framework"]
    random.Random(0).shuffle(order)
    done, total = 0, min(_MOST_STEPS, sum(len(catalogue.tests[number]) for number in order))
    for number in order:
        test, group = catalogue.tests[number], group_of[catalogue.test_starts[number]]
        outline = outline_of(test, test, reference=True)
        affinity = affinity_of(outline, catalogue)
        situation = Situation(outline, 0, Scope())
        for pair, task in zip(test, outline.tasks, strict=True):
            if done == total:
                return
            seen = situation if gatherer.recipe.context else situation.alone()
            pool = gatherer.gather(seen, affinity, hidden=group_of == group)
            if pool.candidates:
                columns = describe(pool, seen, affinity, catalogue, gatherer.recipe.context)
                yield Rehearsal(pair, int(group) % _FOLDS, seen, pool, columns)
            situation = situation.after(task.known)
            done += 1
            progress("Rehearsing known steps", done, total)


def fit(taught: list[Lesson]) -> Ranker:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.linear_model import LogisticRegression

    shape = {
        "max_iter": 120,
        "learning_rate": 0.08,
        "max_depth": 6,
        "max_leaf_nodes": MOST_LEAVES,
        "min_samples_leaf": 40,
        "max_features": 0.3,
        "max_bins": 63,
        "l2_regularization": 10.0,
        "early_stopping": False,
        "random_state": 0,
    }
    regressors, classifiers, odds, outcomes = [], [], [], []
    for fold in range(_FOLDS):
        seen = [lesson for lesson in taught if lesson.fold != fold]
        if sum(lesson.exact.any() for lesson in seen) < _FEWEST_MATCHES:
            return FixedRanker()
        rows = np.concatenate([lesson.rows for lesson in seen])
        # Only the order within a step matters, so its mean is taken out.
        gains = np.concatenate([lesson.closeness - lesson.closeness.mean() for lesson in seen])
        exact = np.concatenate([lesson.exact for lesson in seen])
        regressors.append(HistGradientBoostingRegressor(**shape).fit(rows, gains))
        classifiers.append(HistGradientBoostingClassifier(**shape).fit(rows, exact))
        closeness, exactness = Forest.of(regressors[-1:]), Forest.of(classifiers[-1:])
        for lesson in (lesson for lesson in taught if lesson.fold == fold):
            predicted = exactness.predict(lesson.rows)
            chosen = int(np.argmax(_merit(closeness.predict(lesson.rows), predicted)))
            odds.append([predicted[chosen]])
            outcomes.append(lesson.exact[chosen])
    if len(set(outcomes)) < 2:
        return FixedRanker()
    platt = LogisticRegression().fit(odds, outcomes)
    calibration = np.array([platt.coef_[0, 0], platt.intercept_[0]])
    return FittedRanker(Forest.of(regressors), Forest.of(classifiers), calibration)


def _store(ranker: Ranker, path: Path) -> None:
    """An empty archive records that there was too little to fit on."""
    arrays: dict[str, Any] = {}
    if isinstance(ranker, FittedRanker):
        arrays["calibration"] = ranker.calibration
        for name, forest in (("closeness", ranker.closeness), ("exactness", ranker.exactness)):
            arrays |= {f"{name}.{f.name}": getattr(forest, f.name) for f in fields(forest)}
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    write_atomic(path, buffer.getvalue())
    stored = sorted(path.parent.glob("*.npz"), key=lambda other: other.stat().st_mtime)
    for stale in stored[:-_RANKERS_KEPT]:
        stale.unlink(missing_ok=True)


def _load(path: Path) -> Ranker:
    with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as arrays:
        if not arrays.files:
            return FixedRanker()
        closeness, exactness = (
            Forest(*(arrays[f"{name}.{field.name}"] for field in fields(Forest)))
            for name in ("closeness", "exactness")
        )
        return FittedRanker(closeness, exactness, arrays["calibration"])
