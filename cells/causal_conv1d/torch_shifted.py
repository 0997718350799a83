# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Causal convolution as shifted multiply-adds

A filter of W taps is a sum of W delayed copies of the input. Each delay is a slice, so it costs no
copy and no padding, and each term is one `addcmul_` into the same output.

That is W passes over memory where a fused kernel makes one, but they are plain vectorised loops,
with none of a convolution library's set-up or changes of layout. Compare the workloads of two taps
with those of four to see how the balance moves.
"""

from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def causal_conv1d(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    out = (x * weight[:, -1:]).add_(bias[:, None])
    for delay in range(1, weight.shape[1]):
        out[..., delay:].addcmul_(x[..., :-delay], weight[:, -1 - delay, None])
    return out.to(x.dtype)


run_benchmark(
    kernel_type=KernelTypeEnum.CAUSAL_CONV1D,
    impl_name="torch_shifted",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=causal_conv1d,
)
