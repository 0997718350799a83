# /// script
# requires-python = ">=3.10"
# dependencies = ["ninja", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
#
# [tool.site-builder]
# devices = ["cuda"]
# ///
"""RMSNorm in CUDA C++

One block for each row. Threads read 16 bytes at a time and sum squares in float32. Warp shuffles
reduce the sums, first within each warp and then, through shared memory, across the block. A second
pass reads the row again, while it should still be in cache, and writes the scaled result.

Holding the row in registers would save that read, at the price of a kernel for each width. Widths
that are not a whole number of 16-byte packs take a scalar path.

The `.cu` file includes nothing of torch, so nvcc has little to parse. `binding.cpp` checks the
tensors, and launches on torch's current stream, which is the one that the harness times.
"""

from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, load_native, run_benchmark

ops = load_native("rms_norm_cuda", ["csrc/binding.cpp", "csrc/rms_norm.cu"])


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return ops.forward.default(x, weight, 1e-6)


run_benchmark(
    kernel_type=KernelTypeEnum.RMS_NORM,
    impl_name="cuda_fused",
    impl_tags={"family": "native", "backend": "cuda"},
    impl_func=rms_norm,
    device="cuda",
)
