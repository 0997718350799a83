# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Deformable attention as an embedding bag

A bilinear sample is a weighted sum of four pixels, and the operation is a weighted sum of samples.
So each query and head is one weighted sum of rows of `value`, which is what `embedding_bag`
computes. It reads each pixel's channels as one contiguous row, and never stores a sample.

What remains in Python is the arithmetic on indices and weights. It covers all levels at once, does
not depend on the number of channels, and never reads the levels' sizes back from the device.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def neighbours(location: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """The two pixels around each location along one axis, and their weights, stacked."""
    position = location.float() * size - 0.5
    low = position.floor()
    pixel = torch.stack([low, low + 1])
    inside = (pixel >= 0) & (pixel < size)
    return (pixel * inside).int(), (1 - (pixel - position).abs()) * inside


def deformable_attention(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    batch, pixels, heads, channels = value.shape
    points = weights.shape[-1]
    height, width, start = (x.int().repeat_interleave(points) for x in (*shapes.T, starts))
    column, across = neighbours(locations[..., 0].flatten(-2), width)
    row, down = neighbours(locations[..., 1].flatten(-2), height)
    first = torch.arange(batch, device=value.device)[:, None, None, None] * pixels * heads
    first = (first + torch.arange(heads, device=value.device)[:, None]).int()
    index = ((start + row * width) * heads + first)[:, None] + column * heads
    share = ((down * weights.flatten(-2))[:, None] * across).to(value.dtype)
    index, share = (x.permute(2, 3, 4, 0, 1, 5).flatten(3).flatten(0, 2) for x in (index, share))
    out = embedding_bag(index, value.view(-1, channels), per_sample_weights=share, mode="sum")
    return out.view(batch, -1, heads * channels)


run_benchmark(
    kernel_type=KernelTypeEnum.DEFORMABLE_DETR,
    impl_name="torch_embedding_bag",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=deformable_attention,
)
