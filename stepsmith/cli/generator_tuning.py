"""`stepsmith kb finetune --generator`."""

from pathlib import Path

from stepsmith.cli.console import counted, progress_display, show, show_json
from stepsmith.settings import Settings


def finetune_generator(
    settings: Settings,
    out: Path | None,
    epochs: int | None,
    minutes: float | None,
    seed: int,
    as_json: bool,
) -> None:
    from stepsmith.eval.generator_tuning import tune_generator
    from stepsmith.eval.wording import with_interval
    from stepsmith.kb import KnowledgeBase

    kb = KnowledgeBase.open(settings.kb, embedder=settings.embedder)
    with progress_display() as progress:
        result = tune_generator(
            kb,
            settings,
            out or kb.path / "generator",
            epochs=epochs or 1,
            minutes=minutes or float("inf"),
            seed=seed,
            progress=progress,
        )
    if as_json:
        show_json(result)
        return
    alone, tuned, difference = result["validation"].values()
    show(f"Tuned on {counted(result['examples_seen'], 'example')}, into {result['folder']}.")
    show(
        f"LCS on {counted(tuned['n'], 'validation step')}: {tuned['lcs']:.3f} with it and "
        f"{alone['lcs']:.3f} with no model: {with_interval(difference, 'lcs', '+')}."
    )
    show(f"To use it: --model {result['model']}")
