"""The weights that a function holds, and changes to them that can be undone."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor
from torch.nn import Module, Parameter

Edit = Callable[[str, Tensor], Tensor]
"""From a weight's name and values to its new values, or else to the weight itself."""


def weights_of(function: object) -> dict[str, Tensor]:
    """A module's own, or those of the modules that a function names, by their names."""
    found: dict[str, Tensor] = {}
    for name, value in _held_by(function).items():
        if isinstance(value, Module):
            found.update(value.named_parameters(name))
        elif isinstance(value, Parameter):
            found[name] = value
    return {name: each for name, each in found.items() if _is_editable(each)}


@torch.no_grad()
def edit_weights(functions: Iterable[object], edit: Edit) -> Callable[[], None]:
    """In place, since a kernel may hold them. Gives the function that puts them back."""
    saved: dict[Tensor, Tensor] = {}
    for function in functions:
        for name, weight in weights_of(function).items():
            if weight not in saved and (values := edit(name, weight)) is not weight:
                saved[weight] = weight.clone()
                weight.copy_(values)
    return partial(_put_back, saved)


@torch.no_grad()
def _put_back(saved: dict[Tensor, Tensor]) -> None:
    for weight, values in saved.items():
        weight.copy_(values)


def _held_by(function: object) -> dict[str, object]:
    owner = getattr(function, "__self__", function)
    if isinstance(owner, Module):
        return {"": owner}
    # Not every callable is a function, and a closure may have a variable that is not yet set.
    with suppress(TypeError, ValueError):
        found = inspect.getclosurevars(function)  # type: ignore[arg-type]
        return {**found.globals, **found.nonlocals}
    return {}


def _is_editable(weight: Tensor) -> bool:
    is_plain = type(weight) is Parameter and weight.layout == torch.strided
    is_writable = not (weight.is_inference() or weight.is_meta)
    return is_plain and is_writable and weight.is_floating_point() and weight.itemsize > 1
