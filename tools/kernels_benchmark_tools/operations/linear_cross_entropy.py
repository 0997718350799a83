"""A language model's last layer and its loss: x[T, H], weight[V, H], target[T].

The result is the mean cross-entropy of x weightᵀ, in float32, over the tokens whose target is not
-100. Both x and weight need a gradient, in the forward pass too.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from ..operation import Operation, Workload
from ..sweeps import sweep

IGNORED = -100


def workloads(device_type: str) -> list[dict[str, Any]]:
    if device_type == "cpu":
        return sweep(name="cpu_T{tokens}", tokens=[256, 512, 1024, 2048], hidden_dim=64, vocab=4096)
    return sweep(
        name="llama3_8b_T{tokens}",
        model="Llama 3 8B",
        tokens=[1024, 2048, 4096, 8192],
        hidden_dim=4096,
        vocab=128256,
    )


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    """Each token leans towards its target, as in a model that has learnt. Every eighth is padding.

    With unrelated targets, any others would give much the same mean.
    """
    width = wl["hidden_dim"]
    weight = torch.randn(wl["vocab"], width, device=device) * width**-0.5
    target = torch.randint(wl["vocab"], (wl["tokens"],), device=device)
    x = 2 * torch.randn(wl["tokens"], width, device=device) + 4 * weight[target]
    target[1::8] = IGNORED
    return x.to(dtype).requires_grad_(), weight.to(dtype).requires_grad_(), target


def reference(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    logits, counted = x @ weight.T, target != IGNORED
    losses = logits.logsumexp(-1) - logits.gather(-1, target.clamp(min=0)[:, None])[:, 0]
    return (losses * counted).sum() / counted.sum()


def baseline(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    return cross_entropy(linear(x, weight).float(), target, ignore_index=IGNORED)


def _products(wl: Workload) -> int:
    return int(2 * wl["tokens"] * wl["hidden_dim"] * wl["vocab"])


def _moved(wl: Workload, dtype: torch.dtype, times: int) -> int:
    floats = (wl["tokens"] + wl["vocab"]) * wl["hidden_dim"]
    return int(times * floats * dtype.itemsize + 8 * wl["tokens"] + 4)


def _long_padding(x: Tensor, weight: Tensor, target: Tensor) -> None:
    """As a prompt is left out of the loss, so that whole chunks count no token."""
    target[: 3 * len(target) // 4] = IGNORED
    target[-1] = 0


OPERATION = Operation(
    name="linear_cross_entropy",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    baseline=baseline,
    flops=_products,
    bytes=lambda wl, dtype: _moved(wl, dtype, 1),
    parameters=[1],
    backward_flops=lambda wl: 2 * _products(wl),
    backward_bytes=lambda wl, dtype: _moved(wl, dtype, 2),
    hard_values={
        "large logits": lambda x, weight, target: (30 * x, weight, target),
        "long padding": _long_padding,
    },
)
