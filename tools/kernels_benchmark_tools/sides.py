"""The functions that take turns on the device, each under its own global flags."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from .devices import flags
from .operation import Kernel


class BaselineFailed(Exception):
    """The baseline raised its `__cause__`, which is no fault of the implementation's."""


@dataclass
class Settings:
    """A side's flags. They outlive a workload, since a side may set them on its first call only."""

    flags: flags.Flags

    @contextmanager
    def active(self) -> Iterator[None]:
        flags.apply(self.flags)
        try:
            yield
        finally:
            self.flags = flags.read()


@dataclass(frozen=True)
class Side:
    call: Kernel
    settings: Settings
    is_baseline: bool = False

    @contextmanager
    def turn(self) -> Iterator[Kernel]:
        try:
            with self.settings.active():
                yield self.call
        except Exception as error:
            if self.is_baseline:
                raise BaselineFailed from error
            raise


def raised(value: Any, dtype: torch.dtype, device: torch.device | None) -> Any:
    """A copy of a tensor or module with at least this precision, moved if `device` is given."""
    if isinstance(value, torch.nn.Module):
        return copy.deepcopy(value).to(device=device).to(dtype)
    if not isinstance(value, torch.Tensor):
        return value
    tensor = value.detach().to(device=device)
    if tensor.is_complex():
        dtype = torch.promote_types(dtype, tensor.dtype)
    elif not tensor.is_floating_point() or tensor.dtype == torch.float64:
        dtype = tensor.dtype
    return tensor.to(dtype, copy=True).requires_grad_(value.requires_grad)
