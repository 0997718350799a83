"""A result as its named parts, and whether two results have the same structure."""

from collections.abc import Mapping
from typing import Any

import torch

from ..frameworks.base import Framework
from ..frameworks.trees import leaves
from .expected import Expected

Outputs = Mapping[str, Any]


def outputs_of(result: Any, framework: Framework) -> Outputs:
    return {f"output{path}": framework.to_host(leaf) for path, leaf in leaves(result)}


def structure_mismatch(got: Outputs, expected: Outputs) -> str | None:
    if got.keys() != expected.keys():
        return f"it returned {_names(got)}, where the reference has {_names(expected)}"
    for name, theirs in expected.items():
        ours = got[name]
        if isinstance(theirs, (torch.Tensor, Expected)):
            if not isinstance(ours, torch.Tensor):
                kind = "None" if ours is None else type(ours).__name__
                return f"{name} is {kind}, not a tensor"
        elif type(ours) is not type(theirs) or ours != theirs:
            return f"{name} is {ours!r:.60}, not {theirs!r:.60}"
    return None


def _names(outputs: Outputs) -> str:
    if list(outputs) == ["output"]:
        return "a single value"
    return ", ".join(outputs) or "nothing"
