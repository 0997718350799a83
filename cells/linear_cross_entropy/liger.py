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
"""Linear cross-entropy from Liger

[Liger Kernel](https://github.com/linkedin/Liger-Kernel) makes the logits of a few tokens at a
time, and a Triton kernel turns them into their gradient in place. So the forward pass does all
three matrix products, and the backward pass only scales what it saved. Compare the full pass.

The weight's gradient is summed over the chunks in float32, as in [the torch
version](torch_chunked.py). By default Liger would sum it in the weight's own type.
"""

import torch
from liger_kernel.transformers.functional import liger_fused_linear_cross_entropy
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def loss(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    return liger_fused_linear_cross_entropy(x, weight, target, accum_dtype=torch.float32)


run_benchmark(
    kernel_type=KernelTypeEnum.LINEAR_CROSS_ENTROPY,
    impl_name="liger",
    impl_tags={"family": "liger", "backend": "triton"},
    impl_func=loss,
    device="cuda",
    passes=("forward", "backward", "full"),
)
