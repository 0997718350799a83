# /// script
# requires-python = ">=3.10"
# dependencies = ["numba>=0.61,<1", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Int8 matmul in Numba

Each output is one dot product, which the compiler turns into vector code. No tile of outputs stays
in registers, so every product loads both of its factors and widens them again.
"""

import numba
import numpy as np

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


@numba.njit(parallel=True)
def matmul(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    out = np.empty((len(x), len(weight)), np.int32)
    for row in numba.prange(len(x)):
        for column in range(len(weight)):
            total = np.int32(0)
            for k in range(x.shape[1]):
                # Numba would otherwise widen the sum to 64 bits.
                total = np.int32(total + np.int32(x[row, k]) * np.int32(weight[column, k]))
            out[row, column] = total
    return out


run_benchmark(
    kernel_type=KernelTypeEnum.INT8_MATMUL,
    impl_name="numba_loop",
    impl_tags={"family": "numba", "backend": "llvm"},
    impl_func=matmul,
    framework="numpy",
)
