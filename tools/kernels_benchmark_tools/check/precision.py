"""Raises the precision of what a reference does not take from its arguments."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from ..frameworks.trees import leaves, map_leaves


class RaisingCaptured(TorchFunctionMode):
    """A tensor is captured if no call has made it. What is cast down on purpose stays so."""

    def __init__(self, precision: torch.dtype, raise_: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._itemsize, self._raise = precision.itemsize, raise_
        self._made, self.raised = WeakTensorKeyDictionary(), WeakTensorKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = map_leaves(self._stand_in, (args, kwargs or {}))
        result = func(*args, **kwargs)
        for _, leaf in leaves(result):
            if self._is_coarse(leaf):
                self._made[leaf] = True
        return result

    def _is_coarse(self, value: Any) -> bool:
        is_float = isinstance(value, Tensor) and value.is_floating_point()
        # A float of one byte is a code, which a function may read bit by bit.
        return is_float and 1 < value.itemsize < self._itemsize

    def _stand_in(self, tensor: Any) -> Any:
        if not self._is_coarse(tensor) or tensor in self._made:
            return tensor
        if tensor not in self.raised:
            self.raised[tensor] = self._raise(tensor.detach())
        return self.raised[tensor]


class WithoutCasts(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given, usual = (args, kwargs or {}), torch.get_default_dtype()
        args, kwargs = map_leaves(lambda x: torch.float64 if x is torch.float32 else x, given)
        torch.set_default_dtype(torch.float64)
        try:
            return (Tensor.double if func is Tensor.float else func)(*args, **kwargs)
        finally:
            torch.set_default_dtype(usual)
