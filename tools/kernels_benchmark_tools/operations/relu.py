"""ReLU: x[T, D] to max(x, 0)."""

from typing import Any

import torch

from ..operation import Operation, Workload
from ..sweeps import sweep
from ._hard import outlier_channels


def workloads(device_type: str) -> list[dict[str, Any]]:
    name = device_type + "_T{num_tokens}_D{hidden_dim}"
    if device_type == "cpu":
        return sweep(name=name, num_tokens=[128, 1024], hidden_dim=[768, 2048])
    return sweep(name=name, num_tokens=[128, 512, 1024, 2048], hidden_dim=[768, 1024, 2048, 4096])


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[torch.Tensor]:
    """Mostly negative, so that even a slight leak stands out from bfloat16's rounding."""
    x = torch.randn(wl["num_tokens"], wl["hidden_dim"], device=device) - 0.5
    return (x.to(dtype),)


def reference(x: torch.Tensor) -> torch.Tensor:
    return x.clamp(min=0)


OPERATION = Operation(
    name="relu",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    baseline=torch.relu,
    flops=lambda wl: wl["num_tokens"] * wl["hidden_dim"],
    bytes=lambda wl, dtype: 2 * wl["num_tokens"] * wl["hidden_dim"] * dtype.itemsize,
    hard_values={"outliers": outlier_channels},
)
