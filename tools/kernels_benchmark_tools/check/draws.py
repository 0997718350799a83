"""Draws a workload's inputs from a seed, and refuses those that the request cannot use."""

import random
import sys

import torch

from ..errors import OperationFailed, UsageError, describe
from ..frameworks import torch_flags
from ..frameworks.base import Arguments
from ..operation import Workload
from ..request import Request
from . import passes
from .outputs import input_tensors


def draw_inputs(request: Request, wl: Workload, dtype: torch.dtype) -> Arguments:
    values = _make_inputs(request, wl, dtype)
    if request.pass_ != "forward":
        values = passes.marked(values, request.operation.constants)
    _require_usable_positions(request, values)
    request.framework.require_dtypes(values)
    return values


def seed_generators(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


def _make_inputs(request: Request, wl: Workload, dtype: torch.dtype) -> Arguments:
    in_force = torch_flags.read()
    torch_flags.apply(request.flags)
    seed_generators(wl["seed"])
    try:
        values = request.operation.make_inputs(wl, dtype, request.device.torch_device)
    except Exception as error:
        raise OperationFailed(f"make_inputs raised {describe(error)}") from error
    finally:
        torch_flags.apply(in_force)
    if isinstance(values, torch.Tensor):
        return (values,)
    if not isinstance(values, (tuple, list)):
        kind = type(values).__name__
        raise OperationFailed(f"make_inputs must return a tuple of arguments, not {kind}")
    return tuple(values)


def _require_usable_positions(request: Request, values: Arguments) -> None:
    operation = request.operation
    for field in ("parameters", "constants"):
        positions = list(getattr(operation, field))
        if max(positions, default=-1) >= len(values):
            raise UsageError(
                f"{field}={positions} goes beyond the {len(values)} inputs that make_inputs "
                "gives. Count them from 0."
            )
    if not request.prepare:
        return
    weights = tuple(values[place] for place in operation.parameters)
    if len(input_tensors(weights)) == len(input_tensors(values)):
        raise UsageError(
            f"parameters={list(operation.parameters)} has every tensor among the inputs, so "
            "prepare= could compute the answer. List only the weights."
        )
    if request.pass_ != "forward" and any(passes.tracking(weights)):
        raise UsageError(
            f"prepare= replaces a weight that needs a gradient in the {request.pass_} "
            "pass. A weight that is trained changes with every step, so pack it in impl_func. "
            "If it is frozen, list it in the operation's constants=."
        )
