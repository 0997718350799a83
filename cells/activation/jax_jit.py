# /// script
# requires-python = ">=3.10"
# dependencies = ["jax>=0.6,<1", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""SwiGLU in JAX

XLA fuses the slices, the sigmoid and both products into one loop. Each call hands that loop to
other threads and waits to be woken, which costs more than the fusion saves on small workloads.
"""

import jax
import jax.numpy as jnp

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


@jax.jit
def swiglu(x: jax.Array) -> jax.Array:
    gate, up = jnp.split(x, 2, axis=-1)
    return jax.nn.silu(gate) * up


run_benchmark(
    kernel_type=KernelTypeEnum.ACTIVATION,
    impl_name="jax_jit",
    impl_tags={"family": "jax", "backend": "xla"},
    impl_func=swiglu,
    framework="jax",
    device="cpu",
)
