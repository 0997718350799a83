# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""A KernelBench problem

`kernelbench_operation` reads a file with `Model`, `get_inputs` and `get_init_inputs`. `Model`
becomes the reference and the baseline. The file's sizes suit a large GPU, so the cell replaces two
of them; `out_features` is computed from `in_features`, and follows.

`ModelNew` is built from the same random state as `Model`, and so draws the same weights. It folds
the scale into them once, when it is built, and then applies swish as one operator in place. Three
elementwise passes become one, which counts for more the smaller the matrix product is.
"""

import torch
from torch import Tensor, nn

from kernels_benchmark_tools import kernelbench_operation, run_benchmark

problem = kernelbench_operation(
    "_linear_scale_swish.py",
    sizes=[{"batch_size": 1024, "in_features": 64}, {"batch_size": 128, "in_features": 512}],
)


class ModelNew(nn.Module):
    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)
        scale = torch.randn(out_features)
        with torch.no_grad():
            self.linear.weight *= scale[:, None]
            self.linear.bias *= scale

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.silu(self.linear(x), inplace=True)


run_benchmark(
    kernel_type=problem,
    impl_name="folded_scale",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=ModelNew,
)
