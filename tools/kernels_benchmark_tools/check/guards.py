"""Finds stores outside a tensor, by surrounding its memory with bytes of a known value."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from ..devices import Device
from ..devices.cuda_graphs import is_being_captured
from ..frameworks.base import Inputs
from ..frameworks.torch_compile import eagerly
from .outputs import Outputs, input_tensors, tensors_of

GUARD_BYTES = 2**14
_MOST_TENSORS = 1000
_FILLS = range(0xBD, 0xC2)
"""Ordinary negative numbers in every float, so that adding to one or scaling it changes it.
Neighbours differ, so that a copy from one guard to another shows."""

_KEY = "TESTING_ONLY_GenericMode"
"""A dispatch key that torch leaves unused. Unlike a dispatch mode, it reaches inside custom
operators and leaves every other operator as it is."""


@dataclass
class _Guarded:
    name: str
    whole: Tensor
    fill: int
    inner: Any
    """A weak reference to the memory between the guards."""

    def overrun(self) -> str | None:
        before, after = self.whole[:GUARD_BYTES].flip(0), self.whole[-GUARD_BYTES:]
        for side, guard in (("past the end", after), ("before the start", before)):
            if len(places := (guard != self.fill).nonzero()):
                return f"it stored up to {int(places[-1]) + 1} bytes {side} of {self.name}"
        return None


class Guards:
    active: "Guards | None" = None

    def __init__(self, device: Device) -> None:
        self._device = device
        self._live: dict[int, _Guarded] = {}
        """By the address of the tensor's memory."""
        self._count = 0
        self._overrun: str | None = None

    def surround(self, inputs: Inputs) -> None:
        inputs.move(lambda size: self._place(size, "an input"))
        self.name(input_tensors(inputs.args))

    @contextmanager
    def allocating(self) -> Iterator[None]:
        """Guards each tensor that is made by `empty`, as `zeros`, `clone` and the like do too."""
        _register()
        Guards.active = self
        try:
            with eagerly(), torch._C._IncludeDispatchKeyGuard(_key()):
                yield
        finally:
            Guards.active = None

    def name(self, parts: Outputs) -> None:
        for name, tensor in tensors_of(parts).items():
            if guarded := self._live.get(tensor.untyped_storage().data_ptr()):
                guarded.name = name

    def overrun(self) -> str | None:
        self._device.synchronize()
        found = (each.overrun() for each in self._live.values())
        return self._overrun or next(filter(None, found), None)

    def adopt(self, tensor: Tensor) -> None:
        """Give a new tensor guarded memory."""
        is_plain = type(tensor) is Tensor and tensor.layout == torch.strided
        # A scalar is torch's wrapper of a number, and an empty tensor is about to be resized.
        is_kept = tensor.ndim > 0 and tensor.numel() > 0
        if not (is_plain and is_kept and tensor.device == self._device.torch_device):
            return
        if self._count < _MOST_TENSORS and not is_being_captured(tensor):
            self._release_freed()
            dtype = str(tensor.dtype).removeprefix("torch.")
            name = f"a tensor of {dtype} and shape {list(tensor.shape)} that it allocated"
            memory = self._place(tensor.untyped_storage().nbytes(), name)
            tensor.set_(memory.untyped_storage(), 0, tensor.shape, tensor.stride())

    def _place(self, size: int, name: str) -> Tensor:
        self._count += 1
        fill = _FILLS[self._count % len(_FILLS)]
        device = self._device.torch_device
        whole = torch.empty(size + 2 * GUARD_BYTES, dtype=torch.uint8, device=device)
        whole[:GUARD_BYTES] = whole[-GUARD_BYTES:] = fill
        inner = whole.untyped_storage()[GUARD_BYTES : GUARD_BYTES + size]
        weak = StorageWeakRef(inner)  # type: ignore[no-untyped-call]
        self._live[inner.data_ptr()] = _Guarded(name, whole, fill, weak)
        return whole.new_empty(0).set_(inner)

    def _release_freed(self) -> None:
        """Otherwise all of a call's temporaries would be in memory at once."""
        for address in [key for key, each in self._live.items() if each.inner.expired()]:
            self._device.synchronize()
            freed = self._live.pop(address)
            self._overrun = self._overrun or freed.overrun()


def _key() -> Any:
    return torch._C._parse_dispatch_key(_KEY)


def _allocate(operator: Any, *args: Any, **kwargs: Any) -> Tensor:
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_key())):
        tensor: Tensor = operator(*args, **kwargs)
        if Guards.active:
            Guards.active.adopt(tensor)
    return tensor


@cache
def _register() -> list[torch.library.Library]:
    """The registrations last as long as the libraries, and act only where the key is set."""
    library: Any = torch.library.Library
    others, aten = library("_", "IMPL"), library("aten", "IMPL")
    others.fallback(torch.library.fallthrough_kernel, _KEY)
    for operator in (torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default):
        aten.impl(operator, partial(_allocate, operator), _KEY)
    return [others, aten]
