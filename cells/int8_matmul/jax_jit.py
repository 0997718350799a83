# /// script
# requires-python = ">=3.10"
# dependencies = ["jax>=0.6,<1", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Int8 matmul in JAX

`preferred_element_type` asks for sums in 32 bits, with no wider copy of the inputs. XLA hands the
product to its kernel library, and the weights are laid out for it anew in every call.
"""

import jax
import jax.numpy as jnp

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


@jax.jit
def matmul(x: jax.Array, weight: jax.Array) -> jax.Array:
    return jnp.einsum("mk,nk->mn", x, weight, preferred_element_type=jnp.int32)


run_benchmark(
    kernel_type=KernelTypeEnum.INT8_MATMUL,
    impl_name="jax_jit",
    impl_tags={"family": "jax", "backend": "xla"},
    impl_func=matmul,
    framework="jax",
    device="cpu",
)
