"""Finds by trial whether an operation has long sums, whose order changes a 32-bit result."""

from dataclasses import replace

import torch
from torch import Tensor

from ..frameworks.base import Arguments
from .matrix import rms, sample
from .nudges import Nudge
from .outputs import Outputs, tensors_of
from .precision import LOCAL_STEPS, Precision, is_rounded
from .reference import Reference

_ALL = Nudge(amplitude=1024, seed=0)
_FEW = replace(_ALL, share=1 / 64)
_LOCAL_SHARE = 0.4
"""Moving one input in 64 changes this share of the outputs, if each depends on about 32."""
_LEAST_MOVED = 256


def fitted(
    precision: Precision, reference: Reference, values: Arguments, exact: Outputs, usual: Outputs
) -> Precision:
    """`precision`, with only the room that is needed. `usual` is the baseline's answer, if any."""
    if not precision.counts_steps:
        return precision
    floats = {name: each for name, each in tensors_of(exact).items() if is_rounded(each.dtype)}
    floats = {name: each for name, each in floats.items() if each.numel()}
    if not floats:
        return precision.roomy()
    # This spares the trial for the slowest references.
    has_rough_baseline = any(_is_rough(usual.get(name), each) for name, each in floats.items())
    if not has_rough_baseline and _is_local(precision, reference, values, floats):
        return replace(precision, steps=LOCAL_STEPS)
    # A reference that rounds as the workload does has errors of its own.
    is_coarse = any(_fits(sample(each), precision) for each in floats.values())
    return precision.roomy() if is_coarse else precision


def _is_local(
    precision: Precision, reference: Reference, values: Arguments, exact: dict[str, Tensor]
) -> bool:
    def count_moved(nudge: Nudge) -> dict[str, int]:
        nudged = reference.attempt(values, (nudge, precision)) or {}
        return {name: _count_apart(each, nudged.get(name)) for name, each in exact.items()}

    few = count_moved(_FEW)
    if any(few[name] >= _LOCAL_SHARE * sample(each).numel() for name, each in exact.items()):
        return False
    # A mask or a ReLU holds some outputs still, whatever moves.
    movable = count_moved(_ALL)
    return all(max(few[name] / _LOCAL_SHARE, _LEAST_MOVED) < movable[name] for name in exact)


def _is_rough(usual: object, exact: Tensor) -> bool:
    """More than one ε off, which a few steps seldom are."""
    if not (isinstance(usual, Tensor) and usual.shape == exact.shape and is_rounded(usual.dtype)):
        return False
    errors = sample(usual).to(exact.device).to(exact.dtype) - sample(exact)
    return rms(errors) > torch.finfo(usual.dtype).eps * rms(sample(exact))


def _count_apart(exact: Tensor, nudged: object) -> int:
    ours = sample(exact)
    if not isinstance(nudged, Tensor) or nudged.shape != exact.shape:
        return ours.numel()
    return int(((ours != sample(nudged)) & ~ours.isnan()).sum())


def _fits(exact: Tensor, precision: Precision) -> bool:
    rounded = exact.real.to(precision.finest_output.to_real()).to(exact.real.dtype)
    return bool(((rounded == exact.real) | exact.isnan()).all())
