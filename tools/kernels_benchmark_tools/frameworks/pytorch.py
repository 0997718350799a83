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
    def copy(self, values: Arguments) -> Inputs:
        return TorchInputs(values)

    def convert(self, args: Arguments) -> Arguments:
        return args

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
        if output.layout != torch.strided:
            return output.detach().to_dense()
        # A kernel may use its output buffer again.
        return output.detach().clone()

    def gradients(self, values: Arguments) -> AbstractContextManager[Any]:
        wanted = any(getattr(leaf, "requires_grad", False) for _, leaf in leaves(values))
        return torch.set_grad_enabled(wanted)

    def read_flags(self) -> Flags:
        return torch_flags.read()

    def apply_flags(self, flags: Flags) -> None:
        torch_flags.apply(flags)


TORCH = Torch()
