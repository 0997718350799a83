"""Checks, times and profiles a kernel against a reference and a baseline."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .operation import Operation
from .operations import KernelTypeEnum

if TYPE_CHECKING:
    from .runner import run_benchmark

__all__ = ["KernelTypeEnum", "Operation", "run_benchmark"]

# Each name's module imports torch, which takes seconds.
_LAZY = {"run_benchmark": "runner"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
