"""Attention on packed sequences: q, k, v [N, H, D], cu_seqlens, max_seqlen to [N, H, D].

Sequence i is rows cu_seqlens[i] to cu_seqlens[i + 1] (int32). A query sees every key of its own
sequence, and no other.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from ..operation import Kernel, Operation, PerWorkload, Workload
from ._attention import attend, sdpa
from ._hard import large_scores


def _packed(name: str, heads: int, width: int, lengths: list[int]) -> Workload:
    return {"name": name, "seqlens": lengths, "heads": heads, "head_dim": width}


SMALL = _packed("small", 8, 64, [32, 48, 64])
MEDIUM = _packed("medium", 16, 64, [128, 192, 256, 200, 150])
LARGE = _packed("large", 32, 128, [256, 384, 512, 448, 320, 480, 400, 512])
MANY_SHORT = _packed("cpu_many_short", 4, 64, [1, 5, 9, 12, 7, 16, 3, 11] * 8)


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Any, ...]:
    size = (sum(wl["seqlens"]), wl["heads"], wl["head_dim"])
    q, k, v = (torch.randn(size, dtype=dtype, device=device) for _ in "qkv")
    cu_seqlens = torch.tensor([0, *accumulate(wl["seqlens"])], dtype=torch.int32, device=device)
    return q, k, v, cu_seqlens, max(wl["seqlens"])


def _sequences(q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor) -> Iterator[list[Tensor]]:
    for start, end in pairwise(cu_seqlens.tolist()):
        yield [x[None, start:end] for x in (q, k, v)]


def reference(q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor, max_seqlen: int) -> Tensor:
    return torch.cat([attend(*one, causal=False)[0] for one in _sequences(q, k, v, cu_seqlens)])


def baseline(wl: Workload, dtype: torch.dtype, device: torch.device) -> Kernel:
    """It knows the lengths, since reading them from `cu_seqlens` would wait for the device."""

    def call(q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor, max_seqlen: int) -> Tensor:
        spans = pairwise([0, *accumulate(wl["seqlens"])])
        sequences = ([x[None, start:end] for x in (q, k, v)] for start, end in spans)
        return torch.cat([sdpa(*one, causal=False)[0] for one in sequences])

    return call


def _traffic(wl: Workload, dtype: torch.dtype) -> int:
    elements = sum(wl["seqlens"]) * wl["heads"] * wl["head_dim"]
    return int(4 * elements * dtype.itemsize + 4 * (len(wl["seqlens"]) + 1))


OPERATION = Operation(
    name="attention_varlen",
    workloads=lambda device_type: [SMALL, MEDIUM, MANY_SHORT if device_type == "cpu" else LARGE],
    optional_workloads=lambda device_type: [LARGE] if device_type == "cpu" else [],
    make_inputs=make_inputs,
    reference=reference,
    baseline=PerWorkload(baseline),
    # The two matrix products of each sequence.
    flops=lambda wl: 4 * wl["heads"] * wl["head_dim"] * sum(n * n for n in wl["seqlens"]),
    bytes=_traffic,
    hard_values={"large scores": large_scores},
)
