"""all-MiniLM-L6-v2's published weights as an ONNX graph that multiplies in 8 bits.

onnxruntime's own quantiser gives a whole batch one scale, so a step's vector would depend on the
steps embedded with it, and it strays twenty times as far. Here each token has a scale of its own.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load

from stepsmith.files import read_bytes
from stepsmith.retrieval.models import damaged

_WEIGHTS_SHA256 = "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"
_LAYERS, _HEADS, _EPSILON = 6, 12, 1e-12
_FUSED = "com.microsoft"
_FUSED_OPERATORS = ("BiasGelu", "MatMulIntegerToFloat", "MultiHeadAttention")
_PEAK = 127

# A few dimensions hold values far above the others, and would use up the 8 bits. Turning inputs
# and weights by the same Hadamard matrix spreads those out, and leaves their product as it was.
_FOUR = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]], np.float32) / 2
_ROTATION = np.kron(_FOUR, _FOUR)

Array = NDArray[Any]


def quantised_graph(weights: Path) -> bytes:
    """It takes `input_ids` with no padding, and gives a state for each token."""
    # The graph outlives the weights, so it is never built from any but the published ones.
    data = read_bytes(weights)
    if hashlib.sha256(data).hexdigest() != _WEIGHTS_SHA256:
        raise damaged(weights)
    builder = _Builder(load(data))
    states = builder.embeddings("input_ids")
    for layer in range(_LAYERS):
        states = builder.layer(states, f"encoder.layer.{layer}")
    graph = helper.make_graph(
        builder.nodes,
        "minilm",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info(states, TensorProto.FLOAT, None)],
        builder.constants,
    )
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
    return bytes(helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString())


class _Builder:
    """Each method adds nodes, and returns the name of their output."""

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def embeddings(self, ids: str) -> str:
        words, places, kinds = (
            self.weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        found = self.add("Gather", words.astype(np.float16), ids)
        found = self.add("Cast", found, to=TensorProto.FLOAT)
        start, end = np.array([0], np.int64), self.add("Shape", ids, start=1)
        placed = self.add("Slice", places + kinds[0], start, end)
        norm = self.parameters("embeddings.LayerNorm")
        summed = self.add("Add", found, placed)
        return self.add("LayerNormalization", summed, *norm, epsilon=_EPSILON)

    def layer(self, states: str, name: str) -> str:
        parts = [self.parameters(f"{name}.attention.self.{p}") for p in ("query", "key", "value")]
        weight, bias = map(np.concatenate, zip(*parts, strict=True))
        together = self.product(states, weight)
        apart = [f"{together}.{part}" for part in range(len(parts))]
        self.nodes.append(helper.make_node("Split", [together], apart, axis=-1))
        attended = self.add("MultiHeadAttention", *apart, bias, num_heads=_HEADS)
        states = self.output(attended, states, f"{name}.attention.output")
        weight, bias = self.parameters(f"{name}.intermediate.dense")
        widened = self.add("BiasGelu", self.product(states, weight), bias)
        return self.output(widened, states, f"{name}.output")

    def output(self, states: str, residual: str, name: str) -> str:
        weight, bias = self.parameters(f"{name}.dense")
        # Apart, these take less time than onnxruntime's SkipLayerNormalization.
        summed = self.add("Sum", self.product(states, weight), bias, residual)
        norm = self.parameters(f"{name}.LayerNorm")
        return self.add("LayerNormalization", summed, *norm, epsilon=_EPSILON)

    def product(self, states: str, weight: Array) -> str:
        """`states @ weight.T`."""
        blocks = self.add("Reshape", states, np.array([-1, len(_ROTATION)], np.int64))
        turned = self.add("MatMul", blocks, _ROTATION)
        turned = self.add("Reshape", turned, self.add("Shape", states))
        peaks = self.add("ReduceMax", self.add("Abs", turned), axes=[-1])
        step, zero = np.array(1 / _PEAK, np.float32), np.array(_PEAK + 1, np.uint8)
        scaled = self.add("Mul", turned, self.add("Reciprocal", peaks))
        rounded = self.add("QuantizeLinear", scaled, step, zero)

        exact = weight.astype(np.float64).reshape(-1, len(_ROTATION)) @ _ROTATION
        columns = exact.reshape(weight.shape).T
        steps = (np.abs(columns).max(axis=0) / _PEAK).astype(np.float32)
        whole = np.round(columns / steps).astype(np.int8)
        zeros = np.zeros(len(steps), np.int8)
        product = self.add("MatMulIntegerToFloat", rounded, whole, step, steps, zero, zeros)
        return self.add("Mul", product, peaks)

    def parameters(self, name: str) -> tuple[Array, Array]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def add(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        output = f"node{len(self.nodes)}"
        domain = _FUSED if operator in _FUSED_OPERATORS else ""
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def constant(self, value: Array) -> str:
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name
