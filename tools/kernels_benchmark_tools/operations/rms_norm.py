"""RMSNorm: x[B, S, D], weight[D] to x / sqrt(mean(x²) + 1e-6) × weight."""

from collections.abc import Iterator
from itertools import product

import torch

from ..operation import Operation, Workload
from ._norms import elements, gain, uneven_rows

EPS = 1e-6


def workloads(device_type: str) -> Iterator[Workload]:
    if device_type == "cpu":
        sizes = product((128, 256, 512), (768, 1024))
    else:
        sizes = product((512, 1024, 2048), (2048, 4096, 8192))
    for length, width in sizes:
        name = f"{device_type}_S{length}_D{width}"
        yield {"name": name, "batch": 1, "seq_len": length, "hidden_dim": width}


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
)
