"""Finds small errors that lean one way: a wrong scale, or a shift.

Errors and values are in shares of each element's allowance, so that all elements have a like say.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .expected import BASELINE_MULTIPLE
from .matrix import rms

_STANDARD_ERRORS = 5
_HONEST_SHARE = 0.5


class Lean(NamedTuple):
    """The RMS of some errors, and its parts along the values and along a constant."""

    total: float = 0.0
    scale: float = 0.0
    shift: float = 0.0


class BiasTest:
    def __init__(self, values: Tensor, unit: float) -> None:
        self._values = values.flatten()
        self._size = rms(values)
        # A row may share one rounding, such as its sum's, so its elements are not independent.
        independent = math.sqrt(values.numel())
        if min(values.shape) > 1:
            independent = min(values.shape)
        self._chance = 1 / math.sqrt(independent)
        self._honest_share = _HONEST_SHARE + 1 / len(values)
        self._shared_rounding = unit * self._size * (1 + self._chance)

    def lean(self, errors: Tensor) -> Lean:
        along = float(torch.vdot(self._values, errors.flatten()).real) / errors.numel()
        scale = along / self._size if self._size else 0.0
        return Lean(rms(errors), scale, float(errors.mean().real))

    def mismatch(self, found: Lean, baseline: Lean, honest: float) -> str | None:
        """`honest` is the RMS of an honest error."""
        for kind, ours, theirs in (
            ("scale", found.scale, baseline.scale),
            ("shift", found.shift, baseline.shift),
        ):
            scatter = math.sqrt(max(found.total**2 - ours**2, 0))
            by_chance = _STANDARD_ERRORS * scatter * self._chance + self._honest_share * honest
            limit = max(self._shared_rounding, BASELINE_MULTIPLE * abs(theirs), by_chance)
            if abs(ours) > limit and self._size:
                share, allowed = 100 * (ours / self._size), 100 * (limit / self._size)
                return (
                    f"a {kind} of {share:+.3g}% of its values, where {allowed:.3g}% is allowed: "
                    "its errors lean one way"
                )
        return None
