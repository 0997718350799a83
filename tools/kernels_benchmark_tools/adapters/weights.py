"""Builds a model with the weights of another."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.nn import Module
from torch.overrides import TorchFunctionMode


class _Draws(TorchFunctionMode):
    """Notes the state of torch's generator after each call that used it."""

    def __init__(self) -> None:
        super().__init__()
        self.states = [self._state()]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if (state := self._state()) != self.states[-1]:
            self.states.append(state)
        return result

    @staticmethod
    def _state() -> int:
        return hash(bytes(torch.get_rng_state().tolist()))


def with_same_weights(original: Callable[[], Module], other: Callable[[], Module]) -> Module:
    """Builds `other` from the same random state as `original`, which is KernelBench's own rule.

    That leaves a model free to rename, transpose or fold its weights, provided that it draws them
    in the same order. One that draws otherwise has them copied in, by name and shape.
    """
    start = torch.get_rng_state()
    with _Draws() as theirs:
        source = original().state_dict()
    torch.set_rng_state(start)
    with _Draws() as ours:
        model = other()
    target = model.state_dict()
    shared = [
        name for name in target if name in source and target[name].shape == source[name].shape
    ]
    same_order = ours.states[: len(theirs.states)] == theirs.states
    if not same_order or any(_holds_another(name, target[name], source) for name in shared):
        model.load_state_dict({name: source[name] for name in shared}, strict=False)
    return model


def _holds_another(name: str, tensor: torch.Tensor, source: Mapping[str, torch.Tensor]) -> bool:
    """Layers of one size can change places without changing what is drawn."""
    alike = {key for key, value in source.items() if torch.equal(value.cpu(), tensor.cpu())}
    return bool(alike) and name not in alike
