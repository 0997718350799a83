"""Hard values that several operations share. Each function changes its tensors in place."""

import math
from typing import Any

from torch import Tensor


def masked_blocks(x: Tensor, *_: Any) -> None:
    """As a causal mask, padding or a grammar leaves scores. No row is masked whole."""
    half = x.shape[-1] // 2
    x[0::3, :half] = -math.inf
    x[1::3, half + 1 :] = -math.inf
    x[2::3, :-1] = -math.inf


def outlier_channels(x: Tensor, *_: Any) -> None:
    """Language models have a few channels whose values are a thousand times the others'."""
    x[..., ::97] *= 1000


def large_scores(q: Tensor, k: Tensor, *_: Any) -> None:
    """Each query's scores lie far above or far below the range of `exp` in float32."""
    k -= 6
    # One late key stands out, so that the maximum must be of just the keys that a query sees.
    k.flatten(0, -3)[-2:-1] += 3
    q[..., 0::2, :, :] *= 8
    q[..., 1::2, :, :] += 6
