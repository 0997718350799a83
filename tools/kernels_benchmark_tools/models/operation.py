"""A layer or function of a captured model, as an operation whose workloads are its real calls."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..check.derived import Derived
from ..errors import UsageError
from ..frameworks.base import Arguments
from ..frameworks.trees import leaves
from ..operation import Kernel, Operation, Pass, PerWorkload, Workload, require_callable
from ..request import parse_dtype
from .calls import RealCall, calls_of, copies_of
from .scenario import Scenario
from .targets import Target

_REAL_CALLS = 3
"""Of each workload, so many are checked: the first, the last, and one between."""


class Recording:
    """It holds the values of one workload at a time, and runs the scenario again for another."""

    def __init__(self, scenarios: Mapping[str, Scenario], target: Target) -> None:
        self.scenarios, self.target = scenarios, target
        self.calls: dict[str, RealCall] = {}
        """By workload."""
        self.order: dict[str, list[str]] = {}
        """The workload of each call, for each scenario that makes any."""
        for name, scenario in scenarios.items():
            if calls := calls_of(scenario, target):
                self.order[name] = self._name(name, calls)
        self._held: tuple[str, list[Derived]] = ("", [])

    def _name(self, scenario: str, calls: Sequence[RealCall]) -> list[str]:
        names: dict[str, str] = {}
        firsts = {repr(call.axes): call for call in reversed(calls)}.values()
        for call in calls:
            if repr(call.axes) not in names:
                places = {each.place for each in firsts if each.shape == call.shape}
                place = call.place if len(places) > 1 else ""
                stem = "_".join(filter(None, (scenario, call.shape, place)))
                numbered = (f"{stem}_{n}" if n > 1 else stem for n in itertools.count(1))
                name = next(each for each in numbered if each not in self.calls)
                names[repr(call.axes)], self.calls[name] = name, call
        return [names[repr(call.axes)] for call in calls]

    def call_of(self, wl: Workload) -> RealCall:
        if wl["name"] not in self.calls:
            raise UsageError(
                f"The model makes no call {wl['name']!r}. For other shapes, capture a scenario "
                f"that has them. Its calls are {', '.join(self.calls)}."
            )
        return self.calls[wl["name"]]

    def count(self, wl: Workload) -> int:
        return sum(order.count(wl["name"]) for order in self.order.values())

    def draw(self, wl: Workload, dtype: torch.dtype, device: torch.device) -> Arguments:
        """The first seeds give real calls. Later ones derive fresh values from those."""
        if self._held[0] != wl["name"]:
            self._held = "", []
            self._held = wl["name"], self._real(wl)
        real, seed = self._held[1], int(wl["seed"])
        return real[seed % len(real)].draw(seed if seed >= len(real) else 0)

    def _real(self, wl: Workload) -> list[Derived]:
        call = self.call_of(wl)
        scenario = next(name for name, order in self.order.items() if wl["name"] in order)
        numbers = [n for n, each in enumerate(self.order[scenario]) if each == wl["name"]]
        last = len(numbers) - 1
        wanted = {numbers[last * n // (_REAL_CALLS - 1)] for n in range(_REAL_CALLS)}
        copies = copies_of(self.scenarios[scenario], self.target, wanted)
        for _, leaf in leaves(copies) if call.mutates else ():
            # Autograd refuses a write to such a tensor. The backward pass marks them again.
            if isinstance(leaf, Tensor):
                leaf.requires_grad_(False)
        answer = self.build(self.target.function, wl)
        return [Derived(values, answer, ()) for values in copies]

    def build(self, kernel: Kernel, wl: Workload, *_: object) -> Kernel:
        call = self.call_of(wl)
        cast = torch.autocast(wl["device"], call.autocast)(kernel) if call.autocast else kernel
        return _as_called(cast, call)

    def build_reference(self, function: Kernel, wl: Workload, *_: object) -> Kernel:
        call = self.call_of(wl)
        return _as_called(precise(function, call.dtype), call)


def _as_called(kernel: Kernel, call: RealCall) -> Kernel:
    """An operation passes everything by position, and the model does not."""
    if not (keywords := call.keywords):
        return kernel

    def with_keywords(*values: Any, **config: Any) -> Any:
        given = dict(zip(keywords, values[-len(keywords) :], strict=True))
        return kernel(*values[: -len(keywords)], **given, **config)

    return with_keywords


class _InFloat64(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.float:
            func = Tensor.double
        # A view under another dtype is of the bits.
        wide = torch.float32 if func is Tensor.view else torch.float64
        args = [wide if each is torch.float32 else each for each in args]
        kwargs = {k: wide if v is torch.float32 else v for k, v in (kwargs or {}).items()}
        return func(*args, **kwargs)


def precise(function: Kernel, dtype: torch.dtype) -> Kernel:
    """A cast to float32 is meant to raise half precision, and must not lower float64 again."""

    def call(*args: Any, **kwargs: Any) -> Any:
        dtypes = {leaf.dtype for _, leaf in leaves((args, kwargs)) if isinstance(leaf, Tensor)}
        if dtype == torch.float64 or torch.float64 not in dtypes or torch.float32 in dtypes:
            return function(*args, **kwargs)
        with _InFloat64():
            return function(*args, **kwargs)

    return call


@dataclass(frozen=True)
class Replacement(PerWorkload):
    kernel: Kernel


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class CapturedOperation(Operation):
    model: str
    recording: Recording
    profile_of: Callable[[str], dict[str, Any]]
    """Where a scenario's time goes, for a record."""

    _is_private: ClassVar[bool] = True

    def __repr__(self) -> str:
        counts = Counter(name for order in self.recording.order.values() for name in order)
        lines = (
            f"  {name} × {counts[name]}: "
            + "; ".join(f"{axis} {value}" for axis, value in call.axes.items())
            for name, call in self.recording.calls.items()
        )
        return "\n".join([self.name, *lines])

    @property
    def _baseline_is_definition(self) -> bool:
        return True

    def _adopt(self, impl_func: Any) -> Any:
        require_callable("impl_func", impl_func)
        return Replacement(partial(self.recording.build, impl_func), impl_func)

    def _how_it_calls(self, wl: Workload) -> str:
        call, first = self.recording.call_of(wl), ["layer"] * bool(self.recording.target.layers)
        given = ", ".join([*first, *call.positional, *(f"{each}=..." for each in call.keywords)])
        order = "the layer first, then " * bool(first)
        return f"The kernel is called with ({given}): {order}the model's arguments and keywords."

    def _has_pass(self, wl: Workload, pass_: Pass) -> bool:
        return pass_ == "forward" or self.recording.call_of(wl).has_gradients

    def _with_defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        calls = self.recording.calls.values()
        device = next(iter(self.recording.scenarios.values())).device.torch_device
        trains = any(call.has_gradients for call in calls)
        passes = options.get("passes")
        dtype = options.get("dtype") and parse_dtype(options["dtype"])
        is_elsewhere = str(options.get("device") or device) not in (str(device), device.type)
        if is_elsewhere or (dtype and {dtype} != {call.dtype for call in calls}):
            raise UsageError(
                f"{self.name} has the dtype and device of its model. Leave dtype= and device= "
                "out, and move the model with .to() before it is captured."
            )
        if options.get("framework", "torch") != "torch":
            raise UsageError(
                "A kernel in a model takes and gives torch's tensors. Leave framework= out, and "
                "convert in impl_func, as the model would have to."
            )
        if options.get("prepare"):
            raise UsageError(
                "A model would not call prepare=. Leave it out, and have the kernel pack the "
                "weights on its first call and keep them in an attribute of the layer."
            )
        if not trains and passes and any(each in passes for each in ("backward", "full")):
            raise UsageError(
                f"No scenario takes a gradient through {self.name}. Leave passes= out, or capture "
                "one that calls backward()."
            )
        return options | {
            "device": str(device),
            "mutates_inputs": options.get("mutates_inputs") or any(c.mutates for c in calls),
            "passes": ("forward", "backward") if trains and passes is None else passes,
        }


def captured_operation(
    model: str, recording: Recording, profile_of: Callable[[str], dict[str, Any]]
) -> CapturedOperation:
    target = recording.target
    if not recording.calls:
        remedy = (
            "Capture a scenario that uses it. A fused or compiled parent may do its work instead."
            if target.layers
            else "If it is held in a table, a closure or a default argument, choose its layer."
        )
        scenarios = " or ".join(map(repr, recording.scenarios))
        raise UsageError(f"{target.name} is never called in {scenarios}. {remedy}")
    return CapturedOperation(
        name=f"{model}.{re.sub(r'[^0-9A-Za-z_]', '', target.name)}",
        workloads=[
            {"name": name, "dtype": str(call.dtype).removeprefix("torch."), **call.axes}
            for name, call in recording.calls.items()
        ],
        make_inputs=recording.draw,
        reference=PerWorkload(partial(recording.build_reference, target.function)),
        baseline=PerWorkload(partial(recording.build, target.function)),
        calls=recording.count,
        model=model,
        recording=recording,
        profile_of=profile_of,
    )
