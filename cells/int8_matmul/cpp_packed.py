# /// script
# requires-python = ">=3.10"
# dependencies = ["ninja", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Int8 matmul in C++, on packed weights

`prepare` lays the weights out once, in the order in which the kernel reads them, and a tile of
outputs stays in registers for its whole sum. With AVX-512 VNNI one instruction does 64 products.
With AVX2 it does 16, on 16-bit values, since the 8-bit instruction there would saturate.
"""

from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, load_native, run_benchmark

ops = load_native("int8_cpu", ["csrc/matmul.cpp"], cflags=["-march=native"])


def pack(weight: Tensor) -> tuple[Tensor, int]:
    return ops.pack.default(weight), len(weight)


def matmul(x: Tensor, packed: Tensor, columns: int) -> Tensor:
    return ops.forward.default(x, packed, columns)


run_benchmark(
    kernel_type=KernelTypeEnum.INT8_MATMUL,
    impl_name="cpp_packed",
    impl_tags={"family": "native", "backend": "c++"},
    impl_func=matmul,
    prepare=pack,
    device="cpu",
)
