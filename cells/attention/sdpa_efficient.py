# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
#
# [tool.site-builder]
# devices = ["cuda"]
# ///
"""Attention with SDPA's memory-efficient back end

`sdpa_kernel` allows only the CUTLASS kernel that torch took from xFormers. Like
[flash](sdpa_flash.py), it stores no scores. It also takes float32, any mask and older cards, and
is what torch falls back to when flash refuses a call. This page shows what that fallback costs.
"""

from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        return scaled_dot_product_attention(q, k, v).transpose(1, 2)


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION,
    impl_name="sdpa_efficient",
    impl_tags={"family": "pytorch", "backend": "sdpa-efficient"},
    impl_func=attention,
    device="cuda",
)
