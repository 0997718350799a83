"""The weights that a function holds, and changes to them that can be undone."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack, suppress

import torch
from torch import Tensor
from torch.nn import Module, Parameter

Edit = Callable[[str, Tensor], Tensor]
"""From a weight's name and values to its new values, or else to the weight itself."""


def held_by(function: object) -> dict[str, object]:
    """The module that it belongs to, or else the values that it names."""
    owner = getattr(function, "__self__", function)
    if isinstance(owner, Module):
        return {"": owner}
    # Not every callable is a function, and a closure may have a variable that is not yet set.
    with suppress(TypeError, ValueError):
        found = inspect.getclosurevars(function)  # type: ignore[arg-type]
        return {**found.globals, **found.nonlocals}
    return {}


def weights_of(function: object) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for name, value in held_by(function).items():
        if isinstance(value, Module):
            found.update(value.named_parameters(name))
        elif isinstance(value, Parameter):
            found[name] = value
    return {name: each.detach() for name, each in found.items() if _is_editable(each)}


def edit_weights(function: object, edit: Edit, undo: ExitStack) -> None:
    """In place, since a kernel may hold them."""
    for name, weight in weights_of(function).items():
        if (values := edit(name, weight)) is not weight:
            undo.callback(weight.copy_, weight.clone())
            weight.copy_(values)


def _is_editable(weight: Tensor) -> bool:
    is_plain = type(weight) is Parameter and weight.layout == torch.strided
    return is_plain and is_float(weight) and not (weight.is_inference() or weight.is_meta)


def is_float(tensor: Tensor) -> bool:
    """A float of one byte is a code, and takes part in no arithmetic."""
    return tensor.is_floating_point() and tensor.itemsize > 1


def is_uniform(tensor: Tensor) -> bool:
    if not (is_float(tensor) and tensor.numel()):
        return False
    flat = tensor.detach().flatten()
    return bool(flat[0] == flat[-1] and flat[0].isfinite() and (flat == flat[0]).all())


def varied(_name: str, weight: Tensor) -> Tensor:
    """The values depend only on the size, since a kernel may rename and reorder its weights."""
    if not is_uniform(weight):
        return weight
    generator = torch.Generator().manual_seed(weight.numel())
    noise = torch.rand(weight.numel(), generator=generator, device="cpu", dtype=torch.float32) - 0.5
    level = float(weight.detach().flatten()[0])
    return (level + (level or 1) * noise).view(weight.shape).to(weight)
