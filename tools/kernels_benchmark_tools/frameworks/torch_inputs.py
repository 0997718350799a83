"""`Inputs` for torch's tensors."""

import copy
import ctypes
from collections.abc import Callable, Hashable
from typing import Any

import torch

from .base import Arguments
from .trees import leaves, map_leaves

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


class TorchInputs:
    """Copies whole storages, so that strides, offsets and overlaps between arguments survive."""

    values: Arguments
    args: Arguments
    _layout: list[Hashable]
    _sources: list[torch.Tensor]

    def __init__(self, values: Arguments) -> None:
        self._allocate(values)

    @property
    def nbytes(self) -> int:
        return sum(source.numel() for source in self._sources)

    def load(self, values: Arguments, *, unnoticed: bool = False) -> None:
        if _layout(values) != self._layout:
            self._allocate(values)
            return
        self.values = values
        self._sources = list(_storages(values).values())
        self.restore(unnoticed=unnoticed)

    def redraw(self, draw: Callable[[], Arguments], *, new_buffers: bool = False) -> None:
        self.values, self._sources = (), []
        if new_buffers:
            self._allocate(draw())
        else:
            self.load(draw())

    def restore(self, *, unnoticed: bool = False) -> None:
        """With `unnoticed`, torch's version counters do not move."""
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
        for tensor in _tensors(self.args):
            torch.autograd.graph.increment_version(tensor)

    def changed(self) -> str | None:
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
    if one.is_cpu and other.is_cpu:
        # torch.equal goes element by element, and is several times slower.
        return not _memcmp(one.data_ptr(), other.data_ptr(), one.numel())
    return one.is_meta or torch.equal(one, other)


def _is_dense(leaf: Any) -> bool:
    return (
        type(leaf) in (torch.Tensor, torch.nn.Parameter)
        and leaf.layout == torch.strided
        and not (leaf.is_quantized or leaf.is_nested or leaf.is_conj() or leaf.is_neg())
    )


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
