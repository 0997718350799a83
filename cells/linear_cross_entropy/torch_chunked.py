# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Linear cross-entropy, in chunks of tokens

The baseline holds the logits of every token, and then their log-probabilities and gradients too.
This kernel makes the logits of a few tokens at a time, and saves only each token's log-sum-exp.

The backward pass makes each chunk's logits again. That costs one more matrix product, so the
kernel trades time for memory.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

IGNORED = -100


def chunks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    tokens = 128 if tensors[0].is_cpu else 1024
    return zip(*(tensor.split(tokens) for tensor in tensors), strict=True)


class ChunkedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
        counted, target = target != IGNORED, target.clamp(min=0)[:, None]
        lse, chosen = x.new_empty(2, len(x), 1, dtype=torch.float32)
        for rows, own_target, own_lse, own_chosen in chunks(x, target, lse, chosen):
            logits = (rows @ weight.T).float()
            torch.gather(logits, 1, own_target, out=own_chosen)
            largest = logits.amax(1, keepdim=True)
            torch.add(logits.sub_(largest).exp_().sum(1, keepdim=True).log_(), largest, out=own_lse)
            del logits
        shares = (counted / counted.sum())[:, None]
        ctx.save_for_backward(x, weight, target, lse, shares)
        return ((lse - chosen) * shares).sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight, target, lse, shares = ctx.saved_tensors
        x_grad, weight_grad = torch.empty_like(x), torch.zeros_like(weight, dtype=torch.float32)
        for rows, own_target, own_lse, scale, out in chunks(
            x, target, lse, shares * upstream, x_grad
        ):
            grad = (rows @ weight.T).float().sub_(own_lse).exp_().mul_(scale)
            grad = grad.scatter_add_(1, own_target, -scale).to(x.dtype)
            torch.mm(grad, weight, out=out)
            if x.dtype == torch.float32:
                weight_grad.addmm_(grad.T, rows)
            else:
                weight_grad += grad.T @ rows
            del grad
        return x_grad, weight_grad.to(weight.dtype), None


run_benchmark(
    kernel_type=KernelTypeEnum.LINEAR_CROSS_ENTROPY,
    impl_name="torch_chunked",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=ChunkedLoss.apply,
    passes=("forward", "backward", "full"),
)
