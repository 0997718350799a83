# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""LayerNorm with `F.layer_norm`

Torch's fused kernel finds a row's mean and variance in one pass, with Welford's update, and then
normalises, scales and shifts it in a second. Only the output is written at full size.

This is the operation's baseline, so expect no verdict either way. The page is here for the
absolute times, and as the mark for other implementations to beat.
"""

from torch import Tensor
from torch.nn.functional import layer_norm

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def fused(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return layer_norm(x, weight.shape, weight, bias, eps=1e-5)


run_benchmark(
    kernel_type=KernelTypeEnum.LAYER_NORM,
    impl_name="torch_eager",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=fused,
)
