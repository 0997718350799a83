# /// script
# requires-python = ">=3.10"
# dependencies = ["ninja", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""RMSNorm in C++

Each row is read once from memory, to sum its squares, and once more from cache, to scale it. Four
sums run side by side, so that no addition waits for the one before.
"""

from kernels_benchmark_tools import KernelTypeEnum, load_native, run_benchmark

ops = load_native("rms_norm_cpu", ["csrc/rms_norm_cpu.cpp"], cflags=["-march=native"])


run_benchmark(
    kernel_type=KernelTypeEnum.RMS_NORM,
    impl_name="cpp_fused",
    impl_tags={"family": "native", "backend": "c++"},
    impl_func=ops.forward.default,
    device="cpu",
)
