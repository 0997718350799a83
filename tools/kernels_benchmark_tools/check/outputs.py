"""A call's answer as named parts, and whether two answers have the same form.

The parts of what it returns are named `output`, `output[0]` and so on. What it leaves in its
arguments is part of its answer too, under the names `input[0]`, `input[1]` and so on.
The gradients of a backward pass count among what it returns, as `input[0].grad` and so on.
"""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ..frameworks.base import Arguments, Framework
from ..frameworks.pytorch import is_wrapper
from ..frameworks.torch_inputs import same_bytes
from ..frameworks.trees import leaves, map_leaves
from ..operation import Kernel

Outputs = Mapping[str, Any]


class Answer(NamedTuple):
    structure: object
    """The nest that the call returned."""
    parts: Outputs
    missing: frozenset[str] = frozenset()
    """The gradients that it did not give."""


@dataclass(frozen=True)
class Form:
    """What a tensor must be like, whatever its values."""

    shape: torch.Size
    dtypes: tuple[torch.dtype, ...]
    device: torch.device

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Form":
        return cls(tensor.shape, (tensor.dtype,), tensor.device)

    def mismatch(self, name: str, got: torch.Tensor) -> str | None:
        if got.shape != self.shape:
            return f"{name} has shape {list(got.shape)}, not {list(self.shape)}"
        if got.dtype not in self.dtypes:
            return f"{name} has dtype {got.dtype}, not {self.dtypes[0]}"
        if got.device != self.device:
            return f"{name} is on {got.device}, not {self.device}"
        return None


@dataclass(frozen=True)
class Differentiated:
    """The result of a forward and a backward pass."""

    parts: dict[str, Any]
    missing: frozenset[str]
    """The gradients that it did not give. Zeros stand in for them."""


def outputs_of(result: Any, framework: Framework) -> dict[str, Any]:
    if isinstance(result, Differentiated):
        return result.parts
    return {f"output{path}": framework.to_host(leaf) for path, leaf in leaves(result)}


def input_tensors(args: Arguments) -> dict[str, torch.Tensor]:
    return {f"input{path}": leaf.detach() for path, leaf in leaves(args) if _is_strided(leaf)}


def returned(outputs: Outputs) -> Outputs:
    return {
        name: value
        for name, value in outputs.items()
        if name.startswith("output") or name.endswith(".grad")
    }


def tensors_of(outputs: Outputs) -> dict[str, torch.Tensor]:
    return {name: value for name, value in outputs.items() if isinstance(value, torch.Tensor)}


def copied(outputs: Outputs) -> dict[str, Any]:
    """A function may use its buffers again, or go on writing to them."""
    tensors = tensors_of(outputs).items()
    layout = torch.contiguous_format
    return {**outputs, **{name: each.clone(memory_format=layout) for name, each in tensors}}


def same_bits(one: Any, other: Any) -> bool:
    if not (isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor)):
        return type(one) is type(other) and bool(one == other)
    if one is other:
        return True
    return Form.of(one) == Form.of(other) and same_bytes(_bytes(one), _bytes(other))


def structure_mismatch(got: Outputs, expected: Outputs, *, values: bool = True) -> str | None:
    """With `values`, the parts that are not tensors must be equal, and not only of one type."""
    got, expected = returned(got), returned(expected)
    if got.keys() != expected.keys():
        return f"it returned {_names(got)}, where the reference has {_names(expected)}"
    for name, theirs in expected.items():
        ours = got[name]
        if isinstance(theirs, torch.Tensor):
            if not isinstance(ours, torch.Tensor):
                kind = "None" if ours is None else type(ours).__name__
                return f"{name} is {kind}, not a tensor"
        elif type(ours) is not type(theirs) or (values and ours != theirs):
            return f"{name} is {ours!r:.60}, not {theirs!r:.60}"
    return None


def form_mismatch(got: Outputs, usual: Outputs) -> str | None:
    """Of structure, shape, dtype or device, against what the baseline returned."""
    if mismatch := structure_mismatch(got, usual, values=False):
        return mismatch
    wanted = tensors_of(returned(usual)).items()
    return next(filter(None, (Form.of(t).mismatch(name, got[name]) for name, t in wanted)), None)


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.resolve_conj().resolve_neg().contiguous()
    return flat.as_strided([flat.numel()], [1]).view(torch.uint8)


def _is_strided(leaf: Any) -> bool:
    if not isinstance(leaf, torch.Tensor):
        return False
    return leaf.layout == torch.strided and not (leaf.is_nested or leaf.is_quantized)


def _names(outputs: Outputs) -> str:
    if list(outputs) == ["output"]:
        return "a single value"
    return ", ".join(outputs) or "nothing"


def is_lazy(result: Any) -> bool:
    """Whether reading it would run code of the implementation's."""
    if type(result) in (dict, OrderedDict):
        return any(map(is_lazy, result.values()))
    if isinstance(result, (tuple, list)):
        is_plain = type(result).__iter__ in (tuple.__iter__, list.__iter__)
        return not is_plain or any(map(is_lazy, result))
    return isinstance(result, Mapping) or is_wrapper(result)


def reading_its_result(kernel: Kernel, framework: Framework) -> Kernel:
    """A lazy result could put off its work until it is read, so the reading is timed too."""

    def read(result: Any) -> Any:
        if isinstance(result, (tuple, list)) and is_lazy(result):
            return tuple(map(read, result))
        return map_leaves(lambda leaf: framework.to_host(leaf) if is_lazy(leaf) else leaf, result)

    return lambda *args: read(kernel(*args))
