"""Tuning an embedder so that each step lies near its own code and far from other code."""

import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from stepsmith import pycode
from stepsmith.errors import InputError, import_extra, write_error
from stepsmith.files import FORMAT, check_format, digest, read_text, write_atomic
from stepsmith.masking import Masker
from stepsmith.records import Pair, Progress, no_progress
from stepsmith.retrieval.models import SentenceTransformerModel
from stepsmith.scratch import tuning_folder

EPOCHS = 1
FEWEST_PAIRS = 8
_MASKER = Masker()
_RECORD = "stepsmith.json"
_BATCH = 32
_LEARNING_RATE = 5e-5
# Time grows with length, and the opening of a step's code says most about it.
_TOKENS_IN_TRAINING = 64


def tune(
    base: str,
    pairs: Sequence[Pair],
    folder: Path,
    *,
    epochs: int = EPOCHS,
    seed: int = 0,
    progress: Progress = no_progress,
) -> None:
    """Train with multiple negatives ranking loss. `folder` appears only once it is complete."""
    examples = dict.fromkeys((pair.step, pycode.normalise(pair.code)) for pair in pairs)
    if len(examples) < FEWEST_PAIRS:
        raise InputError(
            f"tuning needs {FEWEST_PAIRS} distinct training pairs, and has {len(examples)}. "
            "Add more with `stepsmith kb add`."
        )
    for module in ("datasets", "accelerate"):
        import_extra(module, "train")
    # Loaded as every embedder is: from the disk if it is there, and with the same errors.
    model = SentenceTransformerModel(base)._model
    length = model.max_seq_length
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tuning_folder(folder.parent) as scratch:
            model.max_seq_length = min(length or _TOKENS_IN_TRAINING, _TOKENS_IN_TRAINING)
            _train(model, list(examples), str(scratch), epochs, seed % 2**32, progress)
            model.max_seq_length = length
            tuned = scratch / "model"
            model.save(str(tuned), create_model_card=False)
            seen = sorted(set(map(_print_of, pairs)))
            record = {"format": FORMAT, "base": base, "trained_on": seen}
            write_atomic(tuned / _RECORD, json.dumps(record))
            shutil.move(tuned, folder)
    except OSError as error:
        raise write_error(folder, error) from error


def _train(
    model: Any,
    examples: list[tuple[str, str]],
    scratch: str,
    epochs: int,
    seed: int,
    progress: Progress,
) -> None:
    import torch
    from datasets import Dataset
    from sentence_transformers import (
        SentenceTransformerTrainer,
        SentenceTransformerTrainingArguments,
    )
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
    from transformers import PrinterCallback, TrainerCallback

    class Reporter(TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            progress("Tuning the embedder", state.global_step, state.max_steps)

    steps, codes = zip(*examples, strict=True)
    # With examples of its own, the model card draws no progress bar to collect some.
    model.model_card_data.widget = [{"text": steps[0]}]
    on_cpu = model.device.type == "cpu"
    # bfloat16 halves the time on a processor that has it, and is slower on any other.
    has_bfloat16 = on_cpu and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    trainer = SentenceTransformerTrainer(
        model=model,
        args=SentenceTransformerTrainingArguments(
            output_dir=scratch,
            num_train_epochs=epochs,
            per_device_train_batch_size=_BATCH,
            learning_rate=_LEARNING_RATE,
            warmup_steps=0.1,
            # A step or a piece of code that is twice in a batch would count as its own negative.
            batch_sampler="no_duplicates",
            seed=seed,
            use_cpu=on_cpu,
            bf16=has_bfloat16,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
            dataloader_pin_memory=False,
        ),
        train_dataset=Dataset.from_dict({"anchor": steps, "positive": codes}),
        loss=MultipleNegativesRankingLoss(model),
        callbacks=[Reporter()],
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()


def base_of(name: str) -> str:
    """The embedder that this one was tuned from, or itself."""
    return str(_record(name).get("base", name))


def has_seen(name: str, pairs: Iterable[Pair]) -> bool:
    """Whether `tune` trained this embedder on any of the pairs."""
    seen = set(_record(name).get("trained_on", ()))
    return bool(seen) and any(_print_of(pair) in seen for pair in pairs)


def _print_of(pair: Pair) -> str:
    # These hashes are committed, and must give no way to test a guess at a password.
    return digest(pair.file, pair.test, *_MASKER.mask_data((pair.step, pair.code)))[:12]


def _record(name: str) -> dict[str, Any]:
    path = Path(name, _RECORD)
    if not path.is_absolute() or not path.is_file():
        return {}
    try:
        record = dict(json.loads(read_text(path)))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged. Restore it, or tune the embedder again.") from None
    check_format(record, path)
    return record
