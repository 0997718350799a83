# /// script
# requires-python = ">=3.10"
# dependencies = ["liger-kernel>=0.8.7,<0.9", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
#
# [tool.site-builder]
# devices = ["cuda"]
# ///
"""SwiGLU from Liger

[Liger Kernel](https://github.com/linkedin/Liger-Kernel) has two Triton kernels for SwiGLU.
`liger_swiglu` takes the gate and the value as two contiguous tensors, so it would copy each half
of this operation's input first. The one here reads both halves where they lie.
"""

from liger_kernel.ops import LigerFusedGateUpSiLUMulFunction
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def swiglu(x: Tensor) -> Tensor:
    return LigerFusedGateUpSiLUMulFunction.apply(x)


run_benchmark(
    kernel_type=KernelTypeEnum.ACTIVATION,
    impl_name="liger",
    impl_tags={"family": "liger", "backend": "triton"},
    impl_func=swiglu,
    device="cuda",
)
