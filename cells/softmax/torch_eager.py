# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Softmax, step by step

Five operators, each with a pass of its own over the data. The baseline, `torch.softmax`, does the
same steps on one row at a time, while that row is in the nearest cache.
"""

from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def softmax(x: Tensor) -> Tensor:
    weights = (x.float() - x.amax(-1, keepdim=True)).exp_()
    return weights.div_(weights.sum(-1, keepdim=True)).to(x.dtype)


run_benchmark(
    kernel_type=KernelTypeEnum.SOFTMAX,
    impl_name="torch_eager",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=softmax,
)
