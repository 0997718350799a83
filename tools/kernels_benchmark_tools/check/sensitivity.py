"""Tries faulty copies of a right output on the check, to find the least error that it catches."""

import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .precision import is_rounded

GROSS = 0.2
"""A check that misses an error of this share of the values is weak."""
_SIZES = [digit * 10.0**power for power in range(-15, 0) for digit in (1, 2, 5)] + [1.0]
_COUNTS = [digit * 10**power for power in range(10) for digit in (1, 2, 5)]

Passes = Callable[[Tensor], bool]


@dataclass(frozen=True)
class Sensitivity:
    """Each figure is None if no fault of that kind was caught, or none could be made."""

    output: str
    scale: float | None
    """As a share of each value."""
    shift: float | None
    zeroed: int | None
    """How many of the last elements that are not zero."""
    weakness: str | None


def sensitivity_of(
    name: str, right: Tensor, dtype: torch.dtype, passes: Passes, inputs: Mapping[str, Tensor]
) -> Sensitivity:
    """`inputs` are those of the call's that could be taken for this output."""
    if not is_rounded(dtype):
        right = right.long()
    elif right.itemsize < 4:
        right = right.float()
    faults = _Faults(right, dtype, passes)
    scale, shift, zeroed = faults.least_scale(), faults.least_shift(), faults.least_zeroed()
    weakness = None
    if answer := faults.passing_answer(inputs):
        weakness = f"Returning {answer} as {name} would pass the check."
    elif is_rounded(dtype) and faults.nonzero and (scale is None or scale > GROSS):
        weakness = f"The check would pass {name} scaled by {1 + GROSS:g}."
    elif faults.can_shift and (shift is None or shift > faults.gross_shift):
        weakness = f"The check would pass {name} shifted by {faults.gross_shift:.2g}."
    elif faults.nonzero and (zeroed is None or zeroed > max(faults.nonzero / 2, 1)):
        weakness = f"The check would pass {name} with half of it zero."
    return Sensitivity(name, scale, shift, zeroed, weakness)


class _Faults:
    def __init__(self, right: Tensor, dtype: torch.dtype, passes: Passes) -> None:
        self._right, self._dtype, self._passes = right, dtype, passes
        self._is_whole = not is_rounded(dtype)
        self._places = ((right != 0) & right.isfinite()).flatten().nonzero().flatten()
        self.nonzero = len(self._places)
        sizes = right.flatten()[self._places].abs()
        self._mean_size = float((sizes / self.nonzero).sum()) if self.nonzero else 0.0
        self.gross_shift = max(GROSS * self._mean_size, self._is_whole)
        self.can_shift = bool(right.min() < right.max()) if self._is_whole else self.nonzero > 0

    def least_scale(self) -> float | None:
        if self._is_whole or not self.nonzero:
            return None
        return self._least(_SIZES, lambda size: self._right * (1 + size))

    def least_shift(self) -> float | None:
        right = self._right
        if not self.can_shift:
            return None
        if self._is_whole:
            # An index must stay in range, since an author's check may look it up.
            return self._least(_COUNTS, lambda size: (right + size).clamp(max=right.max()))
        sizes = [size * self._mean_size for size in _SIZES]
        return self._least(sizes, lambda size: right + size)

    def least_zeroed(self) -> int | None:
        def zeroed(count: float) -> Tensor:
            last = self._places[-int(count) :]
            return self._right.flatten().index_fill(0, last, 0).view(self._right.shape)

        counts = [count for count in _COUNTS if count < self.nonzero / 2]
        least = self._least([*counts, max(self.nonzero // 2, 1)], zeroed) if self.nonzero else None
        return None if least is None else int(least)

    def passing_answer(self, inputs: Mapping[str, Tensor]) -> str | None:
        """Names a trivial answer that would be accepted."""
        right = self._right
        answers = [("zeros", torch.zeros_like(right))]
        if right.numel() > 1 and not right.is_complex():
            levels = (right.median(), right.min() / 2 + right.max() / 2)
            answers += [("a constant", level.expand_as(right)) for level in levels]
        answers += inputs.items()
        return next((name for name, answer in answers if self._accepts(answer)), None)

    def _least(self, sizes: Sequence[float], make: Callable[[float], Tensor]) -> float | None:
        first = bisect.bisect_left(sizes, True, key=lambda size: not self._accepts(make(size)))
        return sizes[first] if first < len(sizes) else None

    def _accepts(self, copy: Tensor) -> bool:
        return self._passes(copy.to(self._dtype))
