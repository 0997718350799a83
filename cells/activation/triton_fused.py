# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "triton", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
#
# [tool.site-builder]
# devices = ["cuda"]
# ///
"""SwiGLU in Triton

One launch in place of eager torch's two, and no temporary. Each program takes one block of one
row: it loads the gate, and the value that lies half a row further on, and stores their product.
The arithmetic is in float32 whatever the input, so the result is rounded once.

At these sizes the kernel is short next to its launch from Python. Read the device time for the
kernel itself, and the wall time for what a caller waits. The block size is a common default and
has not been tuned for any card.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

BLOCK = 1024


@triton.jit
def swiglu_kernel(x: tl.tensor, out: tl.tensor, width: int, block: tl.constexpr) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * block + tl.arange(0, block)
    inside = columns < width
    gates = x + 2 * row * width + columns
    gate = tl.load(gates, mask=inside, other=0).to(tl.float32)
    up = tl.load(gates + width, mask=inside, other=0).to(tl.float32)
    result = gate * tl.sigmoid(gate) * up
    tl.store(out + row * width + columns, result.to(out.dtype.element_ty), mask=inside)


def swiglu(x: Tensor) -> Tensor:
    rows, width = x.shape[0], x.shape[1] // 2
    out = torch.empty(rows, width, dtype=x.dtype, device=x.device)
    swiglu_kernel[rows, triton.cdiv(width, BLOCK)](x.contiguous(), out, width, block=BLOCK)
    return out


run_benchmark(
    kernel_type=KernelTypeEnum.ACTIVATION,
    impl_name="triton_fused",
    impl_tags={"family": "triton", "backend": "cuda"},
    impl_func=swiglu,
    device="cuda",
)
