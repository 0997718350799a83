"""What the attention operations on [B, S, H, D] tensors share."""

import math

import torch
from torch import Tensor

from ..operation import Workload


def sized(name: str, batch: int, length: int, heads: int, width: int) -> Workload:
    return {"name": name, "batch": batch, "seq_len": length, "heads": heads, "head_dim": width}


SMALL = sized("small", 2, 128, 8, 64)
MEDIUM = sized("medium", 4, 512, 16, 64)
LARGE = sized("large", 8, 1024, 32, 128)


def shape(wl: Workload) -> tuple[int, ...]:
    return wl["batch"], wl["seq_len"], wl["heads"], wl["head_dim"]


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    return tuple(torch.randn(shape(wl), dtype=dtype, device=device) for _ in "qkv")


def traffic(wl: Workload, dtype: torch.dtype) -> int:
    """q, k and v are read, and one tensor of their size is written."""
    return 4 * math.prod(shape(wl)) * dtype.itemsize


def attend(q: Tensor, k: Tensor, v: Tensor, *, causal: bool) -> Tensor:
    """softmax(q kᵀ / √D) v on [..., S, H, D], a head at a time so that the scores fit in memory."""
    heads = []
    for query, key, value in zip(q.unbind(-2), k.unbind(-2), v.unbind(-2), strict=True):
        scores = query @ key.mT / math.sqrt(q.shape[-1])
        if causal:
            future = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1)
            scores = scores.masked_fill(future, -math.inf)
        heads.append(scores.softmax(-1) @ value)
    return torch.stack(heads, dim=-2)


def sdpa(q: Tensor, k: Tensor, v: Tensor, *, causal: bool) -> Tensor:
    """Torch's own attention on [B, S, H, D], with the back end of its choice."""
    q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
    return out.transpose(1, 2)
