# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""SwiGLU through `torch.compile`

Inductor fuses the two operators into one loop, so the temporary is never written. Every call first
checks the compiled code's guards, which weighs most on the smallest workloads.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


@torch.compile(fullgraph=True)
def swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, dim=-1)
    return torch.nn.functional.silu(gate) * up


run_benchmark(
    kernel_type=KernelTypeEnum.ACTIVATION,
    impl_name="torch_compile",
    impl_tags={"family": "pytorch", "backend": "inductor"},
    impl_func=swiglu,
)
