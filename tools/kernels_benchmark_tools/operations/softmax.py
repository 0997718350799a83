"""Softmax over the last axis of x[R, C]."""

from typing import Any

import torch
from torch import Tensor

from ..operation import Operation, Workload
from ..sweeps import sweep
from ._hard import masked_blocks


def workloads(device_type: str) -> list[dict[str, Any]]:
    if device_type == "cpu":
        return sweep(name="cpu_R{rows}_C{cols}", rows=128, cols=[512, 2048, 8192])
    # Over the vocabulary, as in sampling.
    return sweep(name="llama3_8b_R{rows}", model="Llama 3 8B", rows=[64, 512, 4096], cols=128256)


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Tensor]:
    """Every fourth row lies where exp overflows in float32, unless its maximum is taken off."""
    x = 2 * torch.randn(wl["rows"], wl["cols"], device=device)
    x[::4] += 90
    return (x.to(dtype),)


def reference(x: Tensor) -> Tensor:
    weights = (x - x.amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True)


def baseline(x: Tensor) -> Tensor:
    return torch.softmax(x, -1)


def _large_scores(x: Tensor) -> None:
    """Rows far above zero, below the value that often stands for a mask, and widely spread."""
    x[0::4] += 3000
    x[1::4] -= 20_000
    x[2::4] *= 30


OPERATION = Operation(
    name="softmax",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    baseline=baseline,
    # For each element: a comparison, a difference, an exponential, a sum and a quotient.
    flops=lambda wl: 5 * wl["rows"] * wl["cols"],
    bytes=lambda wl, dtype: 2 * wl["rows"] * wl["cols"] * dtype.itemsize,
    backward_flops=lambda wl: 4 * wl["rows"] * wl["cols"],
    backward_bytes=lambda wl, dtype: 3 * wl["rows"] * wl["cols"] * dtype.itemsize,
    hard_values={"blocks of −inf": masked_blocks, "large scores": _large_scores},
)
