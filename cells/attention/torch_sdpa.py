# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Attention with SDPA, heads first

`scaled_dot_product_attention` picks a fused back end when the inputs allow one. Those work through
the keys in blocks with a running softmax, and never store the matrix of scores.

It wants `[B, H, S, D]`, and the inputs are `[B, S, H, D]`. The baseline passes transposed views.
This version copies, as much model code does, so that each head's rows lie together. The copies grow
with S and the attention with S², so the comparison says from what length, if any, they pay.
"""

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k, v = (x.transpose(1, 2).contiguous() for x in (q, k, v))
    return scaled_dot_product_attention(q, k, v).transpose(1, 2).contiguous()


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION,
    impl_name="torch_sdpa",
    impl_tags={"family": "pytorch", "backend": "sdpa"},
    impl_func=attention,
)
