# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Rotary embedding with `rotate_half`

The form that most model code uses: `x * cos + rotate_half(x) * sin`, where `rotate_half` swaps the
two halves of each head and negates one. It is short, and each operator runs over whole heads, but
it builds a shuffled copy of both q and k only to multiply it once.

The baseline works on the halves directly, and joins them at the end. In the profile, look at how
much of the time goes to `cat` and `neg`, which do none of the rotation's arithmetic.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def rotate_half(x: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([-second, first], dim=-1)


def rotary(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = cos.repeat(1, 1, 2), sin.repeat(1, 1, 2)
    return q * cos + rotate_half(q) * sin, k * cos + rotate_half(k) * sin


run_benchmark(
    kernel_type=KernelTypeEnum.ROTARY,
    impl_name="torch_rotate_half",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=rotary,
)
