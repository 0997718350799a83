# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Packed attention, with a block-diagonal mask

Treats the packed tokens as one long sequence, and lets a query see a key only when both belong to
the same document. Nothing is gathered, padded or looped over, which is why training code often
starts here.

A dense kernel computes the masked scores too. The work is the square of the total length, where
the operation needs only the sum of each sequence's square, so the waste grows with the number of
sequences in the pack.
"""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def attention(q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor, max_seqlen: int) -> Tensor:
    tokens = torch.arange(q.shape[0], device=q.device)
    sequence = torch.bucketize(tokens, cu_seqlens[1:], right=True)
    q, k, v = (x.transpose(0, 1)[None] for x in (q, k, v))
    out = scaled_dot_product_attention(q, k, v, attn_mask=sequence[:, None] == sequence)
    return out[0].transpose(0, 1)


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION_VARLEN,
    impl_name="torch_block_mask",
    impl_tags={"family": "pytorch", "backend": "sdpa"},
    impl_func=attention,
)
