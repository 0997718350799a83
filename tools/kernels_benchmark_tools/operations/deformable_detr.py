"""Multi-scale deformable attention, as in Deformable DETR.

Arguments: value[B, N, H, C], the levels' pixels one after another; int64 spatial_shapes[L, 2] as
(height, width); int64 level_start_index[L]; sampling_locations[B, Q, H, L, P, 2] as (x, y), where
0 and 1 are a level's outer edges; attention_weights[B, Q, H, L, P]. The result, [B, Q, H × C], is
the weighted sum of bilinear samples. Pixels outside a level are zero.
"""

import math
from collections.abc import Iterator
from itertools import accumulate, product

import torch
from torch import Tensor

from ..operation import Kernel, Operation, PerWorkload, Workload

SQUARE_LEVELS = [[32, 32], [16, 16], [8, 8], [4, 4]]
# On square levels, swapping height and width changes nothing.
OBLONG_LEVELS = [[24, 40], [12, 20], [6, 10], [3, 5]]


def _sized(device_type: str, batch: int, queries: int) -> Workload:
    return {
        "name": f"{device_type}_B{batch}_Q{queries}_H8_E256_L4_P4",
        "batch_size": batch,
        "num_queries": queries,
        "num_heads": 8,
        "embed_dim": 256,
        "num_levels": 4,
        "num_points": 4,
        "spatial_shapes": SQUARE_LEVELS,
    }


def _oblong(device_type: str) -> list[Workload]:
    square = _sized(device_type, 2, 100)
    return [{**square, "name": f"{square['name']}_oblong", "spatial_shapes": OBLONG_LEVELS}]


def workloads(device_type: str) -> Iterator[Workload]:
    if device_type == "cpu":
        yield from (_sized("cpu", 1, 100), _sized("cpu", 1, 300), *_oblong("cpu"))
    else:
        yield from (_sized(device_type, *size) for size in product((1, 2), (100, 300)))


def _areas(wl: Workload) -> list[int]:
    return [height * width for height, width in wl["spatial_shapes"]]


def _points(wl: Workload) -> tuple[int, ...]:
    levels = len(wl["spatial_shapes"])
    return wl["batch_size"], wl["num_queries"], wl["num_heads"], levels, wl["num_points"]


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    areas, points, heads = _areas(wl), _points(wl), wl["num_heads"]
    value = torch.randn(points[0], sum(areas), heads, wl["embed_dim"] // heads, device=device)
    shapes = torch.tensor(wl["spatial_shapes"], device=device)
    starts = torch.tensor([0, *accumulate(areas[:-1])], device=device)
    # Learned offsets do leave the image, so some points here do too.
    locations = torch.empty(*points, 2, device=device).uniform_(-0.1, 1.1)
    weights = torch.randn(points, device=device).flatten(-2).softmax(-1).view(points)
    return value.to(dtype), shapes, starts, locations.to(dtype), weights.to(dtype)


def _bilinear(image: Tensor, locations: Tensor) -> Tensor:
    """Samples image[B, height, width, H, C] at locations[B, Q, H, P, 2], as [B, Q, H, P, C]."""
    batch, height, width, heads, _ = image.shape
    item = torch.arange(batch, device=image.device)[:, None, None, None]
    head = torch.arange(heads, device=image.device)[:, None]
    x, y = locations[..., 0] * width - 0.5, locations[..., 1] * height - 0.5
    total = image.new_zeros(())
    for row, column in product((y.floor(), y.floor() + 1), (x.floor(), x.floor() + 1)):
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        share = (1 - (y - row).abs()) * (1 - (x - column).abs()) * inside
        pixel = image[item, (row * inside).long(), (column * inside).long(), head]
        total = total + share[..., None] * pixel
    return total


def reference(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    out = value.new_zeros(())
    for level, ((height, width), start) in enumerate(
        zip(shapes.tolist(), starts.tolist(), strict=True)
    ):
        image = value[:, start : start + height * width]
        image = image.reshape(value.shape[0], height, width, *value.shape[2:])
        samples = _bilinear(image, locations[:, :, :, level])
        out = out + (samples * weights[:, :, :, level, :, None]).sum(3)
    return out.flatten(2)


def baseline(wl: Workload, dtype: torch.dtype, device: torch.device) -> Kernel:
    """It knows the levels' sizes, since reading them from `shapes` would wait for the device."""

    def call(
        value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor
    ) -> Tensor:
        return _grid_sampled(value, wl["spatial_shapes"], locations, weights)

    return call


def _grid_sampled(
    value: Tensor, shapes: list[list[int]], locations: Tensor, weights: Tensor
) -> Tensor:
    batch, _, heads, channels = value.shape
    planes = value.permute(0, 2, 3, 1).flatten(0, 1)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1)
    samples, start = [], 0
    for level, (height, width) in enumerate(shapes):
        # On a CPU in 16 bits, grid_sample reads the wrong memory when given this view itself.
        image = planes[..., start : start + height * width].contiguous()
        image = image.view(-1, channels, height, width)
        samples.append(
            torch.nn.functional.grid_sample(image, grids[:, :, level], align_corners=False)
        )
        start += height * width
    shares = weights.transpose(1, 2).flatten(0, 1).flatten(-2)[:, None]
    out = (torch.cat(samples, dim=-1) * shares).sum(-1)
    return out.view(batch, heads * channels, -1).transpose(1, 2).contiguous()


def _traffic(wl: Workload, dtype: torch.dtype) -> int:
    """Every pixel, a location and a weight for each point, the output, and the levels' sizes."""
    rows = wl["batch_size"] * (sum(_areas(wl)) + wl["num_queries"])
    elements = rows * wl["embed_dim"] + 3 * math.prod(_points(wl))
    return int(elements * dtype.itemsize + 3 * 8 * len(wl["spatial_shapes"]))


def _far_points(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, _: Tensor
) -> None:
    locations[:, ::2] = 8 * locations[:, ::2] - 3.5


OPERATION = Operation(
    name="deformable_detr",
    workloads=workloads,
    optional_workloads=lambda device_type: [] if device_type == "cpu" else _oblong(device_type),
    make_inputs=make_inputs,
    reference=reference,
    baseline=PerWorkload(baseline),
    # For each point and channel: a multiply-add for each of four pixels.
    flops=lambda wl: 8 * math.prod(_points(wl)) * (wl["embed_dim"] // wl["num_heads"]),
    bytes=_traffic,
    hard_values={"points far outside the image": _far_points},
)
