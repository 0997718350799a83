# /// script
# requires-python = ">=3.10"
# dependencies = ["jax>=0.6,<1", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Softmax in JAX

XLA compiles `jax.nn.softmax` for each shape. Each call hands the work to other threads and waits
to be woken, a fixed cost that weighs most on short rows.
"""

import jax

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


@jax.jit
def softmax(x: jax.Array) -> jax.Array:
    return jax.nn.softmax(x, axis=-1)


run_benchmark(
    kernel_type=KernelTypeEnum.SOFTMAX,
    impl_name="jax_jit",
    impl_tags={"family": "jax", "backend": "xla"},
    impl_func=softmax,
    framework="jax",
    device="cpu",
)
