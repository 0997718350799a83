"""A problem in KernelBench's format: a linear layer, a scale for each feature, and swish."""

import torch
from torch import Tensor, nn


class Model(nn.Module):
    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)
        self.scale = nn.Parameter(torch.randn(out_features))

    def forward(self, x: Tensor) -> Tensor:
        x = self.linear(x) * self.scale
        return x * torch.sigmoid(x)


batch_size = 4096
in_features = 2048
out_features = 4 * in_features


def get_inputs() -> list[Tensor]:
    return [torch.randn(batch_size, in_features)]


def get_init_inputs() -> list[int]:
    return [in_features, out_features]
