# /// script
# requires-python = ">=3.10"
# dependencies = ["kernels>=0.19,<1", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
#
# [tool.site-builder]
# devices = ["cuda"]
# ///
"""Rotary embedding from the Hugging Face Hub

[kernels-community/rotary](https://huggingface.co/kernels-community/rotary) reads the two halves of
each head and writes the two rotated halves, in float32 arithmetic. That is one launch for the
queries and one for the keys.

The halves are written into a new tensor. Cloning the input and rotating it in place would cross
memory twice.
"""

import torch
from kernels import get_kernel
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

kernel = get_kernel("kernels-community/rotary", version=2)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    out = torch.empty_like(x)
    kernel.apply_rotary(*x.chunk(2, dim=-1), cos, sin, *out.chunk(2, dim=-1), conj=False)
    return out


def rotary(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    return rotate(q, cos, sin), rotate(k, cos, sin)


run_benchmark(
    kernel_type=KernelTypeEnum.ROTARY,
    impl_name="hub_kernel",
    impl_tags={"family": "hf-kernels", "backend": "cuda"},
    impl_func=rotary,
    device="cuda",
)
