"""The k largest of each row: x[R, C], k to (values[R, k], int64 indices[R, k]), largest first.

Of equal values, any may be chosen, in any order.
"""

from typing import Any

import torch
from torch import Tensor

from ..operation import Operation, Workload
from ..sweeps import sweep
from ._hard import masked_blocks


def workloads(device_type: str) -> list[dict[str, Any]]:
    if device_type == "cpu":
        return sweep(name="cpu_R{rows}_C{cols}", rows=32, cols=[2048, 8192, 32768], k=50)
    # Over the vocabulary, as in sampling.
    return sweep(name="llama3_8b_R{rows}", model="Llama 3 8B", rows=[1, 16, 256], cols=128256, k=50)


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, int]:
    """Some rows are all negative. In the first, the largest values stand together at the end."""
    x = 3 * torch.randn(wl["rows"], wl["cols"], device=device)
    x[1::4] -= 20
    x[0, -wl["k"] :] += 20
    return x.to(dtype), wl["k"]


def reference(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    values, indices = x.sort(dim=-1, descending=True, stable=True)
    return values[:, :k], indices[:, :k]


def baseline(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    return torch.topk(x, k)


def holds(inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> bool:
    (x, k), (values, indices) = inputs, output
    # An index out of range would trip an assertion on a card, which ends all work there.
    if indices.min() < 0 or indices.max() >= x.shape[-1]:
        return False
    are_distinct = bool((indices.sort().values.diff() > 0).all())
    are_largest = torch.equal(values, reference(x, k)[0])
    return are_distinct and are_largest and torch.equal(x.gather(-1, indices), values)


OPERATION = Operation(
    name="topk",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    baseline=baseline,
    check=holds,
    # A comparison for each element.
    flops=lambda wl: wl["rows"] * wl["cols"],
    bytes=lambda wl, dtype: wl["rows"] * ((wl["cols"] + wl["k"]) * dtype.itemsize + 8 * wl["k"]),
    hard_values={"blocks of −inf": masked_blocks, "many ties": lambda x, k: (x.sign(), k)},
)
