"""Finds stores outside a tensor, by surrounding its memory with bytes of a known value."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from ..devices import Device
from ..devices.cuda_graphs import is_being_captured
from ..frameworks.base import Inputs, is_plain
from ..frameworks.torch_compile import eagerly
from ..frameworks.trees import leaves
from .answer import Parts, input_tensors

GUARD_BYTES = 2**14
_MOST_TENSORS = 1000
_FILLS = range(0xBD, 0xC2)
"""Ordinary negative numbers in every float, so that adding to one or scaling it changes it.
Neighbours differ, so that a copy from one guard to another shows."""

_MAKERS = (
    *("empty.memory_format", "empty_strided.default"),
    *(f"{name}.default" for name in ("addmm", "bmm", "cat", "mm")),
    *(f"{name}.Tensor" for name in ("add", "div", "mul", "sub")),
)
"""`zeros`, `clone` and the like call the first two. Kernels go on in place from the others."""
_NUMPY_MAKERS = ("empty", "zeros", "ones", "full")
"""Each has a twin, such as `empty_like`."""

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

    def __init__(self, device: Device, blank: int) -> None:
        """`blank` is each byte of a tensor that `empty` makes."""
        self.device, self.blank = device, blank
        self._live: dict[int, _Guarded] = {}
        """By the address of the tensor's memory."""
        self.count = 0
        self._overrun: str | None = None

    def surround(self, inputs: Inputs) -> None:
        inputs.move(lambda size: self._place(size, "an input"))
        self.name(input_tensors(inputs.args))

    @contextmanager
    def allocating(self) -> Iterator[None]:
        _register()
        Guards.active = self
        with ExitStack() as stack:
            stack.callback(setattr, Guards, "active", None)
            if (numpy := sys.modules.get("numpy")) and self.device.backend == "cpu":
                for name in (maker + like for maker in _NUMPY_MAKERS for like in ("", "_like")):
                    stack.callback(setattr, numpy, name, getattr(numpy, name))
                    setattr(numpy, name, partial(_allocate_array, getattr(numpy, name)))
            with eagerly(), torch._C._IncludeDispatchKeyGuard(_key()):
                yield

    def name(self, parts: Parts) -> None:
        for path, leaf in (pair for name, each in parts.items() for pair in leaves(each, name)):
            address = leaf.ctypes.data if hasattr(leaf, "ctypes") else None
            if is_plain(leaf):
                address = leaf.untyped_storage().data_ptr()
            if address in self._live:
                self._live[address].name = path

    def overrun(self) -> str | None:
        self.device.synchronize()
        found = (each.overrun() for each in self._live.values())
        return self._overrun or next(filter(None, found), None)

    def memory_for(self, kind: str, like: Any, size: int) -> Tensor | None:
        """Guarded bytes for a new tensor or array."""
        if self.count >= _MOST_TENSORS:
            return None
        self._release_freed()
        dtype, shape = str(like.dtype).removeprefix("torch."), list(like.shape)
        return self._place(size, f"{kind} of {dtype} and shape {shape} that it allocated")

    def _place(self, size: int, name: str) -> Tensor:
        self.count += 1
        fill = _FILLS[self.count % len(_FILLS)]
        device = self.device.torch_device
        whole = torch.empty(size + 2 * GUARD_BYTES, dtype=torch.uint8, device=device)
        whole[:GUARD_BYTES] = whole[-GUARD_BYTES:] = fill
        inner = whole.untyped_storage()[GUARD_BYTES : GUARD_BYTES + size]
        weak = StorageWeakRef(inner)  # type: ignore[no-untyped-call]
        self._live[inner.data_ptr()] = _Guarded(name, whole, fill, weak)
        return whole.new_empty(0).set_(inner)

    def _release_freed(self) -> None:
        """Otherwise all of a call's temporaries would be in memory at once."""
        for address in [key for key, each in self._live.items() if each.inner.expired()]:
            self.device.synchronize()
            freed = self._live.pop(address)
            self._overrun = self._overrun or freed.overrun()


def _key() -> Any:
    return torch._C._parse_dispatch_key(_KEY)


def _unguarded() -> Any:
    return torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_key()))


def _allocate(operator: Any, *args: Any, **kwargs: Any) -> Tensor:
    with _unguarded():
        tensor: Tensor = operator(*args, **kwargs)
        guards = Guards.active
        # A scalar is torch's wrapper of a number, and an empty tensor is about to be resized.
        if not (guards and is_plain(tensor) and tensor.ndim and tensor.numel()) or tensor.grad_fn:
            return tensor
        is_empty = operator.name().startswith("aten::empty")
        # A long loop of arithmetic must leave some guards for the output that follows it.
        has_room = is_empty or guards.count < _MOST_TENSORS // 2
        is_here = tensor.device == guards.device.torch_device
        if has_room and is_here and not is_being_captured(tensor):
            memory = guards.memory_for("a tensor", tensor, tensor.untyped_storage().nbytes())
            if memory is not None:
                storage = memory.untyped_storage()
                if is_empty:
                    memory.fill_(guards.blank)
                else:
                    storage.copy_(tensor.untyped_storage())
                tensor.set_(storage, 0, tensor.shape, tensor.stride())
    return tensor


def _allocate_array(make: Any, *args: Any, **kwargs: Any) -> Any:
    array, plain = make(*args, **kwargs), sys.modules["numpy"].ndarray
    if not (Guards.active and type(array) is plain and array.nbytes) or array.dtype.hasobject:
        return array
    with _unguarded():
        memory = Guards.active.memory_for("an array", array, array.nbytes)
    if memory is None:
        return array
    guarded = plain(array.shape, array.dtype, memory.numpy(), strides=array.strides)
    guarded[...] = array
    return guarded


@cache
def _register() -> list[torch.library.Library]:
    """The registrations last as long as the libraries, and act only where the key is set."""
    library: Any = torch.library.Library
    others, aten = library("_", "IMPL"), library("aten", "IMPL")
    others.fallback(torch.library.fallthrough_kernel, _KEY)
    for operator in attrgetter(*_MAKERS)(torch.ops.aten):
        aten.impl(operator, partial(_allocate, operator), _KEY)
    return [others, aten]
