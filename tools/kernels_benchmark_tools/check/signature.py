"""The names, dtypes and shapes of an operation's arguments and results, for the record."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch

from ..frameworks.base import Arguments
from ..frameworks.trees import leaves
from .expected import Expected


def signature(function: Any, values: Arguments, expected: Mapping[str, Any]) -> dict[str, Any]:
    names = _parameter_names(function)
    names += [f"arg{index}" for index in range(len(names), len(values))]
    inputs = []
    for name, value in zip(names, values, strict=False):
        inputs += [_part(path, leaf) for path, leaf in leaves(value, name)]
    outputs = [_part(name, value) for name, value in expected.items()]
    return {"inputs": inputs, "outputs": outputs}


def _parameter_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _part(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, Expected):
        dtype, shape = value.dtypes[0], value.value.shape
    elif isinstance(value, torch.Tensor) and not value.is_nested:
        dtype, shape = value.dtype, value.shape
    else:
        return {"name": name, "dtype": type(value).__name__, "shape": None}
    return {"name": name, "dtype": str(dtype).removeprefix("torch."), "shape": list(shape)}
