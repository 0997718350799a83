"""The names, dtypes and shapes of an operation's arguments and results, for the record."""

import inspect
from typing import Any

import torch

from ..frameworks.base import Arguments
from ..frameworks.trees import leaves
from .case import WorkloadCase
from .outputs import Outputs, returned


def signature(case: WorkloadCase, values: Arguments, accepted: Outputs) -> dict[str, Any]:
    operation = case.request.operation
    names = _parameter_names(operation.baseline) or _parameter_names(operation.reference)
    names += [f"arg{index}" for index in range(len(names), len(values))]
    if case.has_gradients:
        names[len(values) - 1] = "upstream"
    inputs = []
    for name, value in zip(names, values, strict=False):
        inputs += [_part(path, leaf) for path, leaf in leaves(value, name)]
    outputs = [_part(name, value) for name, value in returned(accepted).items()]
    return {"inputs": inputs, "outputs": outputs}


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
