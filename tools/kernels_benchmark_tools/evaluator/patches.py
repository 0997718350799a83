"""Finds what a candidate has replaced, of the functions that its rivals and its judge call."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

_LIBRARIES = (
    *("torch", "torch.nn", "torch.nn.functional", "torch.autograd", "torch.linalg", "torch.fft"),
    *("torch.special", "torch.cuda", "torch.xpu", "torch.mps", "torch._C._nn", "numpy", "math"),
    *("statistics", "time"),
)
_WITH_CLASSES = ("torch.nn", "torch.cuda")
_HARNESS = __name__.partition(".")[0]
_TORCH = str(Path(torch.__file__).parent)
_MOST_NAMED = 5

Snapshot = list[tuple[str, Any, dict[str, Any]]]
"""The name of each module or class, that owner itself, and what it held."""


def snapshot() -> Snapshot:
    return [(name, owner, dict(vars(owner))) for name, owner in _owners()]


def replaced_since(untouched: Snapshot) -> list[str]:
    found = [
        f"{name}.{key}"
        for name, owner, before in untouched
        for key, now in list(vars(owner).items())
        if before.get(key) is not now and _is_patch(owner, key, before.get(key), now)
    ]
    return found[:_MOST_NAMED]


def _owners() -> Iterator[tuple[str, Any]]:
    yield "torch.Tensor", torch.Tensor
    for name, module in list(sys.modules.items()):
        is_ours = name.startswith(_HARNESS)
        if is_ours or name in _LIBRARIES:
            yield name, module
        if is_ours or name in _WITH_CLASSES:
            for key, value in vars(module).items():
                if isinstance(value, type) and value.__module__.startswith(name):
                    yield f"{name}.{key}", value


def _is_patch(owner: Any, key: str, before: Any, now: Any) -> bool:
    if before is None and isinstance(owner, type):
        before = next((getattr(base, key) for base in owner.__bases__ if hasattr(base, key)), None)
    # Torch's compiler wraps some of torch's own functions when it is imported.
    is_torchs_own = getattr(getattr(now, "__code__", None), "co_filename", "").startswith(_TORCH)
    return callable(before) and not is_torchs_own
