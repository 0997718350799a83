"""The error that each element of a floating-point output is allowed.

It has three parts. One is relative to the element. One is what cancellation adds there, which is
learnt from honest errors. One is a floor, relative to the ordinary values around the element. No
part grows with large values elsewhere.
"""

import torch
from torch import Tensor

RELATIVE_UNITS = 3
HONEST_MULTIPLE = 6
_FLOOR_UNITS = 2
_SHORTEST_LINE = 16
"""Shorter rows or columns say too little about their elements."""
_SAMPLE = 2048
_LEAST_DISTINCT = 8
_ORDINARY_RANGE = 256
_CANCELLED_STEPS = 16
_LARGEST_TERM = 32
"""In ordinary values. Anything larger may be a mask."""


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
    return _within_lines(bound, excess).clamp_(min=0)


def floor(magnitude: Tensor, ordinary: float, unit: float, least: float = 0.0) -> Tensor:
    """Some units of the ordinary values, or `least`; less in a row or column of small values.

    A formula such as 1 + erf(x) loses digits that the baseline may keep, but only at that size.
    """
    rate = _FLOOR_UNITS * unit
    size = max(ordinary, least / rate)
    return _within_lines(magnitude.new_full((1, 1), size), magnitude).mul_(rate)


def with_cancelled_terms(
    floors: Tensor, magnitude: Tensor, ordinary: float, dtype: torch.dtype, is_gradient: bool
) -> Tensor:
    """Terms that cancel exactly in the reference still round in a kernel, and no nudge shows it.

    So a zero may hold what is left of them. A lone zero in an output is meant, as after a ReLU.
    """
    rounding = min(torch.finfo(dtype).eps, torch.finfo(torch.float32).eps)
    left = _CANCELLED_STEPS * rounding * min(float(magnitude.max()), _LARGEST_TERM * ordinary)
    sizes = magnitude if is_gradient else _within_lines(magnitude.new_full((1, 1), left), magnitude)
    if float(sizes.min()) >= left / _CANCELLED_STEPS:
        return floors
    return floors.maximum((sizes < left / _CANCELLED_STEPS) * left)


def ordinary_size(magnitude: Tensor, dtype: torch.dtype) -> float:
    step = magnitude.numel() // _SAMPLE | 1
    some = magnitude.flatten()[::step].cpu()
    if dtype.is_floating_point:
        some = some.to(dtype).to(some.dtype)
    # A mask's constant counts once, however much of the output it fills.
    distinct = torch.unique(some[some > 0])
    if len(distinct) < _LEAST_DISTINCT:
        return 0.0
    ordinary = distinct[distinct <= _ORDINARY_RANGE * distinct[len(distinct) // 10]]
    return float(ordinary[9 * (len(ordinary) - 1) // 10])


def _within_lines(bound: Tensor, matrix: Tensor) -> Tensor:
    """`bound`, or the largest of the element's row or column where that is less."""
    for axis in (0, 1):
        if matrix.shape[axis] >= _SHORTEST_LINE:
            bound = torch.minimum(bound, matrix.amax(axis, keepdim=True))
    return bound
