"""The changes that probes make to a call's inputs, and to a model's weights."""

import copy
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from ..frameworks.base import Arguments
from ..request import Request
from .nudges import holds_whole_numbers
from .outputs import Outputs, returned, tensors_of
from .weights import edit_weights, weights_of

EXPANDED = "an expanded"


def layouts(upstream: Mapping[str, Tensor]) -> Iterator[tuple[str, dict[str, Tensor]]]:
    """As autograd gives them for an output that is joined to another, transposed or summed."""
    for name, lay_out in (
        ("a sliced", _sliced),
        ("a transposed", lambda each: _transposed(each, -2)),
        ("a permuted", lambda each: _transposed(each, -3)),
        (EXPANDED, _expanded),
    ):
        found = {key: lay_out(each) if each.numel() > 1 else each for key, each in upstream.items()}
        if not all(each.is_contiguous() for each in found.values()):
            yield name, found


def _sliced(tensor: Tensor) -> Tensor:
    width = tensor.shape[-1]
    if width == tensor.numel():
        return torch.stack([-tensor, tensor, -tensor], -1)[..., 1]
    return torch.cat([-tensor, tensor, -tensor], -1)[..., width : 2 * width]


def _transposed(tensor: Tensor, axis: int) -> Tensor:
    if tensor.ndim < -axis:
        return tensor
    return tensor.transpose(axis, axis + 1).contiguous().transpose(axis, axis + 1)


def _expanded(tensor: Tensor) -> Tensor:
    """Its memory is as large as ever, so that a kernel that ignores strides does not crash."""
    return tensor.as_strided(tensor.shape, (0,) * tensor.ndim)


def is_uniform(tensor: Tensor) -> bool:
    if not (tensor.is_floating_point() and tensor.itemsize > 1 and tensor.numel()):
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


def with_varied_weights(values: Arguments, request: Request) -> tuple[Arguments, list[str]]:
    """And their names. They are a module's, the operation's `parameters`, and plain vectors."""
    operation, names = request.operation, []
    changed = list(values)
    own = values if request.pass_ == "forward" else values[:-1]
    for place, value in enumerate(own):
        name, is_weight = f"input[{place}]", place in operation.parameters
        if isinstance(value, torch.nn.Module):
            if found := [key for key, each in weights_of(value).items() if is_uniform(each)]:
                names += [f"{name}.{key}" for key in found]
                changed[place] = module = copy.deepcopy(value)
                edit_weights([module], varied)
        elif isinstance(value, Tensor) and value.layout == torch.strided:
            # A vector that the kernel writes to may have to start as zeros.
            is_vector = value.ndim == 1 and len(value) > 1 and not request.mutates_inputs
            if (is_weight or is_vector) and place not in operation.constants and is_uniform(value):
                names.append(name)
                changed[place] = varied(name, value).requires_grad_(value.requires_grad)
    return tuple(changed), names


def may_not_matter(inputs: Mapping[str, Tensor], outputs: Outputs) -> list[str]:
    """A lone input matters if it gives as many elements, unless the output is a constant."""
    floats = {
        name: each
        for name, each in inputs.items()
        if each.is_floating_point() and each.itemsize > 1 and each.numel() > 1
    }
    size = max((each.numel() for each in tensors_of(outputs).values()), default=0)
    if not size or (len(inputs) == 1 and all(x.numel() <= 2 * size for x in floats.values())):
        return []
    dense = {name: each for name, each in floats.items() if 0 not in each.squeeze().stride()}
    return [name for name, each in dense.items() if not holds_whole_numbers(each)]


def redraw_half(tensor: Tensor) -> Tensor:
    """In place. The first half's values stand in for new ones, as they are drawn alike."""
    rows = tensor.data.squeeze()
    if rows.ndim and (half := len(rows) // 2):
        rows[-half:] = rows[:half]
    return tensor


def are_numbers(answer: Outputs) -> bool:
    """Whether nothing that it returned is NaN or infinite."""
    results = tensors_of(returned(answer)).values()
    return all(each.itemsize == 1 or bool(each.sum().isfinite()) for each in results)
