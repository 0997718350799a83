"""A call's answer as named parts, and whether it has the form that it should.

The parts of what it returns are named `output`, `output[0]` and so on. What it leaves in its
arguments is part of its answer too, under the names `input[0]`, `input[1]` and so on.
The gradients of a backward pass count among what it returns, as `input[0].grad` and so on.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..frameworks.base import Arguments, Framework, is_strided, same_bytes
from ..frameworks.trees import leaves

Parts = Mapping[str, Any]


@dataclass(frozen=True)
class Answer:
    parts: Parts
    structure: object = None
    """The nest that the call returned."""
    missing: frozenset[str] = frozenset()
    """The gradients that it did not give. Zeros stand in for them."""


class Form(NamedTuple):
    """What a tensor must be like, whatever its values."""

    shape: torch.Size
    dtype: torch.dtype
    device: torch.device
    may_be_float32: bool = False

    @classmethod
    def of(cls, tensor: Tensor) -> "Form":
        return cls(tensor.shape, tensor.dtype, tensor.device)

    def mismatch(self, got: object) -> str | None:
        if not isinstance(got, Tensor):
            return f"is {'None' if got is None else type(got).__name__}, not a tensor"
        if got.shape != self.shape:
            return f"has shape {list(got.shape)}, not {list(self.shape)}"
        if got.dtype != self.dtype and not (self.may_be_float32 and got.dtype == torch.float32):
            return f"has dtype {got.dtype}, not {self.dtype}"
        return f"is on {got.device}, not {self.device}" if got.device != self.device else None


def forms_of(parts: Parts) -> Parts:
    """A part that is no tensor stands for itself."""
    return {**parts, **{name: Form.of(each) for name, each in tensors_of(parts).items()}}


def form_mismatch(got: Parts, forms: Parts, *, values: bool = True) -> str | None:
    """With `values`, the parts that are not tensors must be equal, and not only of one type."""
    if returned(got).keys() != returned(forms).keys():
        return f"it returned {_names(got)}, where the reference has {_names(forms)}"
    for name, wanted in forms.items():
        found = got.get(name)
        if isinstance(wanted, Form):
            if mismatch := wanted.mismatch(found):
                return f"{name} {mismatch}"
        elif type(found) is not type(wanted) or (values and found != wanted):
            return f"{name} is {found!r:.60}, not {wanted!r:.60}"
    return None


def _names(parts: Parts) -> str:
    names = list(returned(parts))
    return "a single value" if names == ["output"] else ", ".join(names) or "nothing"


def outputs_of(result: Any, framework: Framework) -> dict[str, Any]:
    if isinstance(result, Answer):
        return dict(result.parts)
    return {name: framework.to_host(leaf) for name, leaf in leaves(result, "output")}


def input_tensors(args: Arguments) -> dict[str, Tensor]:
    return {name: leaf.detach() for name, leaf in leaves(args, "input") if is_strided(leaf)}


def returned(parts: Parts) -> Parts:
    return {n: each for n, each in parts.items() if n.startswith("output") or n.endswith(".grad")}


def tensors_of(parts: Parts) -> dict[str, Tensor]:
    return {name: each for name, each in parts.items() if isinstance(each, Tensor)}


def copied(parts: Parts) -> dict[str, Any]:
    """A function may use its buffers again, or go on writing to them."""
    tensors, layout = tensors_of(parts).items(), torch.contiguous_format
    return {**parts, **{name: each.clone(memory_format=layout) for name, each in tensors}}


def are_numbers(parts: Parts) -> bool:
    """Whether no element is NaN or infinite."""
    floats = (x for x in tensors_of(parts).values() if x.is_floating_point() or x.is_complex())
    return all((x.float() if x.itemsize == 1 else x).sum().isfinite() for x in floats)


def same_bits(one: Any, other: Any) -> bool:
    if not (isinstance(one, Tensor) and isinstance(other, Tensor)):
        return type(one) is type(other) and bool(one == other)
    if one is other:
        return True
    return Form.of(one) == Form.of(other) and same_bytes(_bytes(one), _bytes(other))


def _bytes(tensor: Tensor) -> Tensor:
    flat = tensor.resolve_conj().resolve_neg().contiguous()
    return flat.as_strided([flat.numel()], [1]).view(torch.uint8)
