# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Top-k in two stages

The k largest values lie in the k groups that have the largest maxima. So one quick pass finds each
group's maximum, and only k groups are searched. That pays on long rows, and the best size of a
group grows with the row, so each workload chooses its own.
"""

import math

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def topk(x: Tensor, k: int, group: int = 4) -> tuple[Tensor, Tensor]:
    rows, cols = x.shape
    group = math.gcd(group, cols)
    groups = cols // group
    # A group's members stand far apart, so that the maxima are taken a vector at a time.
    maxima = x.view(rows, group, groups).amax(1)
    best = maxima.topk(min(k, groups), sorted=False).indices
    places = (best[:, None] + torch.arange(0, cols, groups, device=x.device)[:, None]).flatten(1)
    values, among = x.gather(1, places).topk(k)
    return values, places.gather(1, among)


run_benchmark(
    kernel_type=KernelTypeEnum.TOPK,
    impl_name="torch_two_stage",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=topk,
    configs=[{"group": size} for size in (2, 4, 16, 64)],
)
