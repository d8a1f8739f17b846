"""Writes a model of the Llama family as an ONNX graph that multiplies in 8-bit integers.

Whole rows share one scale, which is what lets ONNX Runtime use its fastest matrix product. A few
channels of a language model are far larger than the rest and would take all of that range, so
weights and inputs are both turned by a Hadamard matrix first. That leaves their product as it
was, and spreads each large channel over its neighbours (Ashkboos et al., "QuaRot", 2024).
"""

import math
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from scipy.linalg import hadamard

from stepsmith.llm.local.weights import Weights

GRAPH, MATRICES = "model.onnx", "matrices.bin"
_FAMILY = frozenset({"granite", "llama", "mistral", "qwen2", "qwen3", "smollm3"})
_CHANNELS_TURNED_TOGETHER = 64
# Processors without VNNI add pairs of products in 16 bits, and larger weights would overflow that.
_LARGEST_WEIGHT = 63
_ROWS_AT_ONCE = 512
_ALIGNMENT = 2**16  # Windows maps a file only at such offsets.
_CONTRIB = "com.microsoft"


def can_convert(config: Any) -> bool:
    return (
        config.model_type in _FAMILY
        and config.hidden_act == "silu"
        and config.rope_parameters["rope_type"] == "default"
        and head_size(config) % 16 == 0
        and not getattr(config, "sliding_window", None)
        and not getattr(config, "quantization_config", None)
    )


def head_size(config: Any) -> int:
    usual = config.hidden_size // config.num_attention_heads
    return int(getattr(config, "head_dim", None) or usual)


def convert(config: Any, weights: Weights, folder: Path) -> None:
    """It holds one matrix at a time, so it needs less memory than running the model does."""
    with (folder / MATRICES).open("wb") as matrices:
        model = _Graph(config, weights, matrices).build()
    onnx.save(model, folder / GRAPH)


class _Graph:
    """It takes the embeddings of new tokens, and gives the scores after those from `first` on."""

    def __init__(self, config: Any, weights: Weights, matrices: BinaryIO) -> None:
        self._config = config
        self._weights = weights
        self._matrices = matrices
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names: Iterator[str] = (f"v{number}" for number in count())

    def build(self) -> onnx.ModelProto:
        config, layers = self._config, range(self._config.num_hidden_layers)
        states = self._times("embeddings", getattr(config, "embedding_multiplier", 1))
        for layer in layers:
            states = self._add_to(states, self._attention(states, layer))
            if layer == layers[-1]:
                states = self._op("Slice", states, "first", self._ints(2**31), self._ints(1))
            states = self._add_to(states, self._feed_forward(states, f"model.layers.{layer}"))
        head = "model.embed_tokens" if config.tie_word_embeddings else "lm_head"
        scores = self._linear(self._norm(states, "model.norm"), config.hidden_size)(head)
        scores = self._times(scores, 1 / getattr(config, "logits_scaling", 1))
        self._nodes.append(helper.make_node("Identity", [scores], ["scores"]))

        def tensor(name: str, *shape: int | str, kind: int = TensorProto.FLOAT) -> Any:
            return helper.make_tensor_value_info(name, kind, shape)

        memory = [f"{part}{layer}" for layer in layers for part in ("keys", "values")]
        shape = (1, config.num_key_value_heads, "room", head_size(config))
        inputs = [
            tensor("embeddings", 1, "new", config.hidden_size),
            tensor("first", 1, kind=TensorProto.INT64),
            tensor("last_place", 1, kind=TensorProto.INT32),
            tensor("length", 1, kind=TensorProto.INT32),
            *(tensor(name, "room", head_size(config) // 2) for name in ("cos", "sin")),
            *(tensor(name, *shape) for name in memory),
        ]
        outputs = [
            tensor("scores", 1, "scored", config.vocab_size),
            *(tensor(f"new_{name}", *shape) for name in memory),
        ]
        return helper.make_model(
            helper.make_graph(self._nodes, "model", inputs, outputs, self._constants),
            ir_version=10,
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)],
        )

    def _attention(self, states: str, layer: int) -> str:
        config, name = self._config, f"model.layers.{layer}.self_attn"
        normed = self._norm(states, f"model.layers.{layer}.input_layernorm")
        project = self._linear(normed, config.hidden_size)
        query, key, value = (project(f"{name}.{part}_proj") for part in "qkv")
        if config.model_type == "qwen3":
            query = self._norm_each_head(query, f"{name}.q_norm")
            key = self._norm_each_head(key, f"{name}.k_norm")
        # In SmolLM3, every fourth layer is told no positions.
        rotates = config.no_rope_layers[layer] if config.model_type == "smollm3" else 1
        memory, attended = [f"keys{layer}", f"values{layer}"], next(self._names)
        node = helper.make_node(
            "GroupQueryAttention",
            [query, key, value, *memory, "last_place", "length", *["cos", "sin"] * rotates],
            [attended, *(f"new_{part}" for part in memory)],
            domain=_CONTRIB,
            num_heads=config.num_attention_heads,
            kv_num_heads=config.num_key_value_heads,
            scale=float(getattr(config, "attention_multiplier", head_size(config) ** -0.5)),
            do_rotary=rotates,
        )
        self._nodes.append(node)
        width = config.num_attention_heads * head_size(config)
        return self._linear(attended, width)(f"{name}.o_proj")

    def _feed_forward(self, states: str, layer: str) -> str:
        normed = self._norm(states, f"{layer}.post_attention_layernorm")
        project = self._linear(normed, self._config.hidden_size)
        gate = self._op("QuickGelu", project(f"{layer}.mlp.gate_proj"), domain=_CONTRIB, alpha=1.0)
        inner = self._op("Mul", gate, project(f"{layer}.mlp.up_proj"))
        return self._linear(inner, self._config.intermediate_size)(f"{layer}.mlp.down_proj")

    def _linear(self, states: str, width: int) -> Callable[[str], str]:
        """Rounds the states to 8 bits, and gives a function that applies a named layer to them."""
        size = math.gcd(width, _CHANNELS_TURNED_TOGETHER)
        turn = (hadamard(size) / math.sqrt(size)).astype(np.float32)
        groups = self._op("Reshape", states, self._ints(-1, size))
        turned = self._op("MatMul", groups, self._constant(turn))
        turned = self._op("Reshape", turned, self._ints(1, -1, width))
        largest = self._op("ReduceMax", self._op("Abs", turned), axes=[2])
        largest = self._op("Add", largest, self._constant(np.float32(1e-12)))
        step, zero = self._constant(np.float32(1 / 127)), self._constant(np.uint8(128))
        rounded = self._op("QuantizeLinear", self._op("Div", turned, largest), step, zero)

        def apply(name: str) -> str:
            matrix, scales = self._rounded_matrix(f"{name}.weight", torch.from_numpy(turn))
            operands = (rounded, matrix, step, scales, zero)
            product = self._op("MatMulIntegerToFloat", *operands, domain=_CONTRIB)
            product = self._op("Mul", product, largest)
            if f"{name}.bias" in self._weights:
                return self._op("Add", product, self._vector(f"{name}.bias"))
            return product

        return apply

    def _rounded_matrix(self, name: str, turn: torch.Tensor) -> tuple[str, str]:
        height, width = self._weights.shape(name)
        matrix, scales = torch.empty(width, height, dtype=torch.int8), torch.empty(height)
        for first in range(0, height, _ROWS_AT_ONCE):
            rows = slice(first, min(height, first + _ROWS_AT_ONCE))
            turned = (self._weights.rows(name, rows).view(-1, len(turn)) @ turn).view(-1, width)
            scales[rows] = turned.abs().amax(1).clamp(min=1e-12) / _LARGEST_WEIGHT
            matrix[:, rows] = turned.div_(scales[rows, None]).round_().to(torch.int8).T
        self._matrices.write(bytes(-self._matrices.tell() % _ALIGNMENT))
        stored = TensorProto(name=next(self._names), data_type=TensorProto.INT8, dims=matrix.shape)
        stored.data_location = TensorProto.EXTERNAL
        place = {"location": MATRICES, "offset": self._matrices.tell(), "length": matrix.numel()}
        for key, value in place.items():
            stored.external_data.add(key=key, value=str(value))
        self._matrices.write(matrix.numpy().data)
        self._constants.append(stored)
        return stored.name, self._constant(scales.numpy())

    def _norm(self, states: str, name: str) -> str:
        gains, epsilon = self._vector(f"{name}.weight"), self._config.rms_norm_eps
        return self._op("SimplifiedLayerNormalization", states, gains, axis=-1, epsilon=epsilon)

    def _norm_each_head(self, states: str, name: str) -> str:
        heads = self._op("Reshape", states, self._ints(1, -1, head_size(self._config)))
        return self._op("Reshape", self._norm(heads, name), self._op("Shape", states))

    def _add_to(self, states: str, change: str) -> str:
        weight = getattr(self._config, "residual_multiplier", 1)
        return self._op("Add", states, self._times(change, weight))

    def _times(self, states: str, factor: float) -> str:
        if factor == 1:
            return states
        return self._op("Mul", states, self._constant(np.float32(factor)))

    def _op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = next(self._names)
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def _vector(self, name: str) -> str:
        return self._constant(self._weights.rows(name, slice(None)).numpy())

    def _ints(self, *values: int) -> str:
        return self._constant(np.array(values, np.int64))

    def _constant(self, value: NDArray[Any] | np.generic) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self._constants[-1].name
