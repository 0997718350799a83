# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Int8 matmul through float32

`prepare` widens the weights once, outside the timing, and each call is then a float32 product.
That is exact for up to 1,024 terms, so a longer sum is split.

It moves four times the weights' bytes, and wins only where torch has no quick int8 product.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

EXACT_TERMS = 1024


def widen(weight: Tensor) -> Tensor:
    return weight.T.to(torch.float32, memory_format=torch.contiguous_format)


def matmul(x: Tensor, wide: Tensor) -> Tensor:
    parts = zip(x.float().split(EXACT_TERMS, 1), wide.split(EXACT_TERMS), strict=True)
    first, *others = ((left @ right).int() for left, right in parts)
    return sum(others, first)


run_benchmark(
    kernel_type=KernelTypeEnum.INT8_MATMUL,
    impl_name="torch_eager",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=matmul,
    prepare=widen,
)
