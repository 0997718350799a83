"""The calls that a scenario makes of a layer or function, and copies of a few of them."""

import inspect
import itertools
import re
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from ..errors import UsageError
from ..frameworks.base import TORCH, Arguments
from ..frameworks.trees import leaves, map_leaves
from .scenario import Scenario
from .targets import Target

_MOST_DEPTH, _LONGEST = 4, 100
_RESERVED = ("name", "dtype", "device", "seed", "layer", "autocast")
"""An argument with such a name is an axis under another."""


@dataclass
class RealCall:
    """One call, without any of its values."""

    axes: dict[str, Any]
    """All that tells it from another: shapes, strides, settings and keywords."""
    shape: str
    dtype: torch.dtype
    positional: tuple[str, ...]
    keywords: tuple[str, ...]
    autocast: torch.dtype | None
    place: str = ""
    """What its layer is called in the one that holds it, such as `c_proj` or `blocks.0`."""
    mutates: bool = False
    has_gradients: bool = False
    output_dtypes: list[torch.dtype] = field(default_factory=list)


def calls_of(scenario: Scenario, target: Target) -> list[RealCall]:
    calls: list[RealCall] = []
    device = scenario.device.torch_device
    paths = {id(layer): path for path, layer in scenario.model.named_modules()}

    def note(*args: Any, **kwargs: Any) -> Any:
        call = _described(target, args, kwargs, device)
        if target.layers:
            call.place = re.sub(r".*\.(?=\D)", "", paths.get(id(args[0]), ""))
        calls.append(call)
        tensors = _tensors((args, kwargs))
        before, random_state = [each.detach().clone() for each in tensors], _random_state(device)
        result = target.function(*args, **kwargs)
        if not torch.equal(random_state, _random_state(device)):
            raise UsageError(
                f"{target.name} draws random numbers in {scenario.name!r}, so it has no one right "
                "answer. Set its dropout to 0, or choose a layer inside it."
            )
        # A cache that was empty shows only now what it is.
        _described(target, args, kwargs, device)
        call.mutates = not all(map(_are_equal, before, tensors))
        call.has_gradients = scenario.trains and any(x.requires_grad for x in _tensors(result))
        call.output_dtypes = [each.dtype for each in _tensors(result)]
        return result

    scenario.turn(target.replaced_by(note))
    return calls


def copies_of(scenario: Scenario, target: Target, wanted: Collection[int]) -> list[Arguments]:
    """The arguments of the calls with these numbers, with the keywords' values last."""
    copies, numbers = [], itertools.count()

    def keep(*args: Any, **kwargs: Any) -> Any:
        if next(numbers) in wanted:
            has_gradients = scenario.trains and torch.is_grad_enabled()
            with torch.inference_mode(False):
                copies.append(_copied((*args, *kwargs.values()), has_gradients))
        return target.function(*args, **kwargs)

    scenario.turn(target.replaced_by(keep))
    return copies


def _copied(values: Arguments, has_gradients: bool) -> Arguments:
    def detached(tensor: Tensor) -> Tensor:
        wanted = has_gradients and tensor.requires_grad
        if isinstance(tensor, Parameter):
            return Parameter(tensor.detach(), wanted)
        return tensor.detach().requires_grad_() if wanted else tensor.detach()

    def alone(leaf: Any) -> Any:
        if not isinstance(leaf, Module):
            return detached(leaf) if isinstance(leaf, Tensor) else leaf
        layer = with_tensors(leaf, detached)
        # The check turns gradients on if any argument has this.
        vars(layer)["requires_grad"] = any(each.requires_grad for each in layer.parameters())
        return layer

    return TORCH.copy(map_leaves(alone, values)).args


def with_tensors(layer: Module, change: Callable[[Tensor], Tensor]) -> Module:
    """A copy without hooks, which could lead to the whole model."""

    def changed(value: Any) -> Any:
        if isinstance(value, Module):
            return with_tensors(value, change)
        return change(value) if isinstance(value, Tensor) else value

    twin = object.__new__(type(layer))
    for name, value in vars(layer).items():
        if name in ("_parameters", "_buffers", "_modules"):
            vars(twin)[name] = {key: changed(each) for key, each in value.items()}
        elif name.startswith("_") and "hooks" in name and isinstance(value, dict):
            vars(twin)[name] = type(value)()
        elif name != "forward":
            vars(twin)[name] = changed(value) if isinstance(value, Tensor) else value
    return twin


def _described(
    target: Target, args: Arguments, kwargs: dict[str, Any], device: torch.device
) -> RealCall:
    own = args[1:] if target.layers else args
    axes: dict[str, Any] = {"layer": _spelled(args[0], target)} if target.layers else {}
    positional = _parameter_names(target, len(own))
    for keyword, value in (*zip(positional, own, strict=True), *kwargs.items()):
        name = f"{keyword}_" if keyword in _RESERVED else keyword
        axes |= {path: _spelled(leaf, target) for path, leaf in leaves(value, name)}
    is_cast = torch.is_autocast_enabled(device.type)
    autocast = torch.get_autocast_dtype(device.type) if is_cast else None
    if autocast:
        axes["autocast"] = _short(autocast)
    tensors = _tensors((own, kwargs))
    weights = [*args[0].parameters()] if target.layers else []
    floats = (x.dtype for x in (*tensors, *weights) if x.is_floating_point() and x.itemsize > 1)
    dtype = autocast or next(floats, torch.float32)
    shape = _shape(tensors[0]) if tensors else ""
    return RealCall(axes, shape, dtype, positional, tuple(kwargs), autocast)


def _parameter_names(target: Target, count: int) -> tuple[str, ...]:
    names = []
    # Torch's built-in functions have no signature.
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(target.function).parameters.values()
        names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    names = names[1:] if target.layers else names
    return tuple(names[n] if n < len(names) else f"input_{n}" for n in range(count))


def _spelled(leaf: Any, target: Target) -> Any:
    if isinstance(leaf, Tensor):
        strides = "" if leaf.is_contiguous() else f" strides {'x'.join(map(str, leaf.stride()))}"
        return f"{_short(leaf.dtype)} {_shape(leaf)}{strides}{' grad' * _needs_gradient(leaf)}"
    if isinstance(leaf, Module):
        weights = ", ".join(_shape(each) for each in leaf.parameters())
        spelled = " ".join(repr(leaf).split()) + (f" weights {weights}" if weights else "")
        if len(spelled) > _LONGEST:
            spelled = f"{spelled[:_LONGEST]}… {zlib.crc32(spelled.encode()):08x}"
        return spelled + " training" * leaf.training
    if leaf is None or isinstance(leaf, (bool, int, float, str)):
        return leaf
    if _holds_tensors(leaf):
        raise UsageError(
            f"{target.name} is given a {type(leaf).__name__}, which holds tensors that each call "
            "may change, so its calls cannot be repeated one by one. Choose a layer or a function "
            "inside it, such as 'torch.nn.functional.scaled_dot_product_attention', or run the "
            "scenario without that object, as with use_cache=False."
        )
    return str(leaf) if isinstance(leaf, (torch.dtype, torch.device)) else type(leaf).__name__


def _needs_gradient(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()


def _holds_tensors(value: object, depth: int = _MOST_DEPTH) -> bool:
    if isinstance(value, Tensor):
        return True
    parts = leaves(getattr(value, "__dict__", {})) if depth and not callable(value) else ()
    return any(_holds_tensors(part, depth - 1) for _, part in parts)


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for _, leaf in leaves(tree) if isinstance(leaf, Tensor)]


def _are_equal(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and bool(((one == other) | (one != one)).all())


def _random_state(device: torch.device) -> Tensor:
    api: Any = torch if device.type == "cpu" else torch.get_device_module(device)
    state: Tensor = api.get_rng_state()
    return state


def _shape(tensor: Tensor) -> str:
    return "x".join(map(str, tensor.shape)) or "scalar"


def _short(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
