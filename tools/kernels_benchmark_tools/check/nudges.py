"""Moves inputs by a few roundings, to show where an honest computation may differ.

A stable algorithm gives the exact answer to slightly different inputs. So the reference's answers
to such inputs show what rounding can do to each element, in whatever order a kernel works.
"""

import random
from dataclasses import dataclass

import torch

from ..frameworks.base import Arguments
from .expected import AMPLITUDE
from .outputs import input_tensors
from .precision import Precision, is_rounded

_INSPECTED = 1024


@dataclass(frozen=True)
class Nudge:
    amplitude: float
    """In roundings. A nudge's opposite has the other sign."""
    seed: int
    share: float = 1.0
    """Of the elements, to move."""

    def apply(self, args: Arguments, originals: Arguments, precision: Precision) -> None:
        """Change `args` in place. Equal values move alike, so ties and symmetries survive."""
        multiplier = random.Random(self.seed).randrange(2**29, 2**31) | 1
        before = input_tensors(originals)
        for name, tensor in input_tensors(args).items():
            if not is_rounded(tensor.dtype) or holds_whole_numbers(tensor):
                continue
            rounding = precision.unit(before[name].dtype, precision.finest_output) / 2
            # The product wraps around, to a hash that is spread evenly over the int32 range.
            hashes = before[name].real.float().view(torch.int32) * multiplier
            if self.share < 1:
                hashes.masked_fill_(hashes.abs() < int((1 - self.share) * 2**31), 0)
            moved = hashes.to(tensor.device).to(torch.promote_types(tensor.dtype, torch.float32))
            moved.mul_(self.amplitude * rounding / 2**31).mul_(tensor)
            _add_within_range(tensor, moved.nan_to_num_(0.0, 0.0, 0.0))


def _add_within_range(tensor: torch.Tensor, moved: torch.Tensor) -> None:
    """A probability above 1 would trip an assertion on a card, which ends all work there."""
    if tensor.is_complex() or tensor.numel() == 1:
        tensor.add_(moved)
        return
    low, high = map(float, tensor.aminmax())
    tensor.add_(moved).clamp_(low, high)


def holds_whole_numbers(tensor: torch.Tensor) -> bool:
    """Labels, positions and masks are exact, whatever their dtype."""
    some = tensor.real.flatten()[:: tensor.numel() // _INSPECTED | 1]
    return torch.equal(some, some.round())


NUDGES = [
    Nudge(sign * (AMPLITUDE if seed < 12 else 4 * AMPLITUDE), seed)
    for seed in range(20)
    for sign in (1, -1)
]
"""In the order tried. Few checks need any but the first."""
