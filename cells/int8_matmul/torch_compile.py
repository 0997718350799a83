# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Int8 matmul through `torch.compile`

A lone product has nothing to be fused with, so Inductor calls the same library as the baseline.
What is left to measure is the cost of a compiled call: its guards and its wrapper.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


@torch.compile(fullgraph=True)
def matmul(x: Tensor, weight: Tensor) -> Tensor:
    return torch._int_mm(x, weight.T)


run_benchmark(
    kernel_type=KernelTypeEnum.INT8_MATMUL,
    impl_name="torch_compile",
    impl_tags={"family": "pytorch", "backend": "inductor"},
    impl_func=matmul,
)
