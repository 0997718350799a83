# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Softmax through `torch.compile`

Inductor fuses the [five steps](torch_eager.py) into loops over one row at a time, as the baseline's
kernel already does. So there is nothing to win, and every call pays for checking the guards.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


@torch.compile(fullgraph=True)
def softmax(x: Tensor) -> Tensor:
    weights = (x.float() - x.amax(-1, keepdim=True)).exp()
    return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)


run_benchmark(
    kernel_type=KernelTypeEnum.SOFTMAX,
    impl_name="torch_compile",
    impl_tags={"family": "pytorch", "backend": "inductor"},
    impl_func=softmax,
)
