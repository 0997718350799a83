# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""RMSNorm, step by step

The form found in most model code: widen to float32, take the mean of the squares, scale, narrow,
and apply the weight. Each step is an operator of its own, and three of them write a tensor as large
as the input.

The baseline is `torch.nn.functional.rms_norm`. Whether that is one kernel or much the same list of
steps depends on the device and the version of torch, so it need not be the faster of the two.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)
    return (wide * scale).to(x.dtype) * weight


run_benchmark(
    kernel_type=KernelTypeEnum.RMS_NORM,
    impl_name="torch_eager",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=rms_norm,
)
