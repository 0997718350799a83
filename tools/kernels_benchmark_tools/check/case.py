"""One workload of an operation: its inputs, its baseline, and the warnings about it."""

import random
import sys

import torch

from ..errors import BaselineFailed, OperationFailed, describe
from ..frameworks import torch_flags
from ..frameworks.base import Arguments, Inputs
from ..frameworks.pytorch import TORCH
from ..frameworks.trees import leaves, structure_of
from ..operation import Count, Kernel, PerWorkload, Workload, call_with_dtype_if_wanted
from ..request import Request, parse_dtype
from ..timing.contender import Contender, OwnFlags, Role
from ..warnings import BenchmarkWarning
from .outputs import Outputs, input_tensors, outputs_of


class WorkloadCase:
    def __init__(self, request: Request, wl: Workload) -> None:
        self.request = request
        self.wl = wl
        self.device = request.device
        self.dtype = parse_dtype(wl["dtype"])
        self.warnings: list[BenchmarkWarning] = []
        self.baseline: Contender | None = None
        self.baseline_mutates = False
        self._leaves_gradients = False
        self._draws = 0

    @property
    def must_restore_inputs(self) -> bool:
        return self.request.mutates_inputs or self.baseline_mutates or self._leaves_gradients

    def build(self, function: Kernel | PerWorkload, flags: OwnFlags) -> Kernel:
        if not isinstance(function, PerWorkload):
            return function
        with flags.active():
            _seed_generators(self.wl["seed"])
            setting = (self.wl, self.dtype, self.device.torch_device)
            return self.request.operation._settle(function.build(*setting), *setting)

    def build_baseline(self) -> None:
        flags = OwnFlags(TORCH, torch_flags.for_baseline(self.request.flags))
        try:
            kernel = self.build(self.request.operation.effective_baseline, flags)
            self.baseline = Contender(Role.BASELINE, kernel, flags)
        except Exception as error:  # noqa: BLE001 - the implementation is measured without it
            self.drop_baseline(describe(error))

    def run_baseline(self, inputs: Inputs) -> tuple[object, Outputs | None]:
        """The structure of its result, and its answer; None if there is no baseline that runs.

        It works in the implementation's buffers, and its answer may lie in them.
        """
        if self.baseline is None:
            return None, None
        inputs.restore()
        try:
            with self.baseline.turn() as call:
                result = call(*inputs.args)
                self.device.synchronize()
                outputs = outputs_of(result, TORCH)
        except BaselineFailed as failure:
            self.drop_baseline(str(failure))
            inputs.restore()
            return None, None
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
        self.warn("baseline_failed", f"There is no speedup, because the baseline failed: {why}")

    def warn(self, code: str, message: str) -> None:
        warning = BenchmarkWarning(code, message)
        if warning not in self.warnings:
            self.warnings.append(warning)

    def draw(self) -> Arguments:
        """Inputs from a seed that this workload has not used."""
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

    def count(self, name: str, count: Count | None) -> float | None:
        """The operation's `flops` or `bytes` for this workload."""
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
