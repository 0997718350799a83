"""What a record says of its operation: the signature, and the work in one call."""

import inspect
from numbers import Integral, Real
from typing import Any

import torch

from ..errors import OperationFailed, describe
from ..frameworks.base import Arguments
from ..frameworks.trees import leaves
from ..operation import Workload, call_with_dtype_if_wanted
from ..request import Request
from .answer import Parts, returned


def signature(request: Request, values: Arguments, accepted: Parts) -> dict[str, Any]:
    operation = request.operation
    names = _parameter_names(operation.baseline) or _parameter_names(operation.reference)
    names += [f"arg{index}" for index in range(len(names), len(values))]
    if request.pass_ != "forward":
        names[len(values) - 1] = "upstream"
    inputs = []
    for name, value in zip(names, values, strict=False):
        inputs += [_part(path, leaf) for path, leaf in leaves(value, name)]
    outputs = [_part(name, value) for name, value in returned(accepted).items()]
    return {"inputs": inputs, "outputs": outputs}


def count_work(request: Request, wl: Workload, dtype: torch.dtype, name: str) -> float | None:
    """The operation's `flops` or `bytes`, for this workload and pass."""
    fields = {"forward": [name], "backward": [f"backward_{name}"]}
    counts = []
    for field in fields.get(request.pass_, [name, f"backward_{name}"]):
        count = getattr(request.operation, field)
        try:
            if callable(count):
                count = call_with_dtype_if_wanted(count, wl, dtype)
            counts.append(count if count is None or isinstance(count, int) else float(count))
        except Exception as error:
            raise OperationFailed(f"{field} raised {describe(error)}") from error
    return None if None in counts else sum(filter(None, counts))


def count_calls(request: Request, wl: Workload, dtype: torch.dtype) -> float | None:
    count: Any = request.operation.calls
    if count is None:
        return None
    try:
        count = call_with_dtype_if_wanted(count, wl, dtype) if callable(count) else count
    except Exception as error:
        raise OperationFailed(f"calls raised {describe(error)}") from error
    if isinstance(count, bool) or not isinstance(count, Real) or not 0 < float(count) <= 1e15:
        raise OperationFailed(
            f"calls gave {count!r}, and must give a number above 0. "
            "Leave out a workload that never occurs"
        )
    return int(count) if isinstance(count, Integral) else float(count)


def _parameter_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _part(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, torch.Tensor) or value.is_nested:
        return {"name": name, "dtype": type(value).__name__, "shape": None}
    dtype = str(value.dtype).removeprefix("torch.")
    return {"name": name, "dtype": dtype, "shape": list(value.shape)}
