"""One workload of an operation: its inputs, its baseline, and the warnings about it."""

import random
import sys

import torch

from ..errors import BaselineFailed, OperationFailed, UsageError, describe
from ..frameworks import torch_flags
from ..frameworks.base import Arguments, Inputs
from ..frameworks.pytorch import TORCH
from ..frameworks.trees import leaves, structure_of
from ..operation import Count, Kernel, PerWorkload, Workload, call_with_dtype_if_wanted
from ..request import Request, parse_dtype
from ..timing.contender import Contender, OwnFlags, Role
from ..timing.preparation import Preparation
from ..warnings import BenchmarkWarning
from . import passes
from .memory import is_out_of_memory
from .outputs import Form, Outputs, input_tensors, outputs_of


class WorkloadCase:
    def __init__(self, request: Request, wl: Workload) -> None:
        self.request = request
        self.wl = wl
        self.device = request.device
        self.dtype = parse_dtype(wl["dtype"])
        self.warnings: list[BenchmarkWarning] = []
        self.baseline: Contender | None = None
        self.baseline_mutates = False
        self.baseline_out_of_memory = False
        self.has_gradients = request.pass_ != "forward"
        self._leaves_gradients = self.has_gradients
        self._draws = 0
        self._impl: Contender | None = None
        self._upstream: tuple[object, dict[str, Form]] = (None, {})
        """The inputs' shapes, and for those the forms of the upstream gradients."""

    @property
    def must_restore_inputs(self) -> bool:
        return self.request.mutates_inputs or self.baseline_mutates or self._leaves_gradients

    def build(self, function: Kernel | PerWorkload, flags: OwnFlags) -> Kernel:
        if isinstance(function, PerWorkload):
            with flags.active():
                _seed_generators(self.wl["seed"])
                setting = (self.wl, self.dtype, self.device.torch_device)
                function = self.request.operation._settle(function.build(*setting), *setting)
        if self.has_gradients and isinstance(function, torch.nn.Module):
            # Gradients that no check would see must not be timed.
            function.requires_grad_(False)
        return function

    def build_implementation(self, flags: OwnFlags) -> Contender:
        request = self.request
        impl = self._contender(Role.IMPLEMENTATION, self.build(request.impl, flags), flags)
        if request.prepare:
            impl.preparation = Preparation(
                request.prepare,
                request.operation.parameters,
                request.framework,
                self.device.synchronize,
            )
        self._impl = impl
        return impl

    def build_baseline(self) -> None:
        flags = OwnFlags(TORCH, torch_flags.for_baseline(self.request.flags))
        try:
            kernel = self.build(self.request.operation.effective_baseline, flags)
            self.baseline = self._contender(Role.BASELINE, kernel, flags)
        except Exception as error:  # noqa: BLE001 - the implementation is measured without it
            self.drop_baseline(describe(error))

    def _contender(self, role: Role, kernel: Kernel, flags: OwnFlags) -> Contender:
        if not self.has_gradients:
            return Contender(role, kernel, flags)
        return passes.TrainingContender(
            role,
            kernel,
            flags,
            pass_=self.request.pass_,
            in_place=self.request.mutates_inputs,
            checks_output=self.request.operation.check is None,
        )

    def run_baseline(self, inputs: Inputs) -> tuple[object, Outputs | None]:
        """The structure of its result, and its answer; None if there is no baseline that runs.

        It works in the implementation's buffers, and its answer may lie in them.
        """
        if self.baseline is None:
            return None, None
        inputs.restore()
        try:
            with self.baseline.turn():
                result = self.baseline.checked_call(inputs)()
                self.device.synchronize()
                outputs = outputs_of(result, TORCH)
        except BaselineFailed as failure:
            self.drop_baseline(str(failure))
            inputs.restore()
            return None, None
        self.request.framework.require_dtypes(outputs)
        self.baseline_mutates |= inputs.changed() is not None
        self.note_gradients(inputs)
        return structure_of(result), outputs | input_tensors(inputs.args)

    def note_gradients(self, inputs: Inputs) -> None:
        """Gradients that a call leaves on its inputs would add up over the next calls."""
        for _, leaf in leaves(inputs.args):
            tensors = leaf.parameters() if isinstance(leaf, torch.nn.Module) else [leaf]
            owners = (each for each in tensors if isinstance(each, torch.Tensor) and each.is_leaf)
            self._leaves_gradients |= any(each.grad is not None for each in owners)

    def drop_baseline(self, why: str) -> None:
        self.baseline = None
        self.baseline_out_of_memory = is_out_of_memory(why)
        self.warn("baseline_failed", f"There is no speedup, because the baseline failed: {why}")

    def warn(self, code: str, message: str) -> None:
        warning = BenchmarkWarning(code, message)
        if warning not in self.warnings:
            self.warnings.append(warning)

    def draw(self) -> Arguments:
        """Inputs from a seed that this workload has not used."""
        values = self._make_inputs()
        if self.has_gradients:
            values = passes.marked(values, self.request.operation.constants)
        self._require_usable_positions(values)
        self.request.framework.require_dtypes(values)
        if not self.has_gradients:
            return values
        return *values, passes.random_upstream(self._upstream_forms(values))

    def _make_inputs(self) -> Arguments:
        seed = self.wl["seed"] + self._draws
        self._draws += 1
        make_inputs = self.request.operation.make_inputs
        in_force = torch_flags.read()
        torch_flags.apply(self.request.flags)
        _seed_generators(seed)
        try:
            values = make_inputs({**self.wl, "seed": seed}, self.dtype, self.device.torch_device)
        except Exception as error:
            raise OperationFailed(f"make_inputs raised {describe(error)}") from error
        finally:
            torch_flags.apply(in_force)
        if isinstance(values, torch.Tensor):
            return (values,)
        if not isinstance(values, (tuple, list)):
            kind = type(values).__name__
            raise OperationFailed(f"make_inputs must return a tuple of arguments, not {kind}")
        return tuple(values)

    def _require_usable_positions(self, values: Arguments) -> None:
        operation = self.request.operation
        for field in ("parameters", "constants"):
            positions = list(getattr(operation, field))
            if max(positions, default=-1) >= len(values):
                raise UsageError(
                    f"{field}={positions} goes beyond the {len(values)} inputs that make_inputs "
                    "gives. Count them from 0."
                )
        if not self.request.prepare:
            return
        weights = tuple(values[place] for place in operation.parameters)
        if len(input_tensors(weights)) == len(input_tensors(values)):
            raise UsageError(
                f"parameters={list(operation.parameters)} has every tensor among the inputs, so "
                "prepare= could compute the answer. List only the weights."
            )
        if self.has_gradients and any(passes.tracking(weights)):
            raise UsageError(
                f"prepare= replaces a weight that needs a gradient in the {self.request.pass_} "
                "pass. A weight that is trained changes with every step, so pack it in impl_func. "
                "If it is frozen, list it in the operation's constants=."
            )

    def _upstream_forms(self, values: Arguments) -> dict[str, Form]:
        shapes = [each.shape for each in input_tensors(values).values()]
        if shapes != self._upstream[0]:
            with torch.enable_grad():
                self._upstream = shapes, self._find_tracking_forms(values)
        return self._upstream[1]

    def _find_tracking_forms(self, values: Arguments) -> dict[str, Form]:
        """From a forward pass of the baseline, or without one of the implementation."""
        contender = self.baseline or self._impl
        assert isinstance(contender, passes.TrainingContender)
        try:
            with contender.turn():
                forms = contender.tracking_forms(TORCH.copy((*values, {})))
        except BaselineFailed as failure:
            self.drop_baseline(str(failure))
            return self._find_tracking_forms(values)
        if not forms:
            raise UsageError(
                f"passes= has {self.request.pass_!r}, but no output of "
                f"{self.request.operation.name} has a gradient for any input. Leave that pass "
                "out, or set requires_grad on an input in make_inputs."
            )
        return forms

    def count(self, name: str) -> float | None:
        """The operation's `flops` or `bytes`, for this workload and pass."""
        operation = self.request.operation
        fields = {"forward": [name], "backward": [f"backward_{name}"]}
        wanted = fields.get(self.request.pass_, [name, f"backward_{name}"])
        counts = [self._count(field, getattr(operation, field)) for field in wanted]
        return None if None in counts else sum(filter(None, counts))

    def _count(self, name: str, count: Count | None) -> float | None:
        try:
            if callable(count):
                count = call_with_dtype_if_wanted(count, self.wl, self.dtype)
            if count is None or isinstance(count, int):
                return count
            return float(count)
        except Exception as error:
            raise OperationFailed(f"{name} raised {describe(error)}") from error


def _seed_generators(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)
