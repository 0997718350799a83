# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Causal attention, a block of queries at a time

A block of queries needs only the keys up to its own end, so looping over blocks skips nearly all
of the masked half, using nothing but matrix products. Only the square on the diagonal needs a
mask. Each block sees all of its keys at once, so there is no running softmax to keep.

Smaller blocks waste less on the diagonal and keep their scores in cache. Larger ones make fewer
calls from Python, and larger products.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

BLOCK = 128


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    out = torch.empty_like(q)
    q, k, v = (x.transpose(1, 2).contiguous() for x in (q * q.shape[-1] ** -0.5, k, v))
    mask = q.new_full((BLOCK, BLOCK), -torch.inf).triu(1)
    for start in range(0, q.shape[2], BLOCK):
        end = min(start + BLOCK, q.shape[2])
        scores = q[:, :, start:end] @ k[:, :, :end].mT
        scores[..., start:] += mask[: end - start, : end - start]
        out[:, start:end] = (scores.softmax(-1) @ v[:, :, :end]).transpose(1, 2)
    return out


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION_CAUSAL,
    impl_name="torch_blocked",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=attention,
)
