# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""RMSNorm through `torch.compile`

Inductor turns the step-by-step form into one kernel: C++ on a CPU, and Triton on a GPU. The kernel
reads a row to sum its squares and reads it again, from cache, to scale it. No full-size temporary
is written.

`fullgraph=True` makes a graph break an error, where it would otherwise put eager code into the
timing. Compilation shows as the first call's time, and is in no sample. Every call still pays for
checking the guards, which weighs most on the smallest workloads.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


@torch.compile(fullgraph=True)
def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6) * weight).to(x.dtype)


run_benchmark(
    kernel_type=KernelTypeEnum.RMS_NORM,
    impl_name="torch_compile",
    impl_tags={"family": "pytorch", "backend": "inductor"},
    impl_func=rms_norm,
)
