# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""ReLU as a comparison and a select

`torch.where(x > 0, x, 0)` is how a new piecewise activation usually gets written first. It runs as
two operators: one writes a mask of one byte an element, and the other reads the mask and `x` again.

The profile separates the two. Set against `torch.relu`, the page shows what an unfused elementwise
expression costs. It also differs on NaN, which `torch.relu` keeps and this turns into zero.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def relu(x: Tensor) -> Tensor:
    return torch.where(x > 0, x, 0)


run_benchmark(
    kernel_type=KernelTypeEnum.RELU,
    impl_name="torch_where",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=relu,
)
