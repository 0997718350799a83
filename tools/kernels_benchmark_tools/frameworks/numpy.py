"""NumPy as a `Framework`, which also serves Numba, ONNX Runtime and all that take its arrays."""

import ctypes
from typing import Any

import numpy as np
import torch

from ..errors import Unsupported
from .base import Arguments, Framework, Inputs
from .trees import leaves, map_leaves


class _QuietInputs(Inputs):
    """Refilled without torch's threads, which would go on spinning beside the kernel's."""

    def _fill(self, buffer: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        if not source.is_cpu:
            return super()._fill(buffer, source)
        ctypes.memmove(buffer.data_ptr(), source.data_ptr(), source.numel())
        return buffer


class NumPy(Framework):
    """The buffers stay torch's. Each call gets new arrays over them, so none can be recognised."""

    name = "numpy"
    version = np.__version__

    def copy(self, values: Arguments) -> Inputs:
        return _QuietInputs(values)

    def require_dtypes(self, values: Any) -> None:
        for _, leaf in leaves(values):
            if not isinstance(leaf, torch.Tensor):
                continue
            if reason := self._why_lacking(str(leaf.dtype).removeprefix("torch.")):
                raise Unsupported(reason)

    def convert(self, args: Arguments) -> Arguments:
        def array(leaf: Any) -> Any:
            return self._array(leaf.detach()) if isinstance(leaf, torch.Tensor) else leaf

        return tuple(map_leaves(array, args))

    def to_host(self, output: Any) -> Any:
        if isinstance(output, (np.ndarray, np.generic)):
            # Torch takes no array that is read-only or has a negative stride.
            return torch.from_numpy(np.array(output, order="C"))
        return super().to_host(output)

    def _array(self, tensor: torch.Tensor) -> Any:
        return tensor.numpy(force=True)

    def _why_lacking(self, dtype: str) -> str | None:
        if hasattr(np, dtype) or dtype == "bool":
            return None
        return f"NumPy has no {dtype}. Choose another dtype=, such as 'float32'."


FRAMEWORK = NumPy()
