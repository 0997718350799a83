# /// script
# requires-python = ">=3.10"
# dependencies = ["numba>=0.61,<1", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""RMSNorm in Numba

Two loops over each row, the second while the row is still in cache. `reassoc` lets the compiler
split the sum of squares over a vector's lanes, so this is close to what C++ would give.
"""

import numba
import numpy as np

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


@numba.njit(parallel=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def rms_norm(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    width = x.shape[-1]
    rows = x.reshape(-1, width)
    out = np.empty_like(rows)
    for row in numba.prange(len(rows)):
        squares = np.float32(0)
        for column in range(width):
            squares += rows[row, column] * rows[row, column]
        scale = np.float32(1 / np.sqrt(squares / width + 1e-6))
        for column in range(width):
            out[row, column] = rows[row, column] * scale * weight[column]
    return out.reshape(x.shape)


run_benchmark(
    kernel_type=KernelTypeEnum.RMS_NORM,
    impl_name="numba_loop",
    impl_tags={"family": "numba", "backend": "llvm"},
    impl_func=rms_norm,
    framework="numpy",
)
