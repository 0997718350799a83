# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""An operation of your own

An `Operation` needs workloads, a way to make inputs, and a reference. This one is a log-softmax
over rows. The baseline is left out, so it is the reference at the workload's own precision. `bytes`
is optional, and gives the page its bandwidth.

The implementation is the usual stable form, with a pass over the data for each step, so it is
slower than the baseline's one kernel. The inputs are spread widely on purpose: with nearly equal
logits a constant is nearly right, and a check has little to find.

To rank several implementations, move the `Operation` to a module whose name starts with `_`, and
import it from each cell.
"""

import torch
from torch import Tensor

from kernels_benchmark_tools import Operation, run_benchmark

log_softmax = Operation(
    name="log_softmax",
    workloads=[
        {"name": "tall", "rows": 4096, "cols": 64},
        {"name": "wide", "rows": 4, "cols": 65536},
    ],
    make_inputs=lambda wl, dtype, device: (
        4 * torch.randn(wl["rows"], wl["cols"], dtype=dtype, device=device),
    ),
    reference=lambda x: x.log_softmax(-1),
    bytes=lambda wl, dtype: 2 * wl["rows"] * wl["cols"] * dtype.itemsize,
)


def stable(x: Tensor) -> Tensor:
    out = x.float() - x.amax(-1, keepdim=True)
    return out.sub_(out.exp().sum(-1, keepdim=True).log_()).to(x.dtype)


run_benchmark(
    kernel_type=log_softmax,
    impl_name="stable",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=stable,
)
