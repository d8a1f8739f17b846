"""Runs many sequences as one unpadded row, each attending to a memory of its own.

transformers lets a model's attention be replaced. Ours keeps the keys and values, so sequences
join, leave and take back wrong guesses at no cost to the others, and the rest of the model
(most of its work) sees one dense matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention

_NAME = "stepsmith_packed"
_GROWTH = 128
_NOT_PLAIN_ATTENTION = ("softcap", "s_aux", "position_bias", "alibi", "head_mask")


@dataclass
class Memory:
    """The keys and values of the tokens that the model has read, by layer."""

    ids: list[int] = field(default_factory=list)
    layers: dict[int, tuple[torch.Tensor, torch.Tensor]] = field(default_factory=dict)

    def write(
        self, layer: int, keys: torch.Tensor, values: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        start = len(self.ids)
        end = start + keys.shape[2]
        held = self.layers.get(layer)
        if held is None or held[0].shape[2] < end:
            old = held or (keys, values)
            held = self.layers[layer] = _resized(old[0], start, end), _resized(old[1], start, end)
        held[0][:, :, start:end] = keys
        held[1][:, :, start:end] = values
        return held[0][:, :, :end], held[1][:, :, :end]

    def copy(self, length: int, *, room: int) -> "Memory":
        layers = {
            layer: (_resized(keys, length, room), _resized(values, length, room))
            for layer, (keys, values) in self.layers.items()
        }
        return Memory(self.ids[:length], layers)

    def bytes_per_token(self) -> int:
        return sum(part[:, :, 0].nbytes for pair in self.layers.values() for part in pair)


def _resized(states: torch.Tensor, kept: int, needed: int) -> torch.Tensor:
    grown = states.new_empty(1, states.shape[1], needed + _GROWTH, states.shape[3])
    grown[:, :, :kept] = states[:, :, :kept]
    return grown


@dataclass
class Feed:
    memory: Memory
    ids: list[int]
    scored: int
    """How many of the last tokens need the scores of their successor."""
    mask: torch.Tensor | None = None


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: object,
    *,
    feeds: Sequence[Feed],
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: object,
) -> tuple[torch.Tensor, None]:
    if any(options.get(name) is not None for name in _NOT_PLAIN_ATTENTION):
        raise NotImplementedError("this model's attention is not a plain dot product")
    sizes = [len(feed.ids) for feed in feeds]
    outputs = []
    parts = (torch.split(states, sizes, 2) for states in (query, key, value))
    for feed, queries, keys, values in zip(feeds, *parts, strict=True):
        keys, values = feed.memory.write(module.layer_idx, keys, values)
        outputs.append(_attend_one(feed, queries, keys, values, scaling, sliding_window))
    return torch.cat([output.transpose(1, 2) for output in outputs], 1), None


def _attend_one(
    feed: Feed,
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    scale: float | None,
    window: int | None,
) -> torch.Tensor:
    _, heads, new, _ = queries.shape
    _, shared_heads, total, _ = keys.shape
    if window is not None and total <= window:
        window = None
    if new == total and window is None:
        return scaled_dot_product_attention(
            queries, keys, values, is_causal=True, scale=scale, enable_gqa=True
        )
    # Heads that share their keys go in as extra rows, so the keys are read once.
    group = heads // shared_heads
    mask = None
    if window is not None:
        mask = _mask(queries, total, group, window)
    elif new > 1:
        mask = feed.mask = _mask(queries, total, group, total) if feed.mask is None else feed.mask
    rows = queries.reshape(1, shared_heads, group * new, -1)
    output = scaled_dot_product_attention(rows, keys, values, attn_mask=mask, scale=scale)
    return output.reshape(1, heads, new, -1)


def _mask(queries: torch.Tensor, total: int, group: int, window: int) -> torch.Tensor:
    places = torch.arange(total, device=queries.device)
    distance = places[-queries.shape[2] :, None] - places
    hidden = (distance < 0) | (distance >= window)
    return queries.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf).repeat(group, 1)


def forward(model: Any, feeds: Sequence[Feed]) -> Sequence[torch.Tensor]:
    """Read each feed's tokens into its memory, and give the scores that it asked for."""
    ids: list[int] = []
    positions: list[int] = []
    scored: list[int] = []
    for feed in feeds:
        ids += feed.ids
        positions += range(len(feed.memory.ids), len(feed.memory.ids) + len(feed.ids))
        scored += range(len(ids) - feed.scored, len(ids))
    logits = model(
        input_ids=torch.tensor([ids], device=model.device),
        position_ids=torch.tensor([positions], device=model.device),
        logits_to_keep=torch.tensor(scored, device=model.device),
        use_cache=False,
        feeds=feeds,
    ).logits[0]
    for feed in feeds:
        feed.memory.ids += feed.ids
    return tuple(logits.float().cpu().split([feed.scored for feed in feeds]))


def enable(model: Any, sample: list[int]) -> int:
    """Switch the model over, if it then scores a sample as before.

    Returns the bytes of memory that a token takes, or 0 where the model stays as it was.
    """
    config = model.config.get_text_config()
    kinds = set(getattr(config, "layer_types", None) or ())
    # These position schemes go by the longest sequence, which would let batch mates interfere.
    by_length = any(
        k in str(getattr(config, "rope_parameters", "")) for k in ("dynamic", "longrope")
    )
    if by_length or kinds - {"full_attention", "sliding_attention"}:
        return 0
    original = model.config._attn_implementation
    expected = model(input_ids=torch.tensor([sample], device=model.device)).logits[0, -2:]
    expected = expected.float().cpu().softmax(-1)
    transformers.AttentionInterface.register(_NAME, _attend)
    memory, other = Memory(), Memory()
    try:
        model.set_attn_implementation(_NAME)
        forward(model, [Feed(other, sample[::-1], 1), Feed(memory, sample[:-2], 1)])
        _, scores = forward(model, [Feed(other, sample[:1], 1), Feed(memory, sample[-2:], 2)])
        tolerance = 1e-3 if model.dtype == torch.float32 else 0.2
        every_layer = len(memory.layers) == config.num_hidden_layers
        if every_layer and (scores.softmax(-1) - expected).abs().sum(-1).max() < tolerance:
            return memory.bytes_per_token()
    except Exception:  # An architecture may object in any way; plain generation still serves it.
        pass
    model.set_attn_implementation(original)
    return 0
