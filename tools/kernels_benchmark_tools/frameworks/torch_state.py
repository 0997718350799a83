"""Giving a caller's process back as it was."""

import random
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch

from . import torch_flags

_gradients: list[dict[torch.Tensor, torch.Tensor | None]] = []
"""Within `untouched`: what the caller's own weights had in `.grad`."""


@contextmanager
def untouched(functions: Iterable[object]) -> Iterator[None]:
    """Keeps the random state, torch's flags, and the state of the modules among the functions."""
    with ExitStack() as stack:
        stack.callback(torch_flags.apply, torch_flags.read())
        _keep_generators(stack)
        _gradients.append({})
        stack.callback(_put_back_gradients)
        # The check needs to know when a tensor is written to, which inference tensors do not say.
        stack.enter_context(torch.inference_mode(False))
        for function in functions:
            module = getattr(function, "__self__", function)
            if isinstance(module, torch.nn.Module):
                _keep_module(stack, module)
        yield


def keep_gradients(outputs: Iterable[torch.Tensor], inputs: Collection[torch.Tensor]) -> None:
    """Before a backward pass, which would add to the `.grad` of weights that a closure holds."""
    nodes = [each.grad_fn for each in outputs] if _gradients else []
    seen, own = set(), set(inputs)
    while nodes:
        if (node := nodes.pop()) is None or node in seen:
            continue
        seen.add(node)
        nodes += [earlier for earlier, _ in node.next_functions]
        leaf = getattr(node, "variable", None)
        if isinstance(leaf, torch.Tensor) and leaf not in own and leaf not in _gradients[-1]:
            _gradients[-1][leaf], leaf.grad = leaf.grad, None


def _put_back_gradients() -> None:
    for leaf, gradient in _gradients.pop().items():
        leaf.grad = gradient


def seed_generators(seed: int, device: torch.device) -> None:
    # Seeding a back end that has not started takes milliseconds, for the traceback that it keeps.
    is_on_host = device.type == "cpu"
    (torch.default_generator.manual_seed if is_on_host else torch.manual_seed)(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


def _keep_generators(stack: ExitStack) -> None:
    stack.callback(random.setstate, random.getstate())
    if numpy := sys.modules.get("numpy"):
        stack.callback(numpy.random.set_state, numpy.random.get_state())
    stack.callback(torch.set_rng_state, torch.get_rng_state())
    for api in (torch.cuda, torch.xpu):
        if api.is_initialized():
            stack.callback(api.set_rng_state_all, api.get_rng_state_all())
        elif api._is_compiled():
            # It takes the latest seed when it starts.
            stack.callback(api.manual_seed_all, torch.initial_seed())
    if torch.backends.mps.is_available():
        stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())


def _keep_module(stack: ExitStack, module: torch.nn.Module) -> None:
    """A backward pass freezes its parameters, and each call moves a batch norm's statistics."""
    for parameter in module.parameters():
        stack.callback(parameter.requires_grad_, parameter.requires_grad)
    for buffer in module.buffers():
        if not buffer.is_inference():
            stack.callback(_put_back, buffer, buffer.clone())


def _put_back(buffer: torch.Tensor, before: torch.Tensor) -> None:
    if buffer.shape == before.shape and not torch.equal(buffer, before):
        buffer.data.copy_(before)
