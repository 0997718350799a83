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
"""FlashAttention 2 from the Hugging Face Hub

[kernels-community/flash-attn2](https://huggingface.co/kernels-community/flash-attn2) keeps a
tile of queries on chip while the keys and values stream past it, so no score reaches memory. It
takes `[B, S, H, D]` as it is, in 16 bits, on Ampere and later cards.

Torch's own flash back end is a copy of this kernel, so [that page](sdpa_flash.py) should be close.
"""

from kernels import get_kernel
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

flash = get_kernel("kernels-community/flash-attn2", version=3)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return flash.flash_attn_func(q, k, v, causal=False)


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION,
    impl_name="hub_flash_attn2",
    impl_tags={"family": "hf-kernels", "backend": "flash-attn2"},
    impl_func=attention,
    device="cuda",
)
