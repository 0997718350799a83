# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""SwiGLU in eager PyTorch

SwiGLU is the gate in the feed-forward block of Llama and its relatives. One projection gives each
token `2 × D` values, and the result is `silu(first half) × second half`.

Written the obvious way it is two kernels. The first writes `silu(gate)` to a temporary; the second
reads that back, multiplies, and writes the result. Five arrays of `T × D` values cross the memory
bus where three would do, and that is the room that a fused kernel has to win in.

This is also the operation's baseline, so the page is a control: its speedups should be 1, and their
distance from 1 shows the noise of this machine.
"""

import torch

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def swiglu(x: torch.Tensor) -> torch.Tensor:
    width = x.shape[-1] // 2
    return torch.nn.functional.silu(x[..., :width]) * x[..., width:]


run_benchmark(
    kernel_type=KernelTypeEnum.ACTIVATION,
    impl_name="torch_eager",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=swiglu,
)
