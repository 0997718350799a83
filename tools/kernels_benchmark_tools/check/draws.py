"""Draws a workload's inputs from a seed, and refuses those that the request cannot use."""

import random
import sys

import torch

from ..errors import OperationFailed, UsageError, describe
from ..frameworks import torch_flags
from ..frameworks.base import Arguments
from ..frameworks.trees import leaves
from ..operation import Harden, Workload
from ..request import Request
from . import passes
from .outputs import Form, input_tensors


def draw_inputs(
    request: Request, wl: Workload, dtype: torch.dtype, harden: Harden | None = None
) -> Arguments:
    values = _make_inputs(request, wl, dtype)
    if harden:
        values = _hardened(values, harden)
    if request.pass_ != "forward":
        values = passes.marked(values, request.operation.constants)
    _require_usable_positions(request, values)
    request.framework.require_dtypes(values)
    return values


def seed_generators(seed: int, device: torch.device) -> None:
    # Seeding a back end that has not started takes milliseconds, for the traceback that it keeps.
    is_on_host = device.type == "cpu"
    (torch.default_generator.manual_seed if is_on_host else torch.manual_seed)(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


def _make_inputs(request: Request, wl: Workload, dtype: torch.dtype) -> Arguments:
    in_force = torch_flags.read()
    torch_flags.apply(request.flags)
    seed_generators(wl["seed"], request.device.torch_device)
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


def _hardened(values: Arguments, harden: Harden) -> Arguments:
    """It may change the values in place, and need not say again which of them need a gradient."""
    try:
        with torch.no_grad():
            hard = harden(*values)
    except Exception as error:
        raise OperationFailed(f"its function in hard_values raised {describe(error)}") from error
    hard = (hard,) if isinstance(hard, torch.Tensor) else values if hard is None else hard
    forms = {name: Form.of(each) for name, each in input_tensors(values).items()}
    is_sequence = isinstance(hard, (tuple, list)) and len(hard) == len(values)
    if not is_sequence or {n: Form.of(each) for n, each in input_tensors(hard).items()} != forms:
        raise OperationFailed(
            "its function in hard_values must change the inputs in place, or return all of "
            "them with the shapes, dtypes and devices that they had"
        )
    for (_, before), (_, after) in zip(leaves(values), leaves(hard), strict=False):
        if isinstance(before, torch.Tensor) and before.requires_grad:
            after.requires_grad_()
    return tuple(hard)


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
