"""How much an honest computation may round, and what is found when a tensor is held to that."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ..frameworks.base import Arguments
from ..request import Request
from .answer import Parts, input_tensors, tensors_of
from .matrix import as_matrix, sample

LOCAL_STEPS, LEAST_STEPS, ROOMY_STEPS, MOST_STEPS = 1.5, 4, 16, 128
"""In 32 bits or more, a unit is so many ε: fast exponentials and long sums need more than one."""
_SIXTEEN_BITS = 1e-4
AMPLITUDE = 4
"""A nudge moves each input by up to this many roundings, so that it finds nearby boundaries."""
BASELINE_MULTIPLE = 4
WRONG_SHARE = 0.5
"""A separate baseline whose error is this share of that of zeros is wrong."""
STANDARD_ERRORS = 5
COUNT = "<count>"
"""Stands in a mismatch for the number of wrong elements, which only all slices together give."""


@dataclass(frozen=True)
class Rules:
    workload: torch.dtype
    inputs: frozenset[torch.dtype]
    finest_output: torch.dtype
    steps: float
    """How many ε make a unit, in 32 bits or more."""
    input_size: float
    """The mean magnitude of the largest floating-point input."""
    tolerance: float
    baseline_is_definition: bool
    """The definition itself is never wrong, even where rounding swamps its result."""
    is_hard: bool = False
    """The values are meant to be ill-conditioned, so whatever rounding them does is allowed."""

    @classmethod
    def of(cls, request: Request, dtype: torch.dtype, values: Arguments, outputs: Parts) -> "Rules":
        """With room for the longest sum that the shapes suggest."""
        inputs, results = input_tensors(values).values(), tensors_of(outputs).values()
        largest = max((each.numel() for each in inputs), default=1)
        smallest = min((each.numel() for each in results), default=1)
        terms = max([largest // max(smallest, 1), *(size for x in inputs for size in x.shape)])
        room = max((room_for_luck(each) for each in results if each.numel()), default=1)
        rounded = [each.dtype for each in results if is_rounded(each.dtype)]
        floats = [each for each in inputs if each.is_floating_point() and each.numel()]
        some = sample(max(floats, key=torch.numel)).float() if floats else torch.zeros(1)
        return cls(
            workload=dtype,
            inputs=frozenset(each.dtype for each in inputs),
            finest_output=min(rounded, key=epsilon, default=dtype),
            steps=steps_of_sum(terms, room),
            input_size=float(some.nan_to_num(0.0, 0.0, 0.0).abs().mean()),
            tolerance=request.tolerance or 0.0,
            baseline_is_definition=request.operation._baseline_is_definition,
        )

    @property
    def counts_steps(self) -> bool:
        """Whether the order of a sum can show in some output."""
        return max(map(epsilon, (self.workload, self.finest_output))) < _SIXTEEN_BITS

    def roomy(self) -> "Rules":
        return replace(self, steps=max(self.steps, ROOMY_STEPS))

    def unit(self, *dtypes: torch.dtype) -> float:
        """The relative error of one step, in the coarsest of these dtypes and the workload's."""
        largest = max(map(epsilon, (self.workload, *dtypes))) or epsilon(torch.float32)
        # In 16 bits, sums are kept in float32, where their order does not show.
        return largest if largest > _SIXTEEN_BITS else largest * self.steps


@dataclass(frozen=True)
class Deviation:
    """How far off an answer is, or one tensor of it."""

    mismatch: str | None = None
    share: float = 0.0
    """The most that any element uses of its allowance."""
    figures: Mapping[str, object] = field(default_factory=dict)
    """For a record's `corr`."""
    blame: Tensor | None = None
    """With a mismatch: a matrix that is above zero at the elements at fault, the worst highest."""
    is_final: bool = True
    """No further nudge could excuse the mismatch."""
    hint: str = ""


def steps_of_sum(terms: int, room: float) -> float:
    return min(max(math.sqrt(terms) / 6 * room, LEAST_STEPS), MOST_STEPS)


def room_for_luck(output: Tensor) -> float:
    """A row may share one sum's error, and with few rows that does not average out."""
    return math.sqrt(1 + 8 / len(as_matrix(output)))


def is_rounded(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def epsilon(dtype: torch.dtype) -> float:
    if not is_rounded(dtype):
        return 0.0
    # Nothing is computed in 8 bits, only stored.
    return torch.finfo(torch.bfloat16 if dtype.itemsize == 1 else dtype).eps
