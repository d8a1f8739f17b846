"""Tuning a knowledge base's embedder, and keeping it only if retrieval gets better."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stepsmith import pycode
from stepsmith.errors import InputError
from stepsmith.eval.runs import Json, estimate
from stepsmith.eval.statistics import Floats, units_of
from stepsmith.files import digest
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.curation.holdout import Split, split_pairs
from stepsmith.llm.local.provider import share_the_processor
from stepsmith.metrics import best_scores
from stepsmith.records import Pair, Progress, no_progress
from stepsmith.retrieval import NO_EMBEDDER, CachedEmbedder, open_embedder
from stepsmith.retrieval.finetune import EPOCHS, base_of, tune
from stepsmith.scratch import tuning_folder

log = logging.getLogger(__name__)

DEPTHS = {"nearest": 1, "best_of_5": 5}
_CODE_CHARACTERS = 250


def tune_embedder(
    kb: KnowledgeBase,
    *,
    out: Path | None = None,
    epochs: int = EPOCHS,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Json:
    """The tuned embedder goes to `out`; without one it is kept only if it is adopted."""
    if kb.embedder.in_use == NO_EMBEDDER:
        raise InputError("there is no embedder to tune. Choose one: stepsmith kb embedder NAME")
    if out and out.exists():
        raise InputError(f"{out} exists. Name a new folder for the tuned embedder.")
    test, validation = three_parts(kb.pairs, seed)
    with tuning_folder(kb.cache) as scratch:
        folder = (out or scratch / "model").resolve()
        base = base_of(kb.embedder.name)
        share_the_processor()
        tune(base, validation.training, folder, epochs=epochs, seed=seed, progress=progress)
        tuned = open_embedder(str(folder), kb.cache if out else scratch)
        parts = {"validation": validation, "test": test}
        result: Json = {
            name: _comparison(kb.subset(validation.training), tuned, part.held_out, progress)
            for name, part in parts.items()
        }
        adopted = wins(result["validation"])
        if adopted and not out:
            kept = kb.path / f"embedder-{digest(tuned.fingerprint)[:8]}"
            folder = Path(shutil.move(folder, kept))
    if adopted:
        kb.switch_embedder(str(folder), progress=progress)
    return {
        "adopted": adopted,
        "folder": str(folder) if adopted or out else None,
        "embedder": kb.embedder.name,
        "split": test.kind,
        "training_pairs": len(validation.training),
        **result,
    }


def three_parts(pairs: Sequence[Pair], seed: int) -> tuple[Split, Split]:
    """The test part is what `eval` holds out, so that `eval` can judge the tuned embedder too."""
    try:
        test = split_pairs(pairs, "file", seed=seed)
    except InputError:
        test = split_pairs(pairs, "random", seed=seed)
        log.warning("there are too few files to split by, so the pairs are split at random.")
    for fold in (1, 2, 3, 4) if test.kind == "file" else ():
        try:
            return test, split_pairs(test.training, "file", fold=fold)
        except InputError:
            continue
    return test, split_pairs(test.training, "random", seed=seed)


def wins(comparison: Json) -> bool:
    """A gain within the noise is not worth a slower start and 90 MB of weights."""
    gains = [comparison[name]["difference"] for name in DEPTHS]
    is_clear = any(gain["intervals"]["lcs"][0] > 0 for gain in gains)
    return is_clear and all(gain["lcs"] > 0 for gain in gains)


def _comparison(
    known: KnowledgeBase, tuned: CachedEmbedder, asked: list[Pair], progress: Progress
) -> Json:
    retuned = known.subset(known.pairs)
    retuned.embedder = tuned
    units = units_of([(pair.file, pair.test) for pair in asked])
    result: Json = {"n": len(asked)}
    for name, depth in DEPTHS.items():
        before, after = (_retrieval(each, asked, depth, progress) for each in (known, retuned))
        sides = {"before": before, "after": after, "difference": after - before}
        result[name] = {side: estimate(scores, units) for side, scores in sides.items()}
    result["finds_own_code"] = {
        "before": _finds_own_code(known.embedder, asked),
        "after": _finds_own_code(tuned, asked),
    }
    return result


def _retrieval(known: KnowledgeBase, asked: list[Pair], k: int, progress: Progress) -> Floats:
    known.prepare(progress=progress)
    found = known.search_many([pair.step for pair in asked], k=k)
    return np.array(
        [
            best_scores((match.pair.code for match in matches), pair.code)
            for pair, matches in zip(asked, found, strict=True)
        ]
    )


def _finds_own_code(embedder: CachedEmbedder, pairs: list[Pair]) -> float:
    """What the loss trains: the share of steps that lie nearer to their code than to any other."""
    codes = [pycode.normalise(pair.code)[:_CODE_CHARACTERS] for pair in pairs]
    steps = embedder.embed([pair.step for pair in pairs], store=False)
    nearest = (steps @ embedder.embed(codes, store=False).T).argmax(axis=1)
    return float(
        np.mean([codes[place] == code for place, code in zip(nearest, codes, strict=True)])
    )
