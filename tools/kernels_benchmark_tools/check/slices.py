"""Cuts a large workload along an axis whose slices the reference computes independently."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ..frameworks.base import Arguments
from ..frameworks.trees import leaves, map_leaves
from .outputs import Outputs, input_tensors, returned, tensors_of
from .reference import Reference

SLICES = 64
_AGREEMENT = 1e-4


@dataclass(frozen=True)
class Slice:
    """By default, the whole."""

    axis: int = 0
    start: int = 0
    length: int = 0
    inputs: frozenset[str] = frozenset()
    """The names of those that are cut."""

    def of(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.narrow(self.axis, self.start, self.length) if self.inputs else tensor

    def of_values(self, values: Arguments) -> Arguments:
        if not self.inputs:
            return values
        cut = {id(leaf) for path, leaf in leaves(values) if f"input{path}" in self.inputs}
        part: Arguments = map_leaves(lambda x: self.of(x) if id(x) in cut else x, values)
        return part

    def of_outputs(self, outputs: Outputs) -> dict[str, Any]:
        names = {*tensors_of(returned(outputs)), *self.inputs}
        return {name: self.of(each) if name in names else each for name, each in outputs.items()}

    def place_of(self, index: list[int]) -> list[int]:
        """An element's index in the whole."""
        return [at + self.start * (axis == self.axis) for axis, at in enumerate(index)]


WHOLE = [Slice()]


def find_slices(reference: Reference, values: Arguments, outputs: Outputs) -> list[Slice]:
    """`outputs` gives the shapes of the whole answer."""
    for axis, size, inputs in _candidates(values, outputs):
        length = math.ceil(size / SLICES)
        if _is_separable(reference, values, outputs, Slice(axis, 0, max(length, 2), inputs)):
            starts = range(0, size, length)
            return [Slice(axis, start, min(length, size - start), inputs) for start in starts]
    return WHOLE


def _candidates(values: Arguments, outputs: Outputs) -> Iterator[tuple[int, int, frozenset[str]]]:
    """The outputs' common axes, longest first: with all inputs that have them, then with each."""
    shapes = [each.shape for each in tensors_of(returned(outputs)).values()]
    common = [sizes[0] if len(set(sizes)) == 1 else 0 for sizes in zip(*shapes, strict=False)]
    axes = sorted(enumerate(common), key=lambda axis: -axis[1])
    inputs = input_tensors(values)
    for together in (True, False):
        for axis, size in axes:
            names = [n for n, x in inputs.items() if x.shape[axis : axis + 1] == (size,)]
            if size > 1 and together and names:
                yield axis, size, frozenset(names)
            elif size > 1 and len(names) > 1:
                yield from ((axis, size, frozenset([name])) for name in names)


def _is_separable(reference: Reference, values: Arguments, outputs: Outputs, probe: Slice) -> bool:
    """Whether two unequal parts of a slice give what the slice gives."""
    together = reference.attempt(probe.of_values(values))
    if together is None or _shapes(returned(together)) != _shapes(probe.of_outputs(outputs)):
        return False
    if not together.keys() - returned(together).keys() <= probe.inputs:
        return False
    cut = max(probe.length // 3, 1)
    for start, length in ((0, cut), (cut, probe.length - cut)):
        part = Slice(probe.axis, start, length, probe.inputs)
        alone, wanted = reference.attempt(part.of_values(values)), part.of_outputs(together)
        if alone is None or _shapes(alone) != _shapes(wanted):
            return False
        if not all(_agree(each, wanted[name]) for name, each in tensors_of(alone).items()):
            return False
    return True


def _shapes(outputs: Outputs) -> dict[str, torch.Size]:
    return {name: each.shape for name, each in tensors_of(outputs).items()}


def _agree(one: torch.Tensor, other: torch.Tensor) -> bool:
    """As closely as another order of summation would, in the reference's precision."""
    if not (one.is_floating_point() and one.numel()):
        return torch.equal(one, other)
    share = _AGREEMENT if one.dtype != torch.float64 else _AGREEMENT**2
    if one.dtype != torch.float64:
        one, other = one.float(), other.float()
    ordinary = float(one.abs().nan_to_num(0.0, 0.0).median())
    return torch.allclose(one, other, rtol=share, atol=share * ordinary, equal_nan=True)
