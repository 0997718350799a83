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
"""Attention with SDPA's flash back end

`sdpa_kernel` allows only FlashAttention, which keeps a tile of queries on chip while the keys and
values stream past it. Inputs that it cannot take, such as float32, then raise an error and are not
quietly handed to a slower back end.

The baseline is the same call with the choice left to torch. Where torch picks flash too, the two
run one kernel; where it prefers another, such as cuDNN's, this page compares them. The profile
names the kernel that ran.
"""

from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return scaled_dot_product_attention(q, k, v).transpose(1, 2)


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION,
    impl_name="sdpa_flash",
    impl_tags={"family": "pytorch", "backend": "sdpa-flash"},
    impl_func=attention,
    device="cuda",
)
