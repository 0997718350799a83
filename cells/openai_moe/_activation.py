"""The activation inside a gpt-oss expert."""

import torch
from torch import Tensor


def clamped_swiglu(gate_up: Tensor) -> Tensor:
    """Gate and up values alternate along the last axis."""
    gate, up = gate_up[..., 0::2].clamp(max=7.0), gate_up[..., 1::2].clamp(-7.0, 7.0)
    return (up + 1) * gate * torch.sigmoid(1.702 * gate)
