# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Packed attention, by padding to a batch

Gathers the sequences into a `[B, max_seqlen]` batch, masks the keys that are padding, and makes one
call to SDPA. The lengths never leave the device. The baseline knows them on the host, and makes one
call for each sequence.

The work is B × max_seqlen², however short the other sequences are. So the outcome depends on the
batch: many short sequences favour one call, and a few uneven long ones favour the loop.
"""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def attention(q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor, max_seqlen: int) -> Tensor:
    rows = cu_seqlens[:-1, None] + torch.arange(max_seqlen, device=q.device)
    real = rows < cu_seqlens[1:, None]
    tokens = torch.arange(q.shape[0], device=q.device)
    q, k, v = (x[rows * real].transpose(1, 2) for x in (q, k, v))
    out = scaled_dot_product_attention(q, k, v, attn_mask=real[:, None, None])
    sequence = torch.bucketize(tokens, cu_seqlens[1:], right=True)
    return out[sequence, :, tokens - cu_seqlens[sequence]]


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION_VARLEN,
    impl_name="torch_padded",
    impl_tags={"family": "pytorch", "backend": "sdpa"},
    impl_func=attention,
)
