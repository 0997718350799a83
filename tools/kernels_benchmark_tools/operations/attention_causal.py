"""Causal attention: q, k, v [B, S, H, D] to [B, S, H, D]. Query i sees keys 0 to i."""

import math

from torch import Tensor

from ..operation import Operation, Workload
from ._attention import LARGE, MEDIUM, SMALL, attend, make_inputs, sdpa, shape, sized, traffic
from ._hard import large_scores


def workloads(device_type: str) -> list[Workload]:
    if device_type == "cpu":
        return [SMALL, *(sized(f"cpu_S{n}_H4_D64", 1, n, 4, 64) for n in (512, 1024))]
    return [SMALL, MEDIUM, LARGE]


def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return attend(q, k, v, causal=True)


def baseline(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return sdpa(q, k, v, causal=True)


OPERATION = Operation(
    name="attention_causal",
    workloads=workloads,
    optional_workloads=lambda device_type: [MEDIUM, LARGE] if device_type == "cpu" else [],
    make_inputs=make_inputs,
    reference=reference,
    baseline=baseline,
    # The two matrix products, over the S (S + 1) / 2 pairs that the mask leaves.
    flops=lambda wl: 2 * math.prod(shape(wl)) * (wl["seq_len"] + 1),
    bytes=traffic,
    hard_values={"large scores": large_scores},
)
