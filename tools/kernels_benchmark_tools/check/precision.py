"""How much one step of an honest computation may round."""

import math
from dataclasses import dataclass, replace

import torch

from ..frameworks.base import Arguments
from .matrix import as_matrix, sample
from .outputs import Outputs, input_tensors, tensors_of

LOCAL_STEPS, LEAST_STEPS, ROOMY_STEPS, MOST_STEPS = 1.5, 4, 16, 128
"""In 32 bits or more, a unit is so many ε: fast exponentials and long sums need more than one."""
_SIXTEEN_BITS = 1e-4


@dataclass(frozen=True)
class Precision:
    workload: torch.dtype
    inputs: frozenset[torch.dtype]
    finest_output: torch.dtype
    steps: float
    """How many ε make a unit, in 32 bits or more."""
    input_size: float
    """The mean magnitude of the largest floating-point input."""

    @classmethod
    def of(cls, workload: torch.dtype, values: Arguments, outputs: Outputs) -> "Precision":
        """With room for the longest sum that the shapes suggest."""
        inputs = list(input_tensors(values).values())
        results = list(tensors_of(outputs).values())
        largest = max((each.numel() for each in inputs), default=1)
        smallest = min((each.numel() for each in results), default=1)
        axes = [size for each in inputs for size in each.shape]
        terms = max([largest // max(smallest, 1), *axes])
        # A row may share one sum's error, and with few rows that does not average out.
        rows = min((len(as_matrix(each)) for each in results if each.numel()), default=1)
        steps = math.sqrt(terms) / 6 * (1 + 2 / math.sqrt(rows))
        rounded = [each.dtype for each in results if is_rounded(each.dtype)]
        return cls(
            workload,
            frozenset(each.dtype for each in inputs),
            min(rounded, key=epsilon, default=workload),
            min(max(steps, LEAST_STEPS), MOST_STEPS),
            _typical_size([each for each in inputs if each.is_floating_point() and each.numel()]),
        )

    @property
    def counts_steps(self) -> bool:
        """Whether the order of a sum can show in some output."""
        return max(map(epsilon, (self.workload, self.finest_output))) < _SIXTEEN_BITS

    @property
    def is_local(self) -> bool:
        """Each output depends on few inputs, in 32 bits or more."""
        return self.steps == LOCAL_STEPS

    def roomy(self) -> "Precision":
        return replace(self, steps=max(self.steps, ROOMY_STEPS))

    def unit(self, *dtypes: torch.dtype) -> float:
        """The relative error of one step, in the coarsest of these dtypes and the workload's."""
        largest = max(map(epsilon, (self.workload, *dtypes))) or epsilon(torch.float32)
        if largest > _SIXTEEN_BITS:
            # Sums are kept in float32, where their order does not show.
            return largest
        return largest * self.steps


def is_rounded(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def _typical_size(tensors: list[torch.Tensor]) -> float:
    if not tensors:
        return 0.0
    some = sample(max(tensors, key=torch.numel)).float()
    return float(some.nan_to_num(0.0, 0.0, 0.0).abs().mean())


def epsilon(dtype: torch.dtype) -> float:
    if not is_rounded(dtype):
        return 0.0
    # Nothing is computed in 8 bits, only stored.
    return torch.finfo(torch.bfloat16 if dtype.itemsize == 1 else dtype).eps
