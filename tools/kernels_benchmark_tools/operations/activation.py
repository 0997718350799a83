"""SwiGLU: x[T, 2D] to silu(first half) × second half."""

from typing import Any

import torch

from ..operation import Operation, Workload
from ..sweeps import sweep


def workloads(device_type: str) -> list[dict[str, Any]]:
    name = device_type + "_T{num_tokens}_D{hidden_dim}"
    return sweep(name=name, num_tokens=[128, 256, 512], hidden_dim=[768, 1024, 2048])


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[torch.Tensor]:
    return (torch.randn(wl["num_tokens"], 2 * wl["hidden_dim"], dtype=dtype, device=device),)


def reference(x: torch.Tensor) -> torch.Tensor:
    gate, up = x.chunk(2, dim=-1)
    return gate * gate.sigmoid() * up


def baseline(x: torch.Tensor) -> torch.Tensor:
    width = x.shape[-1] // 2
    return torch.nn.functional.silu(x[..., :width]) * x[..., width:]


def _outliers(x: torch.Tensor) -> None:
    """Gates on both sides of the range of `exp` in float32."""
    x[:, : x.shape[1] // 2 : 3] *= 100


OPERATION = Operation(
    name="activation",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    baseline=baseline,
    # For each output: a negation, an exponential, a sum, a quotient and a product.
    flops=lambda wl: 5 * wl["num_tokens"] * wl["hidden_dim"],
    bytes=lambda wl, dtype: 3 * wl["num_tokens"] * wl["hidden_dim"] * dtype.itemsize,
    hard_values={"outliers": _outliers},
)
