"""Checks, times and profiles a kernel against a reference and a baseline."""

from .operation import Operation
from .operations import KernelTypeEnum

__all__ = ["KernelTypeEnum", "Operation"]
