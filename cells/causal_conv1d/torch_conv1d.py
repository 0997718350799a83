# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Causal convolution as a padded `conv1d`

With `groups` equal to the number of channels, `conv1d` gives each channel a filter of its own.
It pads both ends alike, so this version pads the left end by hand, and gets a contiguous result of
the right length. The baseline lets `conv1d` pad, and returns a view that leaves out the tail.

So the two differ by one copy of the input. Both go through a library that is built for dense
convolutions, while a filter of two or four taps is bound by memory.
"""

from torch import Tensor
from torch.nn.functional import conv1d, pad

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def causal_conv1d(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    channels, taps = weight.shape
    padded = pad(x.to(weight.dtype), (taps - 1, 0))
    return conv1d(padded, weight[:, None], bias, groups=channels).to(x.dtype)


run_benchmark(
    kernel_type=KernelTypeEnum.CAUSAL_CONV1D,
    impl_name="torch_conv1d",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=causal_conv1d,
)
