"""A layer in a higher precision, although its code names float32."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..frameworks.trees import leaves
from ..operation import Kernel


class _InFloat64(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.float:
            func = Tensor.double
        # A view under another dtype is of the bits.
        wide = torch.float32 if func is Tensor.view else torch.float64
        args = [wide if each is torch.float32 else each for each in args]
        kwargs = {k: wide if v is torch.float32 else v for k, v in (kwargs or {}).items()}
        return func(*args, **kwargs)


def precise(function: Kernel, dtype: torch.dtype) -> Kernel:
    """A cast to float32 is meant to raise half precision, and must not lower float64 again."""

    def call(*args: Any, **kwargs: Any) -> Any:
        dtypes = {leaf.dtype for _, leaf in leaves((args, kwargs)) if isinstance(leaf, Tensor)}
        if dtype == torch.float64 or torch.float64 not in dtypes or torch.float32 in dtypes:
            return function(*args, **kwargs)
        with _InFloat64():
            return function(*args, **kwargs)

    return call
