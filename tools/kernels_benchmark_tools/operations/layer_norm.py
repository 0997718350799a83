"""LayerNorm: x[B, S, D], weight[D], bias[D] to (x − mean) / sqrt(var + 1e-5) × weight + bias."""

from typing import Any

import torch

from ..operation import Operation, Workload
from ..sweeps import sweep
from ._hard import outlier_channels
from ._norms import elements, gain, uneven_rows, zero_rows

EPS = 1e-5


def workloads(device_type: str) -> list[dict[str, Any]]:
    name = "LN_B{batch}_S{seq_len}_D{hidden_dim}"
    if device_type == "cpu":
        return sweep(name=name, batch=1, seq_len=[128, 512], hidden_dim=[1024, 4096])
    return sweep(name=name, batch=16, seq_len=[2048, 4096], hidden_dim=[4096, 8192])


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[torch.Tensor, ...]:
    bias = torch.randn(wl["hidden_dim"], dtype=dtype, device=device)
    return uneven_rows(wl, dtype, device), gain(wl, dtype, device), bias


def reference(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + EPS).sqrt() * weight + bias


def baseline(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, EPS)


def _large_means(x: torch.Tensor, *_: torch.Tensor) -> None:
    """As far from zero as leaves the dtype some digits for the spread."""
    x /= ((x.amax(-1, keepdim=True) - x.amin(-1, keepdim=True)) / 6).clamp(min=0.001)
    x += {torch.bfloat16: 30, torch.float16: 200}.get(x.dtype, 1000)


OPERATION = Operation(
    name="layer_norm",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    baseline=baseline,
    # For each element: one for the mean, three for the variance, and three to scale and shift.
    flops=lambda wl: 7 * elements(wl),
    bytes=lambda wl, dtype: 2 * (elements(wl) + wl["hidden_dim"]) * dtype.itemsize,
    parameters=[1, 2],
    hard_values={
        "large means": _large_means,
        "outliers": outlier_channels,
        "rows of zeros": zero_rows,
    },
)
