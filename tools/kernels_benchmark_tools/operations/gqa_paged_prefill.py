"""Causal grouped-query attention over a paged cache: 32 query heads, 8 key heads, width 128.

Arguments: q[N, 32, 128]; k_cache and v_cache [pages, 1, 8, 128]; int32 qo_indptr, kv_indptr and
kv_indices; the float sm_scale. Sequence i has the queries qo_indptr[i] to qo_indptr[i + 1], and
the pages kv_indices[kv_indptr[i] : kv_indptr[i + 1]]. Query head h reads key head h // 4.

The mask is aligned to the end: a sequence's last query sees all of its keys. The result is
(output[N, 32, 128], lse[N, 32]), where lse is float32 and in base 2. A query that sees no key
gives output 0 and lse −∞.
"""

import math
from array import array
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from ..operation import Kernel, Operation, PerWorkload, Workload
from ._hard import large_scores

QUERY_HEADS, KEY_HEADS, HEAD_DIM = 32, 8, 128
USUAL_SCALE = HEAD_DIM**-0.5


def _batch(name: str, queries: list[int], keys: list[int], scale: float = USUAL_SCALE) -> Workload:
    return {"name": name, "q_lens": queries, "kv_lens": keys, "sm_scale": scale}


def workloads(device_type: str) -> list[Workload]:
    small = [
        _batch("N1_KV64", [1], [64]),
        _batch("N2_KV2", [2], [2]),
        # The edge cases: more queries than keys, no key, no query, and another scale.
        _batch("N64_ragged", [17, 1, 9, 3, 0, 34], [17, 90, 5, 0, 6, 71], scale=0.125),
    ]
    if device_type == "cpu":
        return [*small, _batch("N32_KV512", [32], [512]), _batch("N128_KV128", [128], [128])]
    return [
        *small,
        _batch("N512_KV4096", [512], [4096]),
        _batch("N1024_KV1024", [1024], [1024]),
        _batch("N2048_ragged", [700, 1, 347, 64, 936], [700, 2500, 347, 1088, 1960]),
        _batch("N4096_KV4096", [4096], [4096]),
    ]


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Any, ...]:
    used = sum(wl["kv_lens"])
    pages = used + used // 4 + 8
    q = torch.randn(sum(wl["q_lens"]), QUERY_HEADS, HEAD_DIM, dtype=dtype, device=device)
    k_cache, v_cache = (
        torch.randn(pages, 1, KEY_HEADS, HEAD_DIM, dtype=dtype, device=device) for _ in "kv"
    )
    qo_indptr, kv_indptr = (
        torch.tensor([0, *accumulate(wl[axis])], dtype=torch.int32, device=device)
        for axis in ("q_lens", "kv_lens")
    )
    kv_indices = torch.randperm(pages)[:used].to(device, torch.int32)
    return q, k_cache, v_cache, qo_indptr, kv_indptr, kv_indices, wl.get("sm_scale", USUAL_SCALE)


def _attend(q: Tensor, k: Tensor, v: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """One sequence, in which every query sees a key. The softmax is in float32 or better."""
    queries, keys = q.shape[0], k.shape[0]
    grouped = q.reshape(queries, KEY_HEADS, -1, HEAD_DIM)
    scores = torch.einsum("qhgd,khd->hgqk", grouped, k)
    scores = scores.to(torch.promote_types(q.dtype, torch.float32)) * scale
    future = torch.ones(queries, keys, dtype=torch.bool, device=q.device).triu(keys - queries + 1)
    scores = scores.masked_fill(future, -math.inf)
    out = torch.einsum("hgqk,khd->qhgd", scores.softmax(-1).to(v.dtype), v)
    return out.flatten(1, 2), scores.logsumexp(-1).flatten(0, 1).T / math.log(2)


def reference(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    qo_indptr: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    sm_scale: float,
) -> tuple[Tensor, Tensor]:
    out = torch.zeros_like(q)
    lse = q.new_full(q.shape[:2], -math.inf, dtype=torch.promote_types(q.dtype, torch.float32))
    spans = zip(pairwise(qo_indptr.tolist()), pairwise(kv_indptr.tolist()), strict=True)
    for (start, end), (kv_start, kv_end) in spans:
        start = max(start, end - (kv_end - kv_start))
        if start < end:
            pages = kv_indices[kv_start:kv_end]
            k, v = k_cache[pages, 0], v_cache[pages, 0]
            out[start:end], lse[start:end] = _attend(q[start:end], k, v, sm_scale)
    return out, lse


def baseline(wl: Workload, dtype: torch.dtype, device: torch.device) -> Kernel:
    """The reference, with offsets that it knows: reading them would wait for the device."""
    offsets: list[Any] = [array("q", [0, *accumulate(wl[axis])]) for axis in ("q_lens", "kv_lens")]

    def call(q: Tensor, k_cache: Tensor, v_cache: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
        *_, kv_indices, sm_scale = rest
        return reference(q, k_cache, v_cache, offsets[0], offsets[1], kv_indices, sm_scale)

    return call


def _flops(wl: Workload) -> int:
    """The two matrix products, over the pairs that the mask leaves."""
    lengths = zip(wl["q_lens"], wl["kv_lens"], strict=True)
    pairs = sum(max(keys - back, 0) for queries, keys in lengths for back in range(queries))
    return int(4 * pairs * QUERY_HEADS * HEAD_DIM)


def _traffic(wl: Workload, dtype: torch.dtype) -> int:
    """Pages count only where a query reads them."""
    queries = sum(wl["q_lens"])
    keys = sum(k for q, k in zip(wl["q_lens"], wl["kv_lens"], strict=True) if q)
    elements = 2 * (queries * QUERY_HEADS + keys * KEY_HEADS) * HEAD_DIM
    words = queries * QUERY_HEADS + keys + 2 * (len(wl["q_lens"]) + 1)
    return int(elements * dtype.itemsize + 4 * words)


OPERATION = Operation(
    name="gqa_paged_prefill",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    baseline=PerWorkload(baseline),
    flops=_flops,
    bytes=_traffic,
    hard_values={"large scores": large_scores},
)
