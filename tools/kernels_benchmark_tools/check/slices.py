"""Cuts a large workload along an axis whose slices the reference computes independently."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ..errors import Unsupported
from ..frameworks.base import Arguments
from ..frameworks.trees import leaves, map_leaves
from .answer import Parts, input_tensors, returned, tensors_of
from .reference import Reference

LARGE_BYTES = 32 * 2**20
"""From this size of inputs or outputs, a workload is checked in slices."""
SLICES = 64
_INPUT_COPIES, _OUTPUT_COPIES = 3, 8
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

    def of_outputs(self, outputs: Parts) -> dict[str, Any]:
        names = {*tensors_of(returned(outputs)), *self.inputs}
        return {name: self.of(each) if name in names else each for name, each in outputs.items()}

    def place_of(self, index: list[int]) -> list[int]:
        """An element's index in the whole."""
        return [at + self.start * (axis == self.axis) for axis, at in enumerate(index)]


WHOLE = [Slice()]


def is_large(values: Arguments, got: Parts) -> bool:
    sides = (input_tensors(values), tensors_of(returned(got)))
    return any(sum(each.nbytes for each in side.values()) >= LARGE_BYTES for side in sides)


def needed_bytes(values: Arguments, got: Parts, itemsize: int) -> int:
    """An estimate for the whole: the reference's inputs and temporaries, then the comparison's."""
    inputs = sum(each.numel() for each in input_tensors(values).values())
    outputs = sum(each.numel() for each in tensors_of(returned(got)).values())
    return itemsize * (_INPUT_COPIES * inputs + _OUTPUT_COPIES * outputs)


def too_large(needed: int, free: int | None = None) -> Unsupported:
    amount = f"at least {_size(needed)} more memory, and ran out"
    if free is not None:
        amount = f"about {_size(needed)} more memory, and {_size(free)} is free"
    return Unsupported(
        f"Checking this workload needs {amount}. Only a checked result is timed. "
        "Use a smaller workload, or a reference that works on any slice of one axis."
    )


def _size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.3g} MiB"


def find_slices(reference: Reference, values: Arguments, outputs: Parts) -> list[Slice]:
    """`outputs` gives the shapes of the whole answer."""
    for axis, size, inputs in _candidates(values, outputs):
        length = math.ceil(size / SLICES)
        if _is_separable(reference, values, outputs, Slice(axis, 0, max(length, 2), inputs)):
            starts = range(0, size, length)
            return [Slice(axis, start, min(length, size - start), inputs) for start in starts]
    return WHOLE


def _candidates(values: Arguments, outputs: Parts) -> Iterator[tuple[int, int, frozenset[str]]]:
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


def _is_separable(reference: Reference, values: Arguments, outputs: Parts, probe: Slice) -> bool:
    """Whether two unequal parts of a slice give what the slice gives."""
    together = reference.attempt(probe.of_values(values))
    if not together or _shapes(returned(together)) != _shapes(probe.of_outputs(outputs)):
        return False
    if not together.keys() - returned(together).keys() <= probe.inputs:
        return False
    cut = max(probe.length // 3, 1)
    for start, length in ((0, cut), (cut, probe.length - cut)):
        part = Slice(probe.axis, start, length, probe.inputs)
        alone, wanted = reference.attempt(part.of_values(values)), part.of_outputs(together)
        if _shapes(alone) != _shapes(wanted):
            return False
        if not all(_agree(each, wanted[name]) for name, each in tensors_of(alone).items()):
            return False
    return True


def _shapes(outputs: Parts) -> dict[str, torch.Size]:
    return {name: each.shape for name, each in tensors_of(outputs).items()}


def _agree(one: torch.Tensor, other: torch.Tensor) -> bool:
    """As closely as another order of summation would, in the reference's precision."""
    if not (one.is_floating_point() and one.numel()):
        return torch.equal(one, other)
    share = _AGREEMENT**2
    if one.dtype != torch.float64:
        one, other, share = one.float(), other.float(), _AGREEMENT
    ordinary = float(one.abs().nan_to_num(0.0, 0.0).median())
    return torch.allclose(one, other, rtol=share, atol=share * ordinary, equal_nan=True)
