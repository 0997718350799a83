"""One workload of an operation: its inputs, its baseline, and the warnings about it."""

import random
import sys

import torch

from ..errors import OperationFailed, describe
from ..frameworks import torch_flags
from ..frameworks.base import Arguments
from ..frameworks.pytorch import TORCH
from ..operation import Count, Kernel, PerWorkload, Workload, call_with_dtype_if_wanted
from ..request import Request, parse_dtype
from ..timing.contender import Contender, OwnFlags, Role
from ..warnings import BenchmarkWarning


class WorkloadCase:
    def __init__(self, request: Request, wl: Workload) -> None:
        self.request = request
        self.wl = wl
        self.device = request.device
        self.dtype = parse_dtype(wl["dtype"])
        self.warnings: list[BenchmarkWarning] = []
        self.baseline: Contender | None = None
        self.baseline_mutates = False
        self._draws = 0

    @property
    def must_restore_inputs(self) -> bool:
        return self.request.mutates_inputs or self.baseline_mutates

    def build(self, function: Kernel | PerWorkload, flags: OwnFlags) -> Kernel:
        if not isinstance(function, PerWorkload):
            return function
        with flags.active():
            _seed_generators(self.wl["seed"])
            return function.build(self.wl, self.dtype, self.device.torch_device)

    def build_baseline(self) -> None:
        flags = OwnFlags(TORCH, torch_flags.for_baseline(self.request.flags))
        try:
            kernel = self.build(self.request.operation.effective_baseline, flags)
            self.baseline = Contender(Role.BASELINE, kernel, flags)
        except Exception as error:  # noqa: BLE001 - the implementation is measured without it
            self.drop_baseline(describe(error))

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
