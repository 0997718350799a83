"""What the two normalisations share."""

import torch

from ..operation import Workload


def elements(wl: Workload) -> int:
    return int(wl["batch"] * wl["seq_len"] * wl["hidden_dim"])


def uneven_rows(wl: Workload, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """x[B, S, D], each row with a mean and a scale of its own.

    On standard normal rows both norms are nearly the identity, and each passes for the other.
    The smallest rows make eps count, while their squares stay within float16's normal range.
    """
    rows = (wl["batch"], wl["seq_len"], 1)
    mean = torch.empty(rows, device=device).uniform_(-1, 1)
    scale = torch.empty(rows, device=device).uniform_(-7, 1).exp2()
    x = torch.randn(wl["batch"], wl["seq_len"], wl["hidden_dim"], device=device)
    return x.add_(mean).mul_(scale).to(dtype)


def gain(wl: Workload, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.empty(wl["hidden_dim"], device=device).uniform_(0.5, 1.5).to(dtype)


def zero_rows(x: torch.Tensor, *_: torch.Tensor) -> None:
    """As padding leaves them."""
    x[:, 1::2] = 0
