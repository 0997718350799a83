# /// script
# requires-python = ">=3.10"
# dependencies = [
#     "kernels[curated]>=0.19,<1",
#     "nvidia-cutlass-dsl>=4.6,<4.7",
#     "numpy",
#     "torch==2.13.0",
#     "kernels-benchmark-tools",
# ]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
#
# [tool.site-builder]
# devices = ["cuda"]
# ///
"""FlashAttention 4 from the Hugging Face Hub

[kernels-community/flash-attn4](https://huggingface.co/kernels-community/flash-attn4) is written
in Python, in NVIDIA's CuTe DSL, for Hopper and Blackwell. So the first call compiles it, and the
`curated` extra of `kernels` brings the packages that do so.

Its interface is not yet stable, as version 0 says.
"""

from kernels import get_kernel
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

flash = get_kernel("kernels-community/flash-attn4", version=0)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    out, _log_sum_exp = flash.flash_attn_func(q, k, v, causal=False)
    return out


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION,
    impl_name="hub_flash_attn4",
    impl_tags={"family": "hf-kernels", "backend": "flash-attn4"},
    impl_func=attention,
    device="cuda",
)
