# /// script
# dependencies = ["torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../tools" }
#
# [tool.site-builder]
# private = ["../tools"]
# ///
"""Measured by the harness"""

import torch
from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

run_benchmark(KernelTypeEnum.RELU, "clamp", None, lambda x: x.clamp(min=0), 12, workloads=["T128_D768"])
run_benchmark(KernelTypeEnum.RELU, "wrong", None, torch.abs, 12, workloads=["T128_D768"])
