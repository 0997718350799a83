"""The library in which an implementation is written, and the buffers that its calls are given.

Operations are defined in torch, and outputs are compared in torch. Another framework carries values
between those tensors and its own arrays.
"""

import copy
import ctypes
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any

import torch

from ..operation import Kernel
from . import torch_flags
from .trees import leaves, map_leaves

Arguments = tuple[Any, ...]
Flags = torch_flags.Flags

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


class Framework:
    """Torch itself. The others say what they do otherwise."""

    name = "torch"
    version = str(torch.__version__)
    consumes_inputs = False
    """A call uses up the arrays that it is given, so no two calls can share them."""

    def require_device(self, device: torch.device) -> None:
        """Ends the cell as a skip if it cannot work on this device."""

    def require_dtypes(self, values: Any) -> None:
        """Raises `Unsupported` if it has no array for one of the tensors among the values."""

    def copy(self, values: Arguments) -> "Inputs":
        return Inputs(values)

    def convert(self, args: Arguments) -> Arguments:
        """Its own arrays, over the same memory if it can. This is never timed."""
        return args

    def suited_to(self, args: Arguments) -> "Framework":
        """The framework for later calls of a kernel, whose last call had these arguments."""
        return self

    def wait(self, kernel: Kernel) -> Kernel:
        """The kernel, made so that its work is done once the device has synchronised."""
        return kernel

    def to_host(self, output: Any) -> Any:
        """One part of a result as the check reads it: a plain tensor, on the same device."""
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
        """Gradients are on only if one of the values asks for them."""
        wanted = any(getattr(leaf, "requires_grad", False) for _, leaf in leaves(values))
        return torch.set_grad_enabled(wanted)

    def read_flags(self) -> Flags:
        return torch_flags.read()

    def apply_flags(self, flags: Flags) -> None:
        torch_flags.apply(flags)


TORCH = Framework()
"""References always run in it."""


def is_wrapper(value: object) -> bool:
    """Whether it is a tensor whose class computes every operator, and may have no memory."""
    if not isinstance(value, torch.Tensor):
        return False
    return type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


class Inputs:
    """A copy of a call's arguments, which can be refilled in place and checked for changes.

    It copies whole storages, so that strides, offsets and overlaps between arguments survive.
    """

    values: Arguments
    """The originals, which no contender is given."""
    args: Arguments
    """The copies."""
    _layout: list[Hashable]
    _sources: list[torch.Tensor]

    def __init__(self, values: Arguments) -> None:
        self._allocate(values)

    @property
    def nbytes(self) -> int:
        return sum(source.numel() for source in self._sources)

    def load(self, values: Arguments, *, unnoticed: bool = False) -> None:
        """Take values, in the same buffers if they fit."""
        if _layout(values) != self._layout:
            self._allocate(values)
            return
        self.values = values
        self._sources = list(_storages(values).values())
        self.restore(unnoticed=unnoticed)

    def redraw(self, draw: Callable[[], Arguments], *, new_buffers: bool = False) -> None:
        """As `load`, but the old values are freed before the new ones are made."""
        self.values, self._sources = (), []
        if new_buffers:
            self._allocate(draw())
        else:
            self.load(draw())

    def restore(self, *, unnoticed: bool = False) -> None:
        """Undo any change. With `unnoticed`, torch's version counters do not move."""
        if _layout(self.args) != self._layout:
            self._allocate(self.values)
            return
        for buffer, source in zip(self._buffers, self._sources, strict=True):
            self._fill(buffer, source)
        if not unnoticed:
            self.touch()
        for tensor in _tensors(self.args):
            tensor.grad = None
        tensors = iter(_tensors(self.args))
        self.args = map_leaves(
            lambda leaf: next(tensors) if _is_dense(leaf) else _copy_other(leaf), self.values
        )

    def move(self, place: Callable[[int], torch.Tensor]) -> None:
        """Refill the buffers in other memory. `place` gives a tensor of so many bytes."""
        if _layout(self.args) != self._layout:
            self._allocate(self.values)
        moved = {}
        for key, source in zip(_storages(self.args), self._sources, strict=True):
            buffer = place(source.numel())
            # A kernel on a card may take some of its inputs on the host.
            is_at_home = buffer.device == source.device
            moved[key] = self._fill(buffer, source) if is_at_home else source.clone()
        self.args = map_leaves(lambda x: _view(x, moved) if _is_dense(x) else x, self.args)
        self._buffers = list(moved.values())

    def touch(self) -> None:
        """Mark the buffers as written to."""
        for tensor in _tensors(self.args):
            torch.autograd.graph.increment_version(tensor)

    def changed(self) -> str | None:
        """The name of an argument that no longer holds its values."""
        if _layout(self.args) != self._layout:
            return "the shape or storage of an input"
        return first_difference(self.args, self.values)

    def _fill(self, buffer: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        return buffer.copy_(source)

    def _allocate(self, values: Arguments) -> None:
        sources = _storages(values)
        buffers = {key: source.clone() for key, source in sources.items()}

        def view(leaf: Any) -> Any:
            return _view(leaf, buffers) if _is_dense(leaf) else _copy_other(leaf)

        self.values = values
        self.args = map_leaves(view, values)
        self._layout = _layout(values)
        self._sources = list(sources.values())
        self._buffers = list(buffers.values())


def _view(like: torch.Tensor, buffers: dict[Hashable, torch.Tensor]) -> torch.Tensor:
    """A tensor that lies in the copy of its storage as `like` does in the storage."""
    storage = buffers[_storage_key(like)].untyped_storage()
    tensor = torch.empty(0, dtype=like.dtype, device=like.device)
    tensor.set_(storage, like.storage_offset(), like.shape, like.stride())
    return tensor.requires_grad_(like.requires_grad)


def first_difference(ours: Arguments, theirs: Arguments) -> str | None:
    """Compares the tensors bit for bit, so that a NaN equals itself."""
    for (path, one), (_, other) in zip(leaves(ours), leaves(theirs), strict=False):
        if _is_dense(one) and _is_dense(other) and not same_bytes(_bytes(one), _bytes(other)):
            return f"input{path}"
    return None


def same_bytes(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Of two contiguous tensors of bytes."""
    if one.numel() != other.numel():
        return False
    if (one.device, one.data_ptr()) == (other.device, other.data_ptr()):
        return True
    if one.is_cpu and other.is_cpu:
        # torch.equal goes element by element, and is several times slower.
        return not _memcmp(one.data_ptr(), other.data_ptr(), one.numel())
    return torch.equal(one, other)


def is_strided(leaf: Any) -> bool:
    is_tensor = isinstance(leaf, torch.Tensor)
    return is_tensor and leaf.layout == torch.strided and not (leaf.is_nested or leaf.is_quantized)


def is_plain(leaf: Any) -> bool:
    return type(leaf) in (torch.Tensor, torch.nn.Parameter) and is_strided(leaf)


def _is_dense(leaf: Any) -> bool:
    return is_plain(leaf) and not (leaf.is_conj() or leaf.is_neg())


def _copy_other(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return leaf.clone()
    return copy.deepcopy(leaf) if isinstance(leaf, torch.nn.Module) else leaf


def _tensors(values: Arguments) -> list[torch.Tensor]:
    return [leaf for _, leaf in leaves(values) if _is_dense(leaf)]


def _storage_key(tensor: torch.Tensor) -> Hashable:
    return tensor.device, tensor.untyped_storage().data_ptr()


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def _storages(values: Arguments) -> dict[Hashable, torch.Tensor]:
    return {_storage_key(tensor): _bytes(tensor) for tensor in _tensors(values)}


def _layout(values: Arguments) -> list[Hashable]:
    """Everything about the tensors but their values and addresses."""
    storage_numbers: dict[Hashable, int] = {}
    layout: list[Hashable] = []
    for tensor in _tensors(values):
        number = storage_numbers.setdefault(_storage_key(tensor), len(storage_numbers))
        storage = (number, tensor.untyped_storage().nbytes(), tensor.device)
        view = (tensor.storage_offset(), tensor.shape, tensor.stride())
        layout.append((storage, tensor.dtype, view))
    return layout
