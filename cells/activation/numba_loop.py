# /// script
# requires-python = ">=3.10"
# dependencies = ["numba>=0.61,<1", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""SwiGLU in Numba

One fused loop, with its rows shared among threads. It is slow all the same: without a vector maths
library, Numba calls the C library's `exp` for one element at a time.
"""

import numba
import numpy as np

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


@numba.njit(parallel=True, error_model="numpy")
def swiglu(x: np.ndarray) -> np.ndarray:
    rows, width = x.shape[0], x.shape[1] // 2
    out = np.empty((rows, width), x.dtype)
    for row in numba.prange(rows):
        for column in range(width):
            gate = x[row, column]
            out[row, column] = gate / (np.float32(1) + np.exp(-gate)) * x[row, width + column]
    return out


run_benchmark(
    kernel_type=KernelTypeEnum.ACTIVATION,
    impl_name="numba_loop",
    impl_tags={"family": "numba", "backend": "llvm"},
    impl_func=swiglu,
    framework="numpy",
)
