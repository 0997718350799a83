"""Measures this machine's ceilings on one thread, before the tests make it busy.

The harness keeps no ceilings that other work disturbed. Without these, each cell that a test runs
would spend seconds on measuring its own.
"""

import torch

from kernels_benchmark_tools.devices import resolve
from kernels_benchmark_tools.devices.ceilings import ceilings

torch.set_num_threads(1)
cpu = resolve("cpu")
cpu.activate()
ceilings(cpu, {"bfloat16", "float16", "float64", "int8"})
