"""Faster matrix products on x86 processors, for generating only."""

import torch

ARCHITECTURES = frozenset(
    {"gemma", "gemma3_text", "granite", "llama", "mistral", "phi3", "qwen2", "qwen3", "smollm3"}
)


class _PrepackedLinear(torch.nn.Module):
    """Holds its weights in oneDNN's own layout, which torch otherwise rebuilds at every call."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.bias = linear.bias
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 64)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
            states, self.weight, self.bias, "none", [], ""
        )
        return product


def prepack(model: torch.nn.Module) -> None:
    """Replace the model's linear layers, where this build of torch can run the replacement."""
    weight = next(model.parameters())
    if weight.device.type != "cpu" or not _works(weight.dtype):
        return
    for parent in [module for module in model.modules() if any(module.children())]:
        for name in [name for name, _ in parent.named_children()]:
            if type(child := getattr(parent, name)) is torch.nn.Linear:
                setattr(parent, name, _PrepackedLinear(child))


def _works(dtype: torch.dtype) -> bool:
    # These are the operators of torch's own compiler, which it does not promise to keep.
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    linear, states = torch.nn.Linear(64, 32, dtype=dtype), torch.ones(1, 3, 64, dtype=dtype)
    try:
        return torch.allclose(_PrepackedLinear(linear)(states), linear(states), atol=0.05)
    except (AttributeError, RuntimeError, TypeError):
        return False
