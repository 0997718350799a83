"""Raises the precision of the tensors that a function does not get as arguments."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from ..frameworks.trees import leaves, map_leaves


class RaisingCaptured(TorchFunctionMode):
    """A tensor is captured if no call has made it. What is cast down on purpose stays so."""

    def __init__(self, precision: torch.dtype, promote: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._itemsize, self._promote = precision.itemsize, promote
        self._made = WeakTensorKeyDictionary()
        self.raised = WeakTensorKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = map_leaves(self._stand_in, (args, kwargs or {}))
        result = func(*args, **kwargs)
        for _, leaf in leaves(result):
            if self._is_coarse(leaf):
                self._made[leaf] = True
        return result

    def with_stand_ins(self, result: Any) -> Any:
        """A function may return a buffer of its own, whose stand-in has had the writes."""
        return map_leaves(lambda x: self.raised[x] if self._is_raised(x) else x, result)

    def _is_raised(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value in self.raised

    def _is_coarse(self, value: Any) -> bool:
        is_float = isinstance(value, Tensor) and value.is_floating_point()
        # A float of one byte is a code, which a function may read bit by bit.
        return is_float and 1 < value.itemsize < self._itemsize

    def _stand_in(self, tensor: Any) -> Any:
        if not self._is_coarse(tensor) or tensor in self._made:
            return tensor
        if tensor not in self.raised:
            self.raised[tensor] = self._promote(tensor.detach())
        return self.raised[tensor]
