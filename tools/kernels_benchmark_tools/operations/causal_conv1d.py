"""Depthwise causal convolution: x[B, D, S], float32 weight[D, W] and bias[D] to [B, D, S].

The last tap of `weight` multiplies the current step. Steps before the first are zero.
"""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import conv1d, pad

from ..operation import Operation, Workload
from ._hard import outlier_channels


def workloads(device_type: str) -> Iterator[Workload]:
    if device_type == "cpu":
        sizes = [(2, 64, 512, 2), (2, 64, 2048, 4), (2, 2048, 128, 2), (2, 2048, 128, 4)]
    else:
        sizes = list(product((2, 4), (64, 2048), (128, 512, 2048), (2, 4)))
    for batch, channels, length, taps in sizes:
        name = f"{device_type}_B{batch}_D{channels}_S{length}_W{taps}"
        yield {"name": name, "batch": batch, "dim": channels, "seqlen": length, "width": taps}


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    x = torch.randn(wl["batch"], wl["dim"], wl["seqlen"], dtype=dtype, device=device)
    weight = torch.randn(wl["dim"], wl["width"], dtype=torch.float32, device=device)
    return x, weight, torch.randn(wl["dim"], dtype=torch.float32, device=device)


def reference(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    taps = weight.shape[1]
    windows = pad(x, (taps - 1, 0)).unfold(-1, taps, 1)
    return (windows * weight[:, None]).sum(-1) + bias[:, None]


def baseline(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    channels, taps = weight.shape
    full = conv1d(x.to(weight.dtype), weight[:, None], bias, padding=taps - 1, groups=channels)
    return full[..., : x.shape[-1]].to(x.dtype)


def _outputs(wl: Workload) -> int:
    return int(wl["batch"] * wl["dim"] * wl["seqlen"])


OPERATION = Operation(
    name="causal_conv1d",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    baseline=baseline,
    flops=lambda wl: 2 * wl["width"] * _outputs(wl),
    bytes=lambda wl, dtype: 2 * _outputs(wl) * dtype.itemsize + 4 * wl["dim"] * (wl["width"] + 1),
    parameters=[1, 2],
    hard_values={"outliers": outlier_channels},
)
