"""JAX as a `Framework`."""

from typing import Any

import jax
import torch

from ..errors import skip
from ..operation import Kernel
from .base import Arguments, Framework
from .numpy import NumPy
from .trees import leaves

_PLATFORMS = {"cpu": "cpu", "cuda": "gpu"}


class Jax(NumPy):
    name = "jax"
    version = jax.__version__

    def __init__(self, donated: frozenset[tuple[Any, ...]] = frozenset()) -> None:
        """`donated` has the shapes of the arrays that the kernel takes over."""
        self._donated = donated
        self.consumes_inputs = bool(donated)

    def suited_to(self, args: Arguments) -> Framework:
        arrays = (leaf for _, leaf in leaves(args) if isinstance(leaf, jax.Array))
        donated = self._donated.union(each.shape for each in arrays if each.is_deleted())
        return self if donated == self._donated else Jax(donated)

    def require_device(self, device: torch.device) -> None:
        try:
            jax.devices(_PLATFORMS.get(device.type, device.type))
        except RuntimeError:
            skip(
                f"JAX {self.version} has no back end for {device.type} here. Depend on a build "
                "that has one, such as jax[cuda12], or pass device='cpu'."
            )

    def wait(self, kernel: Kernel) -> Kernel:
        def waiting(*args: Any) -> Any:
            result = kernel(*args)
            # Walking a nest takes microseconds, which a kernel with one output need not pay.
            if hasattr(result, "block_until_ready"):
                return result.block_until_ready()
            return jax.block_until_ready(result)  # type: ignore[no-untyped-call]

        return waiting

    def to_host(self, output: Any) -> Any:
        if isinstance(output, jax.Array):
            return torch.from_dlpack(output)  # type: ignore[attr-defined]
        return super().to_host(output)

    def _array(self, tensor: torch.Tensor) -> Any:
        """JAX's arrays have no strides."""
        array = jax.dlpack.from_dlpack(tensor.contiguous())
        if array.shape in self._donated:
            # JAX writes only to memory that it owns, and would make this copy within the timing.
            array = jax.numpy.array(array, copy=True)
        return jax.block_until_ready(array)  # type: ignore[no-untyped-call]

    def _why_lacking(self, dtype: str) -> str | None:
        if not hasattr(jax.numpy, dtype):
            return f"JAX has no {dtype}. Choose another dtype=, such as 'float32'."
        if jax.dtypes.canonicalize_dtype(getattr(jax.numpy, dtype)).name != dtype:
            return f"JAX has no {dtype} until jax.config.update('jax_enable_x64', True) is called."
        return None


FRAMEWORK = Jax()
