"""The error that each element of a floating-point output is allowed, and how errors may lean.

An allowance has three parts. One is relative to the element. One is what cancellation adds there,
which is learnt from honest errors. One is a floor, relative to the ordinary values around the
element. No part grows with large values elsewhere.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .matrix import rms
from .rules import BASELINE_MULTIPLE, ROOMY_STEPS, STANDARD_ERRORS

_FLOOR_UNITS = 2
_SHORTEST_LINE = 16
"""Shorter rows or columns say too little about their elements."""
_SAMPLE, _LEAST_DISTINCT, _ORDINARY_RANGE = 2048, 8, 256
_SATURATION_STEPS = 8
"""Libraries' sigmoid and tanh end a few ε from their limits, which an input then multiplies."""
_CANCELLED_STEPS = 16
_LARGEST_TERM = 32
"""In ordinary values. Anything larger may be a mask."""
_FLOAT32 = torch.finfo(torch.float32).eps
FLOAT32_UNIT = ROOMY_STEPS * _FLOAT32
_COARSE_UNIT = 256 * FLOAT32_UNIT
_HONEST_SHARE = 0.5


def cancellation(honest: Tensor, magnitude: Tensor, relative: float) -> Tensor | float:
    """A bound, for each element, on the part of an honest error that its size does not explain.

    One error says little about its element, as it may be small by luck. The largest among similar
    elements says more, and the least of three such bounds is taken: by row, by column and by size.
    """
    excess = torch.sub(honest, magnitude, alpha=relative)
    if float(excess.max()) <= 0:
        return 0.0
    binades = magnitude.float().view(torch.int32).flatten() >> 23
    by_size = excess.new_zeros(256).scatter_reduce_(0, binades.long(), excess.flatten(), "amax")
    bound = by_size.cummax(0).values.index_select(0, binades).view_as(excess)
    for line in _largest_in_lines(excess):
        torch.minimum(bound, line.clamp_(min=0), out=bound)
    return bound


class Floor:
    """Some units of a matrix's ordinary values; less in a row or column of small values.

    A formula such as 1 + erf(x) loses digits that the baseline may keep, but only at that size.
    """

    def __init__(self, magnitude: Tensor, dtype: torch.dtype, unit: float) -> None:
        self._magnitude, self._dtype, self._unit = magnitude, dtype, unit
        self._ordinary = _ordinary_size(magnitude, dtype)
        self._lines = _largest_in_lines(magnitude)

    def plain(self, least: float = 0.0) -> Tensor:
        rate = _FLOOR_UNITS * self._unit
        return self._within_lines(max(self._ordinary, least / rate)).mul_(rate)

    def whole(self, input_size: float, largest: float, is_gradient: bool) -> Tensor:
        magnitude, eps = self._magnitude, torch.finfo(self._dtype).eps
        if self._unit <= _COARSE_UNIT:
            floor = self.plain(_SATURATION_STEPS * eps * input_size)
        elif float(magnitude.min()) > 0:
            floor = self.plain()
        else:
            # A zero is meant, as in a mask, and 16 bits hold it exactly.
            floor = self.plain().where(magnitude > 0, self.plain() * (FLOAT32_UNIT / self._unit))
        # Terms that cancel exactly in the reference still round in a kernel, and no nudge shows it.
        # So a zero may hold what is left of them. A lone zero in an output is meant, as by a ReLU.
        rounding = min(eps, _FLOAT32) * min(largest, _LARGEST_TERM * self._ordinary)
        left = _CANCELLED_STEPS * rounding
        sizes = magnitude if is_gradient else self._within_lines(left)
        return floor if float(sizes.min()) >= rounding else floor.maximum((sizes < rounding) * left)

    def _within_lines(self, size: float) -> Tensor:
        """It has only the axes along which it varies, which spares passes over the whole."""
        bound = self._magnitude.new_full((1, 1), size)
        for line in self._lines:
            bound = bound if float(line.min()) >= size else bound.minimum(line)
        return bound


def _largest_in_lines(matrix: Tensor) -> list[Tensor]:
    """Of each column, and of each row."""
    return [matrix.amax(n, keepdim=True) for n in (0, 1) if matrix.shape[n] >= _SHORTEST_LINE]


def _ordinary_size(magnitude: Tensor, dtype: torch.dtype) -> float:
    some = magnitude.flatten()[:: magnitude.numel() // _SAMPLE | 1].cpu()
    if dtype.is_floating_point:
        some = some.to(dtype).to(some.dtype)
    # A mask's constant counts once, however much of the output it fills.
    distinct = torch.unique(some[some > 0])
    if len(distinct) < _LEAST_DISTINCT:
        return 0.0
    ordinary = distinct[distinct <= _ORDINARY_RANGE * distinct[len(distinct) // 10]]
    return float(ordinary[9 * (len(ordinary) - 1) // 10])


class Lean(NamedTuple):
    """The RMS of some errors, and its parts along the values and along a constant."""

    total: float = 0.0
    scale: float = 0.0
    shift: float = 0.0


class Bias:
    """Finds small errors that lean one way: a wrong scale, or a shift.

    Errors and values are in shares of each element's allowance, so that all have a like say.
    """

    def __init__(self, values: Tensor, unit: float) -> None:
        self._values, self._size = values.flatten(), rms(values)
        # A row may share one rounding, such as its sum's, so its elements are not independent.
        independent = min(values.shape) if min(values.shape) > 1 else math.sqrt(values.numel())
        self._chance = 1 / math.sqrt(independent)
        self._honest_share = _HONEST_SHARE + 1 / len(values)
        self.least = unit * self._size * (1 + self._chance)
        """So much is always allowed, as from one rounding that all elements share."""

    def lean(self, errors: Tensor) -> Lean:
        along = float(torch.vdot(self._values, errors.flatten()).real) / errors.numel()
        scale = along / self._size if self._size else 0.0
        return Lean(rms(errors), scale, float(errors.mean().real))

    def mismatch(self, found: Lean, baseline: Lean, honest: float) -> str | None:
        """`honest` is the RMS of an honest error."""
        for kind, ours, theirs in zip(Lean._fields[1:], found[1:], baseline[1:], strict=True):
            scatter = math.sqrt(max(found.total**2 - ours**2, 0))
            by_chance = STANDARD_ERRORS * scatter * self._chance + self._honest_share * honest
            limit = max(self.least, BASELINE_MULTIPLE * abs(theirs), by_chance)
            if abs(ours) > limit and self._size:
                share, allowed = 100 * (ours / self._size), 100 * (limit / self._size)
                return (
                    f"a {kind} of {share:+.3g}% of its values, where {allowed:.3g}% is allowed: "
                    "its errors lean one way"
                )
        return None
