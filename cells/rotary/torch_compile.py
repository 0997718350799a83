# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Rotary embedding through `torch.compile`

In eager mode each tensor takes four products, two sums and a concatenation, and all of them write
to memory. Inductor fuses them into a loop that reads a pair of elements and writes the rotated
pair to its final place.

`dynamic=False` compiles for each shape, so the loop bounds are constants, and every workload's
first call includes a compilation. Dynamo stops compiling a function after a set number of shapes.
The cell raises that limit, and `fullgraph=True` turns reaching it into an error, so that eager
code is never timed under this name.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

torch._dynamo.config.recompile_limit = 64


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)


@torch.compile(dynamic=False, fullgraph=True)
def rotary(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    return rotate(q, cos, sin), rotate(k, cos, sin)


run_benchmark(
    kernel_type=KernelTypeEnum.ROTARY,
    impl_name="torch_compile",
    impl_tags={"family": "pytorch", "backend": "inductor"},
    impl_func=rotary,
)
