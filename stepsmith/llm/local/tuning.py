"""Teaching a local model to continue prompts as some examples do."""

import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from stepsmith.errors import InputError
from stepsmith.llm.local.loader import load, quiet
from stepsmith.records import Progress, no_progress

_EXAMPLES_A_STEP = 4
_LEARNING_RATE = 2e-4
_WARM_UP = 0.05
# The matrix library compiles a kernel for each new length.
_LENGTH_STEP = 32


def tune(
    name: str,
    examples: Sequence[tuple[str, str]],
    out: Path,
    *,
    epochs: int = 1,
    minutes: float = float("inf"),
    seed: int = 0,
    progress: Progress = no_progress,
) -> int:
    """Train on (prompt, continuation) pairs and save the model. Returns how many it has seen."""
    loaded = load(name)
    model, tokenizer = loaded.model, loaded.tokenizer
    trained = _upper_half(model)
    # The model computes in its own short type; the updates are too small for that to hold.
    masters = [parameter.detach().float().clone() for parameter in trained]
    optimiser = torch.optim.AdamW(masters, lr=_LEARNING_RATE, weight_decay=0.0, fused=True)
    chance = random.Random(seed)
    queue = [pair for _ in range(epochs) for pair in chance.sample(examples, len(examples))]
    started, seen = time.monotonic(), 0
    while (spent := max(seen / len(queue), (time.monotonic() - started) / 60 / minutes)) < 1:
        batch = queue[seen : seen + _EXAMPLES_A_STEP]
        for prompt, continuation in batch:
            _loss(model, tokenizer, prompt, continuation).backward()
        seen += len(batch)
        for master, parameter in zip(masters, trained, strict=True):
            master.grad = None if parameter.grad is None else parameter.grad.float()
            parameter.grad = None
        torch.nn.utils.clip_grad_norm_(masters, 1.0)
        # The rate falls to nothing at whichever comes first, the last example or the time limit.
        rate = min(1.0, (spent + 0.005) / _WARM_UP) * (1 - spent)
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * rate
        optimiser.step()
        with torch.no_grad():
            for master, parameter in zip(masters, trained, strict=True):
                parameter.copy_(master)
        progress("Tuning the model", seen, len(queue))
    with quiet():
        model.save_pretrained(out)
        tokenizer.save_pretrained(out)
    return seen


def _upper_half(model: Any) -> list[torch.nn.Parameter]:
    """Freeze all but the later layers, which spares a third of the work and half the memory."""
    stacks = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]
    if not stacks:
        raise InputError("this model has no stack of layers to tune. Choose another with --model.")
    layers = max(stacks, key=len)
    model.requires_grad_(False)
    upper = layers[len(layers) // 2 :].requires_grad_(True)
    return list(upper.parameters())


def _loss(model: Any, tokenizer: Any, prompt: str, continuation: str) -> Any:
    """On the continuation alone, so only its logits are computed."""
    encoded = tokenizer(prompt + continuation, return_offsets_mapping=True)
    count = sum(end > len(prompt) for _, end in encoded["offset_mapping"])
    tokens = torch.tensor(encoded["input_ids"], device=model.device)
    # No token sees what follows it, so padding at the end changes nothing.
    padded = torch.nn.functional.pad(tokens, (0, -len(tokens) % _LENGTH_STEP))
    places = torch.arange(len(tokens) - count - 1, len(tokens) - 1, device=model.device)
    logits = model(input_ids=padded[None], logits_to_keep=places, use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits[0].float(), tokens[-count:])
