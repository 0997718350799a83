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
"""Causal convolution from the Hugging Face Hub

[kernels-community/causal-conv1d](https://huggingface.co/kernels-community/causal-conv1d) is the
kernel that Mamba uses, for filters of two to four taps. A block takes one channel of one sequence.
It reads a 16-bit input beside float32 weights, so it needs none of the baseline's conversions.
"""

from kernels import get_kernel
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

kernel = get_kernel("kernels-community/causal-conv1d", version=1)


def causal_conv1d(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return kernel.causal_conv1d_fn(x, weight, bias, activation=None)


run_benchmark(
    kernel_type=KernelTypeEnum.CAUSAL_CONV1D,
    impl_name="hub_kernel",
    impl_tags={"family": "hf-kernels", "backend": "cuda"},
    impl_func=causal_conv1d,
    device="cuda",
)
