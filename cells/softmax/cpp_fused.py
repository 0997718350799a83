# /// script
# requires-python = ">=3.10"
# dependencies = ["ninja", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Softmax in C++

Three passes over each row while it is in cache: its maximum, its exponentials, and their scaling.
The baseline does the same, so any gain is in the exponential, a short polynomial with no branch.
"""

from kernels_benchmark_tools import KernelTypeEnum, load_native, run_benchmark

ops = load_native("softmax_cpu", ["csrc/softmax.cpp"], cflags=["-march=native"])


run_benchmark(
    kernel_type=KernelTypeEnum.SOFTMAX,
    impl_name="cpp_fused",
    impl_tags={"family": "native", "backend": "c++"},
    impl_func=ops.forward.default,
    device="cpu",
)
