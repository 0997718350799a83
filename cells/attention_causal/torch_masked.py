# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Causal attention with an explicit mask

A boolean lower triangle, passed to SDPA as `attn_mask`. The answer is that of `is_causal=True`,
which the baseline uses, but the kernel no longer knows the mask's shape. It cannot skip the blocks
above the diagonal, and must read the mask as well. On a GPU, a mask also rules out the flash back
end.

This is what a model pays when it folds padding and causality into one mask. The mask is built in
the timed call.
"""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    length = q.shape[1]
    visible = torch.ones(length, length, dtype=torch.bool, device=q.device).tril()
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return scaled_dot_product_attention(q, k, v, attn_mask=visible).transpose(1, 2)


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION_CAUSAL,
    impl_name="torch_masked",
    impl_tags={"family": "pytorch", "backend": "sdpa"},
    impl_func=attention,
)
