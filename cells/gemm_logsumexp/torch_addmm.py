# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""GEMM and log-sum-exp, with the epilogue trimmed

What a fusing compiler would do with this chain. The subtraction folds into the bias, so `addmm`
applies both, and one pass over the `[B, F]` product goes away. The log-sum-exp of a single value is
that value, so it goes too.

The matrix product stays, with its 2 B F² operations, and the profile shows how little else there
was to save. To gain more, the product itself has to go.
"""

import torch
from torch import Tensor
from torch.nn.functional import gelu

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def forward(x: Tensor, weight: Tensor, bias: Tensor, subtract: Tensor) -> Tensor:
    return x + gelu(torch.addmm(bias - subtract, x, weight.T).mean(1, keepdim=True))


run_benchmark(
    kernel_type=KernelTypeEnum.GEMM_LOGSUMEXP,
    impl_name="torch_addmm",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=forward,
)
