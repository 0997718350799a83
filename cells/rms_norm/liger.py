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
"""RMSNorm from Liger

[Liger Kernel](https://github.com/linkedin/Liger-Kernel) takes one Triton program for each row,
and saves the row's scale for the backward pass. That pass writes the input's gradient over the
upstream one, so it allocates nothing large.

As Llama does, it rounds the normalised row to the input's type before it applies the weight.
"""

from liger_kernel.transformers.functional import liger_rms_norm
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return liger_rms_norm(x, weight, eps=1e-6)


run_benchmark(
    kernel_type=KernelTypeEnum.RMS_NORM,
    impl_name="liger",
    impl_tags={"family": "liger", "backend": "triton"},
    impl_func=rms_norm,
    device="cuda",
    passes=("forward", "backward", "full"),
)
