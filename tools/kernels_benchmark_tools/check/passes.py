"""The backward and full passes: which inputs get gradients, and how a kernel is differentiated.

In these passes the inputs have one more item, the upstream gradients by the name of their output.
So they are drawn, copied, raised in precision and nudged like any other input.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import backward

from ..errors import Unsupported
from ..frameworks.base import TORCH, Arguments, Inputs, is_wrapper
from ..frameworks.torch_state import keep_gradients
from ..frameworks.trees import leaves, map_leaves
from ..operation import Kernel, Pass
from ..timing.contender import Contender
from .answer import Answer, Form, Parts, copied, outputs_of
from .rules import is_rounded

Upstream = Mapping[str, Tensor]
Between = Callable[[Parts], object]
"""Runs after a forward pass and before its backward pass, and takes the outputs themselves."""


@dataclass
class TrainingContender(Contender):
    """Each backward pass has a forward pass of its own, so it may free or overwrite its graph."""

    pass_: Pass = "full"
    in_place: bool = False
    """The forward pass may write to its inputs, which autograd refuses on a leaf."""
    checks_output: bool = True

    @property
    def timed(self) -> Kernel:
        return backward if self.pass_ == "backward" else self._full

    def arguments(self, inputs: Inputs) -> Arguments:
        args, upstream = self._split(inputs)
        if self.pass_ == "backward":
            return _graph(self.kernel(*args), upstream)
        return args, upstream

    def checked_call(self, inputs: Inputs, between: Between | None = None) -> "partial[Any]":
        forward = partial(self.kernel, *self._split(inputs)[0])
        return partial(differentiate, forward, inputs.args, between, with_output=self.checks_output)

    def tracking_forms(self, inputs: Inputs) -> dict[str, Form]:
        """Of the outputs that take an upstream gradient."""
        result = self.kernel(*self._split(inputs)[0])
        return {name: Form.of(leaf) for name, leaf in leaves(result, "output") if _tracks(leaf)}

    def _full(self, args: Arguments, upstream: Upstream) -> None:
        backward(*_graph(self.kernel(*args), upstream))

    def _split(self, inputs: Inputs) -> tuple[Arguments, Upstream]:
        args = inputs.args[:-1]
        if self.in_place:
            args = through(_Alias.apply, args)
        return self._prepared(inputs, args), inputs.args[-1]


class _Alias(torch.autograd.Function):
    """The same memory, as the result of an earlier layer."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return gradients[0]


def through(layer: Callable[[Tensor], Tensor], args: Arguments) -> Arguments:
    """With each tensor that needs a gradient passed through the layer."""
    found: Arguments = map_leaves(lambda leaf: layer(leaf) if _tracks(leaf) else leaf, args)
    return found


def differentiate(
    forward: Callable[[], Any],
    args: Arguments,
    between: Between | None = None,
    *,
    with_output: bool,
) -> Answer:
    """The output, as it stood before the backward pass, and the gradients left on `args`."""
    result = forward()
    if any(is_wrapper(leaf) for _, leaf in leaves(result)):
        raise Unsupported("Only a result of plain tensors can be timed with its backward pass.")
    live = outputs_of(result, TORCH) if with_output else {}
    parts = copied(live)
    if between:
        between(live)
    outputs, upstream = _graph(result, args[-1])
    wanted = {f"{name}.grad": tensor for name, tensor in tracking(args)}
    keep_gradients(outputs, wanted.values())
    backward(outputs, upstream)
    found = gradients(args)
    for name, tensor in wanted.items():
        parts[name] = found[name] if name in found else torch.zeros_like(tensor)
    return Answer(parts, missing=frozenset(wanted.keys() - found.keys()))


def gradients(args: Arguments) -> dict[str, Tensor]:
    found = ((name, tensor.grad) for name, tensor in tracking(args))
    return {f"{name}.grad": TORCH.to_host(grad) for name, grad in found if grad is not None}


def tracking(args: Arguments) -> Iterator[tuple[str, Tensor]]:
    """The tensors that need a gradient, by name. Those of a module among the inputs count too."""
    for name, leaf in leaves(args, "input"):
        own = leaf.named_parameters(name) if isinstance(leaf, torch.nn.Module) else [(name, leaf)]
        yield from ((each, tensor) for each, tensor in own if _tracks(tensor))


def marked(values: Arguments, constants: Collection[int]) -> Arguments:
    """Unless `make_inputs` has said which tensors need a gradient, all floating-point ones do."""
    if any(_tracks(leaf) for _, leaf in leaves(values)):
        return values

    def mark(leaf: Any) -> Any:
        is_dense = isinstance(leaf, Tensor) and leaf.layout == torch.strided
        return leaf.detach().requires_grad_() if is_dense and is_rounded(leaf.dtype) else leaf

    return tuple(
        value if place in constants else map_leaves(mark, value)
        for place, value in enumerate(values)
    )


def _graph(result: Any, upstream: Upstream) -> tuple[list[Tensor], list[Tensor]]:
    """Outputs and their upstream gradients. One that cannot take its own is left to be refused."""
    # Walking a nest takes longer than a small kernel does.
    named = [("output", result)] if isinstance(result, Tensor) else leaves(result, "output")
    outputs, gradients = [], []
    for name, output in named:
        if name in upstream and _tracks(output) and output.shape == upstream[name].shape:
            outputs.append(output)
            gradients.append(upstream[name])
    return outputs, gradients


def _tracks(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and leaf.requires_grad
