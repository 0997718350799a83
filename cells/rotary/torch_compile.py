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

Each workload is compiled for its own shapes, so the loop bounds are constants, and its first call
includes a compilation.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)


@torch.compile(fullgraph=True)
def rotary(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    return rotate(q, cos, sin), rotate(k, cos, sin)


run_benchmark(
    kernel_type=KernelTypeEnum.ROTARY,
    impl_name="torch_compile",
    impl_tags={"family": "pytorch", "backend": "inductor"},
    impl_func=rotary,
)
