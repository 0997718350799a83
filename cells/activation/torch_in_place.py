# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""SwiGLU without the temporary

The [eager version](torch_eager.py) allocates twice: once for `silu(gate)`, and once for the
product. This one multiplies into the first array and returns it, so it needs half the memory and
leaves its input as it was.

It still runs two kernels and does the same arithmetic. Any gain comes from the cache: the second
kernel writes to lines that it has just read, and the call touches three arrays of `T × D` values
in place of four. It suits inference; in training, autograd has to keep a copy of what is
overwritten, and the saving is gone.
"""

import torch

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def swiglu(x: torch.Tensor) -> torch.Tensor:
    width = x.shape[-1] // 2
    return torch.nn.functional.silu(x[..., :width]).mul_(x[..., width:])


run_benchmark(
    kernel_type=KernelTypeEnum.ACTIVATION,
    impl_name="torch_in_place",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=swiglu,
)
