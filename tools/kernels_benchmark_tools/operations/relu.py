"""ReLU: x[T, D] to max(x, 0)."""

from collections.abc import Iterator
from itertools import product

import torch

from ..operation import Operation, Workload
from ._hard import outlier_channels


def workloads(device_type: str) -> Iterator[Workload]:
    if device_type == "cpu":
        sizes = product((128, 1024), (768, 2048))
    else:
        sizes = product((128, 512, 1024, 2048), (768, 1024, 2048, 4096))
    for tokens, width in sizes:
        yield {
            "name": f"{device_type}_T{tokens}_D{width}",
            "num_tokens": tokens,
            "hidden_dim": width,
        }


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
