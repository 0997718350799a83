"""The reference's answers, kept so that several implementations need them computed only once.

An answer is found by the bits of its inputs, so it can never serve other ones.
"""

import ctypes
import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import torch

from .frameworks.trees import leaves, map_leaves

USUAL_BYTES = 128 * 2**20
_PLAIN = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device, slice)


@dataclass
class Answers:
    """They lie on the host. Once it is full, further answers are not kept."""

    most_bytes: int = USUAL_BYTES
    may_go_stale: bool = False
    """The user's code runs between its uses, and may change what the reference holds."""
    _bytes: int = 0
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def get(self, key: Hashable) -> Any:
        return map_leaves(_back, self._kept.get(key))

    def keep(self, key: Hashable, answer: Any) -> None:
        size = sum(leaf.nbytes for _, leaf in leaves(answer) if isinstance(leaf, torch.Tensor))
        if self._bytes + size <= self.most_bytes:
            self._bytes += size
            self._kept[key] = map_leaves(_on_host, answer)


@dataclass(frozen=True)
class _OnHost:
    tensor: torch.Tensor
    device: torch.device


def _on_host(leaf: Any) -> Any:
    is_tensor = isinstance(leaf, torch.Tensor)
    return _OnHost(leaf.detach().to("cpu", copy=True), leaf.device) if is_tensor else leaf


def _back(leaf: Any) -> Any:
    return leaf.tensor.to(leaf.device, copy=True) if isinstance(leaf, _OnHost) else leaf


def fingerprint(values: Any, most_bytes: int) -> bytes | None:
    """None if they are larger, or hold something whose state cannot be read, such as a module."""
    parts = list(leaves(values))
    tensors = [leaf for _, leaf in parts if not isinstance(leaf, _PLAIN)]
    if not all(map(_is_readable, tensors)) or sum(each.nbytes for each in tensors) > most_bytes:
        return None
    hashed = hashlib.sha256()
    for path, leaf in parts:
        if isinstance(leaf, _PLAIN):
            hashed.update(repr((path, leaf)).encode())
            continue
        hashed.update(repr((path, leaf.dtype, leaf.shape, leaf.requires_grad)).encode())
        dense = leaf.detach().cpu().resolve_conj().resolve_neg().contiguous()
        hashed.update((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()))
    return hashed.digest()


def _is_readable(leaf: Any) -> bool:
    is_plain = type(leaf) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and leaf.layout == torch.strided and not (leaf.is_nested or leaf.is_quantized)
