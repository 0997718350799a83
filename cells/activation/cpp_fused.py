# /// script
# requires-python = ">=3.10"
# dependencies = ["ninja", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""SwiGLU in one pass of C++

Eager torch runs SwiGLU as two operators. It writes `silu(gate)` to a temporary and reads it back
to multiply, so five values cross the memory system for each output. This kernel moves three.

The rest is the exponential. `exp2` in `simd.h` splits its argument into an integer, which goes
straight into the exponent bits, and a remainder, which goes through a polynomial. It has no
branch, and a whole register of lanes stays in flight. The code uses the vector extension that GCC
and Clang share, so `-march=native` sets the width: AVX-512, AVX2 or NEON.

Rows are shared out by `at::parallel_for`, on torch's own threads. The source registers an operator
with `TORCH_LIBRARY`, and includes a few ATen headers where `torch/extension.h` would bring in the
whole C++ API and lengthen the build. It takes float32 only.
"""

from kernels_benchmark_tools import KernelTypeEnum, load_native, run_benchmark

swiglu = load_native("swiglu", ["csrc/swiglu.cpp"], cflags=["-march=native"])


run_benchmark(
    kernel_type=KernelTypeEnum.ACTIVATION,
    impl_name="cpp_fused",
    impl_tags={"family": "native", "backend": "c++"},
    impl_func=swiglu.forward.default,
    device="cpu",
)
