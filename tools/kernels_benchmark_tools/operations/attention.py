"""Attention without a mask: q, k, v [B, S, H, D] to softmax(q kᵀ / √D) v, as [B, S, H, D]."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..operation import Operation, Workload
from ._attention import LARGE, MEDIUM, SMALL, attend, make_inputs, sdpa, shape, sized, traffic
from ._hard import large_scores

BASE_LENGTH = 4096


def workloads(device_type: str, dtype: torch.dtype) -> Iterator[Workload]:
    if device_type == "cpu":
        for length in (128, 512, 1024):
            yield sized(f"cpu_S{length}_H4_D128", 1, length, 4, 128)
        return
    dtype_name = str(dtype).removeprefix("torch.")
    for extra in (128, 256, 320, 384, 448, 512):
        yield sized(f"{device_type}_attn_L{extra}_{dtype_name}", 1, BASE_LENGTH + extra, 24, 128)


def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return attend(q, k, v, causal=False)


def baseline(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return sdpa(q, k, v, causal=False)


OPERATION = Operation(
    name="attention",
    workloads=workloads,
    optional_workloads=[SMALL, MEDIUM, LARGE],
    make_inputs=make_inputs,
    reference=reference,
    baseline=baseline,
    # The two matrix products, as is customary; the softmax is not counted.
    flops=lambda wl: 4 * math.prod(shape(wl)) * wl["seq_len"],
    bytes=traffic,
    hard_values={"large scores": large_scores},
)
