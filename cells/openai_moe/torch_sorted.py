# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Mixture of experts, with tokens sorted by expert

One sort puts each expert's tokens next to each other. One gather then serves all experts, each
runs two matrix products on its own slice, and one `index_add_` returns the results to their tokens.
No token is dropped, and none is padded.

On a CPU the baseline searches, gathers and scatters once for each expert. On a GPU it is dense,
while this waits for the device once, for the counts. It is the layout that a grouped matrix product
expects, with a Python loop in that kernel's place.
"""

import torch
from _activation import clamped_swiglu
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def experts(
    hidden: Tensor,
    chosen: Tensor,
    routing: Tensor,
    w_in: Tensor,
    b_in: Tensor,
    w_out: Tensor,
    b_out: Tensor,
) -> Tensor:
    tokens = hidden.flatten(0, 1)
    expert, order = chosen.flatten().sort()
    rows = order // chosen.shape[1]
    groups = tokens[rows].split(expert.bincount(minlength=len(w_in)).tolist())
    results = [
        torch.addmm(b_out[e], clamped_swiglu(torch.addmm(b_in[e], group, w_in[e])), w_out[e])
        for e, group in enumerate(groups)
    ]
    weighted = torch.cat(results) * routing.flatten(0, 1)[rows, expert, None]
    return torch.zeros_like(tokens).index_add_(0, rows, weighted).view_as(hidden)


run_benchmark(
    kernel_type=KernelTypeEnum.OPENAI_MOE,
    impl_name="torch_sorted",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=experts,
)
