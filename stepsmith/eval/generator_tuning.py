"""Tuning a small local model on a knowledge base, and measuring what it then adds."""

from dataclasses import replace
from pathlib import Path

from stepsmith.errors import InputError, write_error
from stepsmith.eval.cells import Bench, Cell, run_cell
from stepsmith.eval.runs import Json, compare
from stepsmith.eval.tuning import three_parts
from stepsmith.generation.recipes.stepwise.exercises import exercises
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.curation.holdout import Split
from stepsmith.llm import open_model
from stepsmith.records import Progress, no_progress
from stepsmith.scratch import tuning_folder
from stepsmith.settings import Settings

_MOST_MEASURED = 100


class _ValidationBench(Bench):
    def __init__(self, kb: KnowledgeBase, validation: Split, progress: Progress) -> None:
        super().__init__(progress)
        self._kb, self._validation = kb, validation

    def kb(self, cell: Cell) -> KnowledgeBase:
        return self._kb

    def split(self, cell: Cell) -> Split:
        return self._validation


def tune_generator(
    kb: KnowledgeBase,
    settings: Settings,
    out: Path,
    *,
    epochs: int = 1,
    minutes: float = float("inf"),
    seed: int = 0,
    progress: Progress = no_progress,
) -> Json:
    """It never sees what `eval` holds out, so `eval` can judge the folder afterwards."""
    if out.exists():
        raise InputError(f"{out} exists. Name a new folder for the tuned model.")
    provider, _, name = settings.model.partition(":")
    model = open_model(settings, kb.cache / "replies") if provider == "local" else None
    if model is None or not model.continues:
        raise InputError(
            f"{settings.model} cannot be tuned here. Name a local model of under 3 billion "
            "parameters, such as --model local:HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    test, validation = three_parts(kb.pairs, seed)
    validation = replace(validation, hidden=test.hidden | validation.hidden)
    bench = _ValidationBench(kb, validation, progress)

    def cell(spec: str) -> Cell:
        chosen = replace(settings, kb=kb.path, recipe="full", model=spec)
        return Cell(settings=chosen, limit=_MOST_MEASURED, seed=seed)

    examples = [kb.masker.mask_data(each) for each in exercises(bench.drafter(cell("none")))]
    if not examples:
        raise InputError("there are too few tests to tune on. Add more with `stepsmith kb add`.")
    from stepsmith.llm.local.tuning import tune

    # A folder that is there is whole, and one that cannot be written is refused before the work.
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tuning_folder(out.parent) as scratch:
            folder = scratch / "model"
            seen = tune(
                name, examples, folder, epochs=epochs, minutes=minutes, seed=seed, progress=progress
            )
            folder.rename(out)
    except OSError as error:
        raise write_error(out, error) from None
    spec = f"local:{out.resolve()}"
    alone, tuned = run_cell(cell("none"), bench), run_cell(cell(spec), bench)
    return {
        "folder": str(out),
        "model": spec,
        "base": settings.model,
        "split": test.kind,
        "examples": len(examples),
        "examples_seen": seen,
        "validation": {
            "no_model": alone.summary(),
            "tuned": tuned.summary(),
            "difference": compare(tuned, alone),
        },
    }
