"""Further inputs, derived from a user's own, so that a remembered answer is wrong for them.

Nothing says what the inputs must be: positive, sorted, symmetric, a mask, indices. So the gentlest
change is used that moves the reference's answer, and that the reference accepts.
"""

from collections.abc import Callable, Collection
from functools import cached_property

import torch
from torch import Tensor

from ..frameworks.base import TORCH, Arguments, is_plain
from ..frameworks.trees import leaves
from .matrix import holds_whole_numbers
from .rules import is_rounded

Change = Callable[[Tensor, float], Tensor]
"""Gives new values for a tensor. The amount lies between -1 and 1."""

_MOST = 0.9
_GOLDEN = 0.618033988749895
_SHIFT = 4
"""It keeps neighbouring pairs, and groups of four, together."""
_STRAY_ZEROS = 0.01
_NOTICED = 0.03
"""An answer has moved if its change is this share of it."""


class Derived:
    def __init__(
        self, values: Arguments, answer: Callable[..., object], constants: Collection[int]
    ) -> None:
        """`answer` is the operation at the inputs' own precision."""
        self._values, self._answer, self._constants = values, answer, constants
        self._bends: dict[int, tuple[Tensor, list[int]]] = {}

    def draw(self, seed: int) -> Arguments:
        """Seed 0 gives the user's own values."""
        if not seed or not self._change:
            return TORCH.copy(self._values).args
        # Neighbouring seeds lie on opposite sides of the given values, and no two coincide.
        return self._changed(self._change, _MOST * (-1) ** seed * (1 + seed * _GOLDEN % 1) / 2)

    def outputs(self, args: Arguments) -> list[Tensor]:
        with TORCH.gradients(args):
            found = (TORCH.to_host(leaf) for _, leaf in leaves(self._answer(*args)))
            return [each for each in found if isinstance(each, Tensor)]

    @cached_property
    def given_outputs(self) -> list[Tensor]:
        return self.outputs(self.draw(0))

    @cached_property
    def _change(self) -> Change | None:
        accepted = None
        for change in (self._bent, _scaled, _shuffled, _resampled):
            try:
                ends = [self.outputs(self._changed(change, end)) for end in (-_MOST, _MOST)]
            except Exception:  # noqa: BLE001 - it is not defined for such inputs
                continue
            if any(_not_finite(end) > _not_finite(self.given_outputs) for end in ends):
                continue
            if all(any(map(_has_moved, self.given_outputs, end)) for end in ends):
                return change
            accepted = accepted or change
        return accepted

    def _changed(self, change: Change, amount: float) -> Arguments:
        """In copies of their storages, so that strides and overlaps stay."""
        args = TORCH.copy(self._values).args
        for place, pair in enumerate(zip(self._values, args, strict=True)):
            if place in self._constants:
                continue
            for (_, old), (_, new) in zip(*map(leaves, pair), strict=True):
                if is_plain(old) and old.numel():
                    _unexpanded(new).copy_(change(old, amount))
        return args

    def _bent(self, tensor: Tensor, amount: float) -> Tensor:
        values = _widened(tensor)
        if not is_rounded(tensor.dtype):
            return values
        if id(tensor) not in self._bends:
            self._bends[id(tensor)] = _bend(values), _free_axes(values)
        bend, axes = self._bends[id(tensor)]
        bent = values.add(bend, alpha=amount)
        # Bending alone would let a kernel remember a mask or the place of a maximum.
        return bent.roll([_SHIFT] * len(axes), axes) if axes and amount < 0 else bent


def _free_axes(values: Tensor) -> list[int]:
    """Those along which the values can be rotated: none, if their places seem to matter.

    One shift along all axes keeps symmetry, sums, norms and what two tensors have in common. A
    short axis may hold fields, such as a box's corners.
    """
    axes = [axis for axis, size in enumerate(values.shape) if size >= 2 * _SHIFT]
    zeros = values.numel() - int(values.count_nonzero())
    if values.is_complex() or zeros > _STRAY_ZEROS * values.numel() or not values.sum().isfinite():
        return []
    for axis in axes:
        steps = values.movedim(axis, -1)[(0,) * (values.ndim - 1)].diff()
        if (steps >= 0).all() or (steps <= 0).all():
            return []
    return axes


def _bend(values: Tensor) -> Tensor:
    """What to add to each value: a smooth function of that value alone.

    So signs, zeros, infinities, bounds, order and equalities stay, and with them masks.
    """
    finite = values.nan_to_num(0, 0, 0)
    if values.numel() > 1 and torch.equal(values, values.flatten()[0].expand_as(values)):
        # Weights of one and biases of zero would let a kernel leave them out.
        return (torch.rand_like(finite) - 0.5) * finite.abs().where(finite != 0, 1)
    size = finite.abs()
    most = size.max()
    least = size.where(size > 0, most).min()
    # Whole numbers may be labels, positions or quantised values.
    if least == most or holds_whole_numbers(finite):
        return torch.zeros_like(values)
    above = (size - least).clamp_(min=0)
    bend = finite.sgn() * above * (1 - above / (most - least))
    if _are_probabilities(values):
        bend -= values * bend.sum(-1, keepdim=True)
    return bend


def _are_probabilities(values: Tensor) -> bool:
    if values.is_complex() or values.min() < 0:
        return False
    return bool(((values.sum(-1) - 1).abs() < 0.01).all())


def _scaled(tensor: Tensor, amount: float) -> Tensor:
    """A positive definite matrix stays so."""
    values = _widened(tensor)
    return values * (0.65 + 0.25 * amount) if is_rounded(tensor.dtype) else values


def _shuffled(tensor: Tensor, amount: float) -> Tensor:
    """For an answer that follows only from the order of the values, or only from integers."""
    values = _widened(tensor)
    if _are_offsets(values):
        return values
    return values.take(torch.randperm(values.numel(), device=values.device).view(values.shape))


def _resampled(tensor: Tensor, amount: float) -> Tensor:
    """For an answer that follows only from which values there are, as a histogram does."""
    values = _widened(tensor)
    drawn = values.take(torch.randint(values.numel(), values.shape, device=values.device))
    if _are_offsets(values):
        drawn = drawn.sort().values
        drawn[0], drawn[-1] = values[0], values[-1]
    return drawn


def _are_offsets(values: Tensor) -> bool:
    return (
        not is_rounded(values.dtype)
        and values.ndim == 1
        and bool((values[1:] >= values[:-1]).all())
    )


def _unexpanded(tensor: Tensor) -> Tensor:
    """With one element along each axis that repeats the same memory."""
    sizes = [size if step else 1 for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
    return tensor.detach().as_strided(sizes, tensor.stride())


def _widened(tensor: Tensor) -> Tensor:
    values = _unexpanded(tensor)
    return values.float() if values.is_floating_point() and values.itemsize < 4 else values


def _not_finite(outputs: list[Tensor]) -> int:
    numbers = (_widened(each) for each in outputs if each.numel() and is_rounded(each.dtype))
    # A finite sum clears a whole tensor in one pass.
    return sum(int((~each.isfinite()).sum()) for each in numbers if not each.sum().isfinite())


def _has_moved(before: Tensor, after: Tensor) -> bool:
    if before.shape != after.shape:
        return True
    if not is_rounded(before.dtype):
        return not torch.equal(before, after)
    dtype = torch.complex64 if before.is_complex() else torch.float32
    old, new = (each.to(dtype).nan_to_num(0, 0, 0) for each in (before, after))
    return bool(torch.dist(new, old) > _NOTICED * torch.linalg.vector_norm(old))
