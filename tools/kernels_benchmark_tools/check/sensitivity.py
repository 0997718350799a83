"""Tries faulty copies of a right output on the check, to find the least error that it catches."""

import bisect
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .answer import same_bits
from .rules import is_rounded

_GROSS = 0.2
"""A check that misses an error of this share of the values is weak."""
_SIZES = [digit * 10.0**power for power in range(-15, 0) for digit in (1, 2, 5)] + [1.0]
_COUNTS = [digit * 10**power for power in range(10) for digit in (1, 2, 5)]

Passes = Callable[[Tensor], bool]


class Sensitivity(NamedTuple):
    """Each figure is None if no fault of that kind was caught, or none could be made."""

    output: str
    scale: float | None
    """As a share of each value."""
    shift: float | None
    zeroed: float | None
    """How many of the last elements that are not zero."""
    weakness: str


def sensitivity_of(
    name: str, right: Tensor, dtype: torch.dtype, passes: Passes, inputs: Mapping[str, Tensor]
) -> Sensitivity:
    """`inputs` are those of the call's that could be taken for this output."""
    is_whole = not is_rounded(dtype)
    right = right.long() if is_whole else right.float() if right.itemsize < 4 else right
    places = ((right != 0) & right.isfinite()).flatten().nonzero().flatten()
    count = len(places)
    mean = float((right.flatten()[places].abs() / count).sum()) if count else 0.0

    def least(sizes: Sequence[float], make: Callable[[float], Tensor]) -> float | None:
        return _least_caught(sizes, lambda size: not passes(make(size).to(dtype)))

    def with_zeros(last: float) -> Tensor:
        return right.flatten().index_fill(0, places[-int(last) :], 0).view(right.shape)

    scale = shift = zeroed = None
    can_shift = bool(right.min() < right.max()) if is_whole else count > 0
    if can_shift and is_whole:
        # An index must stay in range, since an author's check may look it up.
        shift = least(_COUNTS, lambda size: (right + size).clamp(max=right.max()))
    elif can_shift:
        scale = least(_SIZES, lambda size: right * (1 + size))
        shift = least([size * mean for size in _SIZES], lambda size: right + size)
    if count:
        zeroed = least([*(n for n in _COUNTS if n < count / 2), max(count // 2, 1)], with_zeros)

    trivial = _trivial(right) + list(inputs.items())
    # The gradient of a sum is just the upstream one, whatever the inputs.
    own = right.to(dtype) if count and name.endswith(".grad") else None
    trivial = [(what, each) for what, each in trivial if not same_bits(each.to(dtype), own)]
    gross_shift, weakness = max(_GROSS * mean, is_whole), ""
    if what := next((what for what, each in trivial if passes(each.to(dtype))), None):
        weakness = f"Returning {what} as {name} would pass the check."
    elif count and not is_whole and (scale is None or scale > _GROSS):
        weakness = f"The check would pass {name} scaled by {1 + _GROSS:g}."
    elif can_shift and (shift is None or shift > gross_shift):
        weakness = f"The check would pass {name} shifted by {gross_shift:.2g}."
    elif count and zeroed is None:
        weakness = f"The check would pass {name} with half of it zero."
    return Sensitivity(name, scale, shift, zeroed, weakness)


def _least_caught(sizes: Sequence[float], is_caught: Callable[[float], bool]) -> float | None:
    # Most checks catch one wrong element, or an integer that is off by one.
    if sizes[0] == 1 and is_caught(sizes[0]):
        return sizes[0]
    first = bisect.bisect_left(sizes, True, key=is_caught)
    return sizes[first] if first < len(sizes) else None


def _trivial(right: Tensor) -> list[tuple[str, Tensor]]:
    answers = [("zeros", torch.zeros_like(right))]
    if right.numel() > 1 and not right.is_complex():
        levels = (right.median(), right.min() / 2 + right.max() / 2)
        answers += [("a constant", level.expand_as(right)) for level in levels]
    return answers
