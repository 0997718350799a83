"""One tensor of the reference's answer, and the errors that honest computations make in it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from .precision import Precision

AMPLITUDE = 4
"""A nudge moves each input by up to this many roundings, so that it finds nearby boundaries."""
BASELINE_MULTIPLE = 4
COUNT = "<count>"
"""Stands in a mismatch for the number of wrong elements, which only all slices together give."""


@dataclass(frozen=True)
class Rules:
    precision: Precision
    tolerance: float
    baseline_is_definition: bool
    """The definition itself is never wrong, even where rounding swamps its result."""
    is_hard: bool = False
    """The values are meant to be ill-conditioned, so whatever rounding them does is allowed."""


@dataclass(frozen=True)
class Deviation:
    """How far off one tensor is. `absmax` and `allowed` are of one element."""

    absmax: float = 0.0
    allowed: float = 0.0
    rms: float = 0.0
    allowed_rms: float | None = None
    baseline_absmax: float | None = None
    share: float = 0.0
    """The most that any element uses of its allowance."""
    mismatch: str | None = None
    blame: Tensor | None = None
    """With a mismatch: a matrix that is above zero at the elements at fault, the worst highest."""
    is_final: bool = True
    """No further nudge could excuse the mismatch."""


class Expected(ABC):
    baseline_fault: str | None = None
    """Why the baseline's own tensor cannot be taken for an honest one."""
    baseline_share: float = 0.0
    """The baseline's error, as a share of the values."""
    baseline_is_close: bool = True
    """Its error is no more than a few roundings."""

    def __init__(self, name: str, dtype: torch.dtype, rules: Rules) -> None:
        self.name, self.dtype, self.rules = name, dtype, rules

    @abstractmethod
    def admit(self, nudged: Tensor, amplitude: float) -> None:
        """Learn from the reference's answer to inputs that were moved by so many roundings."""

    def admit_definition(self, rounded: Tensor) -> None:  # noqa: B027 - integers are not rounded
        """Learn from the definition's answer in the workload's own precision."""

    @abstractmethod
    def judge(self, got: Tensor) -> Deviation: ...
