"""RMSNorm: x[B, S, D], weight[D] to x / sqrt(mean(x²) + 1e-6) × weight."""

from typing import Any

import torch

from ..operation import Operation, Workload
from ..sweeps import sweep
from ._hard import outlier_channels
from ._norms import elements, gain, uneven_rows, zero_rows

EPS = 1e-6


def workloads(device_type: str) -> list[dict[str, Any]]:
    name = device_type + "_S{seq_len}_D{hidden_dim}"
    if device_type == "cpu":
        return sweep(name=name, batch=1, seq_len=[128, 256, 512], hidden_dim=[768, 1024])
    return sweep(name=name, batch=1, seq_len=[512, 1024, 2048], hidden_dim=[2048, 4096, 8192])


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[torch.Tensor, ...]:
    return uneven_rows(wl, dtype, device), gain(wl, dtype, device)


def reference(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x / (x.square().mean(-1, keepdim=True) + EPS).sqrt() * weight


def baseline(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.rms_norm(x, weight.shape, weight, EPS)


OPERATION = Operation(
    name="rms_norm",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    baseline=baseline,
    # For each element: a square, a sum and two products.
    flops=lambda wl: 4 * elements(wl),
    bytes=lambda wl, dtype: (2 * elements(wl) + wl["hidden_dim"]) * dtype.itemsize,
    parameters=[1],
    # Four products and three sums or differences, and two more products for the scale.
    backward_flops=lambda wl: 9 * elements(wl),
    backward_bytes=lambda wl, dtype: (3 * elements(wl) + 2 * wl["hidden_dim"]) * dtype.itemsize,
    hard_values={"outliers": outlier_channels, "rows of zeros": zero_rows},
)
