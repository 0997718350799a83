# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""LayerNorm in one buffer

Without a fused kernel, what can still be saved is allocation. This version writes the centred row
once, takes its length with `vector_norm`, which needs no tensor of squares, and finishes in place.

Centring first matters. The shortcut `mean(x²) − mean(x)²` would save a pass, but it cancels when a
row's mean is large next to its spread. The gap to the baseline is the price of the extra passes
over memory.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    wide = x.float()
    out = wide - wide.mean(-1, keepdim=True)
    variance = torch.linalg.vector_norm(out, dim=-1, keepdim=True).square() / x.shape[-1]
    out *= torch.rsqrt(variance + 1e-5)
    return torch.addcmul(bias, out, weight, out=out).to(x.dtype)


run_benchmark(
    kernel_type=KernelTypeEnum.LAYER_NORM,
    impl_name="torch_in_place",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=layer_norm,
)
