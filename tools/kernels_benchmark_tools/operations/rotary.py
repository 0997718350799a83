"""Rotary embedding: q, k [B, S, H, D] and cos, sin [S, 1, D/2] to (q, k), rotated.

Element i of a head pairs with element i + D/2. With a workload's `rotary_dim` below D/2, the
first 2 × `rotary_dim` elements are rotated in that way and the rest are copied.
"""

import math
from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from ..operation import Operation, Workload
from ._hard import outlier_channels


def workloads(device_type: str) -> Iterator[Workload]:
    if device_type == "cpu":
        sizes = [(1, 128, 8, 64), (1, 128, 32, 128), (1, 512, 8, 128), (2, 512, 8, 128)]
    else:
        sizes = list(product((1, 2), (128, 512, 2048), (8, 32), (64, 128)))
    for batch, length, heads, width in sizes:
        yield {
            "name": f"{device_type}_B{batch}_S{length}_H{heads}_D{width}_R{width // 2}",
            "batch": batch,
            "seqlen": length,
            "num_heads": heads,
            "head_dim": width,
            "rotary_dim": width // 2,
        }


def _shape(wl: Workload) -> tuple[int, ...]:
    return wl["batch"], wl["seqlen"], wl["num_heads"], wl["head_dim"]


def _pairs(wl: Workload) -> int:
    return int(wl.get("rotary_dim", wl["head_dim"] // 2))


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    q = torch.randn(_shape(wl), dtype=dtype, device=device)
    k = torch.randn(_shape(wl), dtype=dtype, device=device)
    # A model's own angles are near zero at the low frequencies, where a mistake would not show.
    angle = 2 * math.pi * torch.rand(wl["seqlen"], 1, _pairs(wl), device=device)
    return q, k, angle.cos().to(dtype), angle.sin().to(dtype)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    pairs = cos.shape[-1]
    first, second = x[..., :pairs], x[..., pairs : 2 * pairs]
    parts = [first * cos - second * sin, first * sin + second * cos]
    if x.shape[-1] > 2 * pairs:
        parts.append(x[..., 2 * pairs :])
    return torch.cat(parts, dim=-1)


def reference(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    return _rotate(q, cos, sin), _rotate(k, cos, sin)


OPERATION = Operation(
    name="rotary",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    # For each pair, in q and in k: four products and two sums.
    flops=lambda wl: 2 * 6 * math.prod(_shape(wl)[:3]) * _pairs(wl),
    bytes=lambda wl, dtype: (
        (4 * math.prod(_shape(wl)) + 2 * wl["seqlen"] * _pairs(wl)) * dtype.itemsize
    ),
    constants=[2, 3],
    hard_values={"outliers": outlier_channels},
)
