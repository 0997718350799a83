# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy>=2,<3", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Top-k in NumPy 2

The same code as [under NumPy 1.26](numpy_1.py), in an environment of its own. On x86, NumPy 2's
`argpartition` compares a whole vector of elements at a time, with no branch on their values.
"""

from _partition import topk

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

run_benchmark(
    kernel_type=KernelTypeEnum.TOPK,
    impl_name="numpy_2",
    impl_tags={"family": "numpy", "backend": "cpu"},
    impl_func=topk,
    framework="numpy",
)
