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
"""FlashAttention 3 from the Hugging Face Hub

[kernels-community/flash-attn3](https://huggingface.co/kernels-community/flash-attn3) is written
for Hopper. Some warps only load tiles while others multiply, and one tile's softmax overlaps the
next one's products. It also has a build for Ampere, without those features.
"""

from kernels import get_kernel
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

flash = get_kernel("kernels-community/flash-attn3", version=1)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return flash.flash_attn_func(q, k, v, causal=False)


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION,
    impl_name="hub_flash_attn3",
    impl_tags={"family": "hf-kernels", "backend": "flash-attn3"},
    impl_func=attention,
    device="cuda",
)
