"""One step of a user's model, run so that each time is like the last and leaves no mark."""

import copy
import gc
import math
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode

from ..clock import perf_counter
from ..devices import Device
from ..devices.contention import Contention
from ..errors import UsageError, describe
from ..frameworks.torch_state import seed_generators, untouched
from ..frameworks.trees import leaves
from ..sampler import REFEREE_VARIABLE, Turn

Output = dict[str, Tensor]
"""A sample of each tensor that a step returns, and one of all its gradients."""

_BACKWARD = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_KEPT_OF_A_RESULT, _KEPT_OF_A_GRADIENT = 2**20, 2**12
_REPEAT = (
    "Have it start from the same state each time. Give it one fixed batch, and if it has a KV "
    "cache, end it by cutting the cache back, as with cache.crop(-1)."
)


class _Watch(TorchFunctionMode):
    """Notes the shape of everything that is computed, and tells of a backward pass."""

    def __init__(self, on_backward: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self.shapes: list[torch.Size] = []
        self._on_backward = on_backward

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _BACKWARD:
            self._on_backward()
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and not result.is_nested:
            self.shapes.append(result.shape)
        return result


class Scenario:
    def __init__(
        self, name: str, step: Callable[[], object], model: torch.nn.Module, device: Device
    ) -> None:
        self.name, self.model, self.device, self._step = name, model, device, step
        self.trains = False
        self._has_gradients = torch.is_grad_enabled()
        self._is_inference = torch.is_inference_mode_enabled()
        self._updated: list[Tensor] = []
        self._optimizers: list[Optimizer] = []
        try:
            self._learn()
            # A match plays only cells whose own run has shown this.
            if not os.environ.get(REFEREE_VARIABLE):
                self._require_repeatable()
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(
                f"The scenario {name!r} raised {describe(error)}. It must be a function without "
                "arguments that runs one step, and that can be called again and again."
            ) from error

    def turn(self, within: AbstractContextManager[object] | None = None) -> Turn:
        """What a caller waits for one step."""
        with self._as_found(), within or nullcontext(), ExitStack() as stack:
            if gc.isenabled():
                gc.collect(0)
                gc.disable()
                stack.callback(gc.enable)
            self.device.synchronize()
            before, start = Contention.now(), perf_counter()
            self._step()
            self.device.synchronize()
            ms = (perf_counter() - start) * 1e3
            return Turn(ms, Contention.now().share_lost_since(before))

    def output(self, within: AbstractContextManager[object] | None = None) -> Output:
        gradients: dict[int, Tensor] = {}

        def note(number: int, gradient: Tensor) -> None:
            gradients[number] = _sample(gradient.to_dense(), _KEPT_OF_A_GRADIENT)

        with self._as_found(), ExitStack() as stack:
            # The step may clear its gradients before it returns.
            for number, weight in enumerate(self._trained()):
                hook = weight.register_hook(partial(note, number))  # type: ignore[no-untyped-call]
                stack.callback(hook.remove)
            with within or nullcontext():
                result = self._step()
            found = {
                path: _sample(leaf, _KEPT_OF_A_RESULT)
                for path, leaf in leaves(result)
                if isinstance(leaf, Tensor) and leaf.is_floating_point() and not leaf.is_nested
            }
        if gradients:
            found["gradients"] = torch.cat([gradients[number] for number in sorted(gradients)])
        return found

    def _trained(self) -> list[torch.nn.Parameter]:
        return [each for each in self.model.parameters() if each.requires_grad and self.trains]

    @contextmanager
    def _as_found(self) -> Iterator[None]:
        """Every step draws the same random numbers, so that dropout repeats too."""
        with untouched([self.model]), ExitStack() as stack:
            seed_generators(0, self.device.torch_device)
            for each in self.model.parameters():
                stack.callback(setattr, each, "grad", each.grad)
                each.grad = None
            for weight in self._updated:
                stack.callback(weight.data.copy_, weight.detach().clone())
            for optimizer in self._optimizers:
                _keep_optimizer(stack, optimizer)
            inference = torch.inference_mode(self._is_inference)
            with inference, torch.set_grad_enabled(self._has_gradients):
                yield

    def _learn(self) -> None:
        """The first step shows whether it trains, and what must then be put back."""
        weights: list[tuple[Tensor, Tensor]] = []

        def on_backward() -> None:
            if not self.trains:
                self.trains = True
                weights.extend((each, each.detach().clone()) for each in self._trained())

        def on_update(optimizer: Optimizer, *_: object) -> None:
            if optimizer not in self._optimizers:
                self._optimizers.append(optimizer)
                _keep_optimizer(stack, optimizer)

        with self._as_found(), ExitStack() as stack:
            stack.callback(register_optimizer_step_pre_hook(on_update).remove)
            try:
                with _Watch(on_backward):
                    self._step()
            finally:
                for weight, before in weights:
                    if self._optimizers or not torch.equal(weight, before):
                        self._updated.append(weight)
                        weight.data.copy_(before)
        self._has_gradients &= self.trains

    def _require_repeatable(self) -> None:
        watches = _Watch(), _Watch()
        first, second = map(self.output, watches)
        if watches[0].shapes != watches[1].shapes:
            fault = "works on other shapes"
        elif (error_of(second, first) or 0) > rounding_of(self.model):
            fault = "gives another output"
        else:
            return
        raise UsageError(f"The scenario {self.name!r} {fault} each time that it runs. {_REPEAT}")


def _keep_optimizer(stack: ExitStack, optimizer: Optimizer) -> None:
    state = {weight: copy.deepcopy(own) for weight, own in optimizer.state.items()}
    stack.callback(optimizer.state.update, state)
    stack.callback(optimizer.state.clear)
    for group in optimizer.param_groups:
        stack.callback(group.update, dict(group))


def _sample(tensor: Tensor, most: int) -> Tensor:
    flat = tensor.detach().flatten()
    return flat[:: len(flat) // most + 1].to("cpu", copy=True).double()


def error_of(output: Output, exact: Output) -> float | None:
    """The largest of its tensors', relative to their norm. None if there is nothing to compare."""
    errors = []
    for name, wanted in exact.items():
        if name not in output or output[name].shape != wanted.shape:
            return math.inf
        known = wanted.isfinite()
        difference = float((output[name] - wanted)[known].norm())
        error = difference and difference / (float(wanted[known].norm()) or difference)
        errors.append(math.inf if math.isnan(error) else error)
    return max(errors, default=None)


def rounding_of(model: torch.nn.Module) -> float:
    """An error that has left half of the digits of the model's coarsest weights."""
    dtypes = {each.dtype for each in model.parameters() if each.is_floating_point()}
    return math.sqrt(max(torch.finfo(each).eps for each in (*dtypes, torch.float32)))
