# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Deformable attention with `grid_sample`

Each level becomes a batch of images, one for each head, and `grid_sample` does the bilinear
look-ups. With `align_corners=False` and zero padding, its conventions are the operation's.

The baseline joins the samples of all levels and weighs them at once. This version weighs each
level's samples as they come, so only one level's are alive at a time. Both write out every sample
before they reduce it, and both first copy the pixels, which are stored channels last, into
planes.
"""

from torch import Tensor
from torch.nn.functional import grid_sample

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def deformable_attention(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    batch, _, heads, channels = value.shape
    planes = value.permute(0, 2, 3, 1).flatten(0, 1)
    grids = (2 * locations - 1).permute(3, 0, 2, 1, 4, 5).flatten(1, 2)
    shares = weights.permute(3, 0, 2, 1, 4).flatten(1, 2)
    sizes = shapes.tolist()
    levels = planes.split([height * width for height, width in sizes], dim=-1)
    out = value.new_zeros(batch * heads, channels, locations.shape[1])
    for level, size, grid, share in zip(levels, sizes, grids, shares, strict=True):
        samples = grid_sample(level.contiguous().unflatten(-1, size), grid, align_corners=False)
        out += (samples * share[:, None]).sum(-1)
    return out.view(batch, heads * channels, -1).mT.contiguous()


run_benchmark(
    kernel_type=KernelTypeEnum.DEFORMABLE_DETR,
    impl_name="torch_grid_sample",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=deformable_attention,
)
