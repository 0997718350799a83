# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Paged prefill by gathering and repeating

The direct way to run grouped-query attention with ordinary operators: gather a sequence's pages,
repeat each key head for the four query heads that share it, and run plain attention. SDPA is of no
use here, since it does not return the log-sum-exp.

The repeat undoes what grouping is for. Keys and values are written out and read at four times
their size, which weighs most when a few queries face a long cache. The baseline folds the four
heads into the rows of one product instead.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def prefill(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    qo_indptr: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    sm_scale: float,
) -> tuple[Tensor, Tensor]:
    output = torch.zeros_like(q)
    lse = torch.full(q.shape[:2], -math.inf, dtype=torch.float32, device=q.device)
    group = q.shape[1] // k_cache.shape[2]
    for sequence, keys in zip(
        pairwise(qo_indptr.tolist()), pairwise(kv_indptr.tolist()), strict=True
    ):
        pages = kv_indices[slice(*keys)]
        # With more queries than keys, the first queries see nothing and keep their defaults.
        count = min(sequence[1] - sequence[0], len(pages))
        if count == 0:
            continue
        rows = slice(sequence[1] - count, sequence[1])
        k, v = (x[pages, 0].transpose(0, 1).repeat_interleave(group, 0) for x in (k_cache, v_cache))
        scores = (q[rows].transpose(0, 1) @ k.mT).float() * sm_scale
        scores[..., -count:] += scores.new_full((count, count), -math.inf).triu(1)
        output[rows] = (scores.softmax(-1).to(v.dtype) @ v).transpose(0, 1)
        lse[rows] = scores.logsumexp(-1).T / math.log(2)
    return output, lse


run_benchmark(
    kernel_type=KernelTypeEnum.GQA_PAGED_PREFILL,
    impl_name="torch_gather",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=prefill,
)
