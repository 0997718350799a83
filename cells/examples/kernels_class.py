# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""A `kernels` benchmark class

Kernels on the Hugging Face Hub come with benchmark classes. `setup_X` makes a workload's tensors,
`benchmark_X` calls `self.kernel` and leaves the result in `self.out`, and `verify_X` says what that
result should be. `run_benchmark_class` runs such a class as it is, with `verify_X` as the reference
and the baseline, and writes the same records as any other cell.

So that this page runs anywhere, its kernel is a few lines of torch with the calling convention
of a Hub kernel: GeGLU, written into a buffer that the caller owns. For a real one, pass what
`get_kernel` returns.
"""

import torch
from torch import Tensor
from torch.nn.functional import gelu

from kernels_benchmark_tools import run_benchmark_class


class Kernel:
    @staticmethod
    def gelu_and_mul(out: Tensor, x: Tensor) -> None:
        gate, up = x.chunk(2, dim=-1)
        torch.mul(gelu(gate), up, out=out)


class GeluAndMulBenchmark:
    seed = 42
    device: str
    kernel: Kernel

    def allocate(self, tokens: int, width: int) -> None:
        self.x = torch.randn(tokens, 2 * width, device=self.device)
        self.out = torch.empty(tokens, width, device=self.device)

    def setup_decode(self) -> None:
        self.allocate(8, 4096)

    def setup_prefill(self) -> None:
        self.allocate(256, 4096)

    def benchmark_decode(self) -> None:
        self.kernel.gelu_and_mul(self.out, self.x)

    def verify_decode(self) -> Tensor:
        gate, up = self.x.chunk(2, dim=-1)
        return gelu(gate) * up

    benchmark_prefill = benchmark_decode
    verify_prefill = verify_decode


run_benchmark_class(
    GeluAndMulBenchmark, Kernel(), "torch_out", {"family": "pytorch", "backend": "eager"}
)
