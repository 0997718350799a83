# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""GEMM and log-sum-exp, without the GEMM

The mean over features is linear, so it can move in front of the product: the mean of `x Wᵀ` is `x`
times the mean of W's rows. That leaves one pass over the weights and a matrix-vector product, with
F² + 2 B F operations in place of 2 B F².

The mean of the weights is taken afresh in every call, since they are an input like any other. The
result is right for all inputs, and the speedup is real, but it says nothing about matrix kernels.
The FLOP rate counts the operation as it is defined, so here it can exceed what the machine can do.
"""

import torch
from torch import Tensor
from torch.nn.functional import gelu

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def forward(x: Tensor, weight: Tensor, bias: Tensor, subtract: Tensor) -> Tensor:
    direction = weight.mean(0, dtype=torch.float32)
    pooled = x.float() @ direction + (bias.float() - subtract).mean()
    return x + gelu(pooled).to(x.dtype)[:, None]


run_benchmark(
    kernel_type=KernelTypeEnum.GEMM_LOGSUMEXP,
    impl_name="torch_algebraic",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=forward,
)
