"""Loads a causal language model and its tokenizer, for generating or for training."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import logging as transformers_logging

from stepsmith.errors import InputError
from stepsmith.llm.local.source import model_folder
from stepsmith.llm.remote import brief


@dataclass(frozen=True)
class Loaded:
    tokenizer: Any
    model: Any


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        check = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
        native = device.type == "cpu" and check is not None and check()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def quiet() -> Iterator[None]:
    """Keep transformers' advice and progress bars off standard error."""
    verbosity = transformers_logging.get_verbosity()
    bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity(transformers_logging.CRITICAL)
    transformers_logging.disable_progress_bar()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()


def load(name: str, models: Path | None = None, *, dtype: torch.dtype | None = None) -> Loaded:
    """A hub ID or a folder, on the best device. It runs no code from there and reads no pickle."""
    device = best_device()
    with quiet():
        folder = model_folder(name, models)
        options = {"local_files_only": True, "trust_remote_code": False}
        try:
            model, report = transformers.AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=dtype or best_dtype(device),
                use_safetensors=True,
                output_loading_info=True,
                **options,
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **options)
            model.to(device).eval()
        except Exception as error:  # Each file format's reader has errors of its own.
            raise InputError(
                f"cannot load local:{name}: {brief(error)}. It must be a causal language model "
                "with safetensors weights, whole, that fits in memory."
            ) from None
    # transformers fills both gaps in silence: with random weights, and with an empty vocabulary.
    if report["missing_keys"] or not tokenizer.encode("step", add_special_tokens=False):
        lacking = "some weights" if report["missing_keys"] else "its tokenizer"
        raise InputError(f"local:{name} lacks {lacking}. Name a whole causal language model.")
    return Loaded(tokenizer, model)
