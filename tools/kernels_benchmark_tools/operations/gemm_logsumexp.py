"""A linear layer reduced to one number a row: x[B, F], weight[F, F], bias[F], subtract[F].

The result is x + gelu(logsumexp(mean(linear(x) − subtract))), reducing over the features and
keeping that axis. It is problem 51 of KernelBench's level 2.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import gelu, linear

from ..operation import Operation, Workload


def workloads(device_type: str) -> Iterator[Workload]:
    sizes = [(8, 1024), (128, 512), (256, 1024)] if device_type == "cpu" else [(2048, 8192)]
    for batch, features in sizes:
        yield {"name": f"{device_type}_B{batch}_F{features}", "batch": batch, "features": features}


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    """The added term is of order 1, and differs by row.

    Independent weights and biases average out over the features, and then returning x would pass.
    So the rows of `weight` share a component, and neither vector has a mean of zero.
    """
    features = wl["features"]
    x = torch.randn(wl["batch"], features, device=device)
    weight = torch.randn(features, features, device=device)
    weight.add_(torch.randn(features, device=device)).mul_(features**-0.5)
    bias = torch.randn(features, device=device) + 1.5
    subtract = torch.randn(features, device=device) + 0.75
    return tuple(tensor.to(dtype) for tensor in (x, weight, bias, subtract))


def reference(x: Tensor, weight: Tensor, bias: Tensor, subtract: Tensor) -> Tensor:
    pooled = (linear(x, weight, bias) - subtract).mean(1, keepdim=True)
    return x + gelu(pooled.logsumexp(1, keepdim=True))


OPERATION = Operation(
    name="gemm_logsumexp",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    # The matrix product as written; then the bias, the subtraction, the mean and the residual.
    flops=lambda wl: wl["batch"] * wl["features"] * (2 * wl["features"] + 4),
    bytes=lambda wl, dtype: (
        wl["features"] * (2 * wl["batch"] + wl["features"] + 2) * dtype.itemsize
    ),
    parameters=[1, 2, 3],
    hard_values={
        "large scores": lambda x, weight, bias, subtract: (x, weight, bias + 200, subtract)
    },
)
