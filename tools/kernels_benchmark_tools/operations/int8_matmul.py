"""A quantised linear layer's product: int8 x[M, K], weight[N, K] to the exact int32 x weightᵀ."""

from typing import Any

import torch
from torch import Tensor

from ..operation import Operation, Workload
from ..sweeps import sweep


def workloads(device_type: str) -> list[dict[str, Any]]:
    if device_type == "cpu":
        return sweep(name="cpu_M{m}", m=[32, 128, 512], n=768, k=512)
    # The gate projection.
    return sweep(name="llama3_8b_M{m}", model="Llama 3 8B", m=[32, 512, 4096], n=14336, k=4096)


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    """Over the whole range, where an instruction that adds pairs in 16 bits saturates."""
    shapes = (wl["m"], wl["k"]), (wl["n"], wl["k"])
    return tuple(torch.randint(-128, 128, each, dtype=torch.int8, device=device) for each in shapes)


def reference(x: Tensor, weight: Tensor) -> Tensor:
    # Cards have no product of wide integers, and float64 holds each of these sums exactly.
    return (x.double() @ weight.double().T).int()


def baseline(x: Tensor, weight: Tensor) -> Tensor:
    return torch._int_mm(x, weight.T)


def _extremes(x: Tensor, weight: Tensor) -> None:
    """Products of one sign, whose sums pass what 16 bits hold, and soon what float32 does."""
    for matrix in (x, weight):
        matrix[0::3] = -128
        matrix[1::3] |= 0x70
        matrix[1::3] &= 0x7F


class _Int8Operation(Operation):
    _dtype = "int8"


OPERATION = _Int8Operation(
    name="int8_matmul",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    baseline=baseline,
    flops=lambda wl: 2 * wl["m"] * wl["n"] * wl["k"],
    bytes=lambda wl: (wl["m"] + wl["n"]) * wl["k"] + 4 * wl["m"] * wl["n"],
    parameters=[1],
    hard_values={"the ends of the range": _extremes},
)
