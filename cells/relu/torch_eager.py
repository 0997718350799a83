# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""ReLU with `torch.relu`

One read and one write for each element, and next to no arithmetic: the bandwidth on this page is
about what an elementwise operator can reach at each size.

This is also the operation's baseline, so the page compares a function with itself. That makes it
a control. The verdict should never be "faster" or "slower", and the width of the interval shows
how small a difference this machine can resolve.
"""

import torch

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

run_benchmark(
    kernel_type=KernelTypeEnum.RELU,
    impl_name="torch_eager",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=torch.relu,
)
