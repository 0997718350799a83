"""Torch as a `Framework`. Baselines and references always run in it."""

from contextlib import AbstractContextManager
from typing import Any

import torch

from ..operation import Kernel
from . import torch_flags
from .base import Arguments, Flags, Framework, Inputs
from .torch_inputs import TorchInputs
from .trees import leaves


class Torch(Framework):
    name = "torch"
    version = str(torch.__version__)

    def require_device(self, device: torch.device) -> None:
        pass

    def require_dtypes(self, values: Any) -> None:
        pass

    def copy(self, values: Arguments) -> Inputs:
        return TorchInputs(values)

    def convert(self, args: Arguments) -> Arguments:
        return args

    def suited_to(self, args: Arguments) -> Framework:
        return self

    def wait(self, kernel: Kernel) -> Kernel:
        """Synchronising the device already waits for all that torch has queued."""
        return kernel

    def to_host(self, output: Any) -> Any:
        """A tensor stays on its device, since the check requires the baseline's device."""
        if isinstance(output, float):
            # A Python float does not say in which precision it was computed.
            return torch.tensor(output, dtype=torch.float32)
        if not isinstance(output, torch.Tensor):
            return output
        if is_wrapper(output):
            plain = torch.empty(output.shape, dtype=output.dtype, device=output.device)
            plain.copy_(output)
            return plain.detach()
        # What its memory holds: a subclass's own methods could compute the values only now.
        with torch._C.DisableTorchFunctionSubclass():
            plain = torch.Tensor.detach(output)
        return plain if plain.layout == torch.strided else plain.to_dense()

    def gradients(self, values: Arguments) -> AbstractContextManager[Any]:
        wanted = any(getattr(leaf, "requires_grad", False) for _, leaf in leaves(values))
        return torch.set_grad_enabled(wanted)

    def read_flags(self) -> Flags:
        return torch_flags.read()

    def apply_flags(self, flags: Flags) -> None:
        torch_flags.apply(flags)


def is_wrapper(value: object) -> bool:
    """Whether it is a tensor whose class computes every operator, and may have no memory."""
    if not isinstance(value, torch.Tensor):
        return False
    return type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


TORCH = Torch()
