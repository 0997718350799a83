"""Makes torch add terms one by one, as a plain loop does.

Its own sums are trees, which round far less. No nudge shows the difference, since a nudge moves the
terms, and these errors lie in their sum.
"""

from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch.utils._python_dispatch import TorchDispatchMode

_MOST_TERMS = 2**15
"""A longer sum is taken in blocks of so many. Term by term, its error would hide a lost term."""
_WITH_SUMS = """
sum mean var_mean linalg_vector_norm logsumexp native_group_norm
_softmax _softmax_backward_data _log_softmax _log_softmax_backward_data
native_layer_norm native_layer_norm_backward
"""


class InOrder(TorchDispatchMode):  # type: ignore[no-untyped-call]
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._steps = get_decompositions([getattr(torch.ops.aten, n) for n in _WITH_SUMS.split()])
        self.terms = 0
        """Of a convolution's longest sum, which is too slow to take in order."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.prims.sum.default:
            return _one_by_one(*args)
        if func in self._steps:
            with self:
                return self._steps[func](*args, **kwargs or {})
        result = func(*args, **kwargs or {})
        if func is torch.ops.aten.convolution.default:
            self.terms = max(self.terms, args[1].numel() // result.shape[1])
        return result


def _one_by_one(tensor: Tensor, axes: list[int]) -> Tensor:
    terms = tensor.movedim(axes, list(range(len(axes)))).flatten(0, len(axes) - 1)
    blocks = torch.arange(len(terms), device=terms.device) // _MOST_TERMS
    return torch.zeros_like(terms[::_MOST_TERMS]).index_add_(0, blocks, terms).sum(0)
