# /// script
# requires-python = ">=3.10,<3.13"
# dependencies = ["numpy>=1.26,<2", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Top-k in NumPy 1.26

`argpartition` finds the k largest, and only those are sorted. This version partitions one element
at a time, with a branch that the processor often guesses wrong. [NumPy 2](numpy_2.py) runs the
same code.
"""

from _partition import topk

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

run_benchmark(
    kernel_type=KernelTypeEnum.TOPK,
    impl_name="numpy_1",
    impl_tags={"family": "numpy", "backend": "cpu"},
    impl_func=topk,
    framework="numpy",
)
