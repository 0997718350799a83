"""The right answer: the reference's outputs, with limits that the baseline's error sets."""

import copy
from dataclasses import replace
from typing import Any

import torch

from ..errors import BaselineFailed, OperationFailed, describe
from ..frameworks import torch_flags
from ..frameworks.base import Arguments
from ..frameworks.pytorch import TORCH
from ..frameworks.trees import map_leaves
from ..operation import Kernel
from ..timing.contender import Contender, OwnFlags
from .case import WorkloadCase
from .expected import Expected
from .outputs import Outputs, outputs_of, structure_mismatch


class Reference:
    def __init__(self, case: WorkloadCase) -> None:
        self._case = case
        self._kernel: Kernel | None = None
        narrow = case.dtype.is_floating_point and case.dtype.itemsize < 4
        # None once the reference has failed in the higher precision.
        self._precision: torch.dtype | None = torch.float32 if narrow else torch.float64

    def expect(self, values: Arguments) -> dict[str, Any]:
        """The reference's outputs by name, each tensor as an `Expected`."""
        exact = self._run(values)
        if not any(isinstance(value, torch.Tensor) for value in exact.values()):
            raise OperationFailed("the reference must return a tensor, or several")
        if self._case.baseline is not None:
            try:
                usual = self._run_baseline(self._case.baseline, values)
                return self._limits_from_baseline(exact, usual)
            except BaselineFailed as failure:
                self._case.drop_baseline(str(failure))
        return self._limits_without_baseline(exact)

    def _run(self, values: Arguments) -> Outputs:
        try:
            return self._run_once(values)
        except Exception as error:
            if self._precision is None or isinstance(error, torch.OutOfMemoryError):
                raise OperationFailed(f"the reference raised {describe(error)}") from error
            failure = f"In {self._precision}: {describe(error)}"
        self._precision = None
        self._kernel = None
        outputs = self._run(values)
        message = f"The reference ran at the workload's own precision. {failure}"
        self._case.warn("reference_precision", message)
        return outputs

    def _run_once(self, values: Arguments) -> Outputs:
        request = self._case.request
        flags = OwnFlags(TORCH, torch_flags.for_reference(request.flags))
        if self._kernel is None:
            self._kernel = self._promoted(self._case.build(request.operation.reference, flags))
        if self._precision is None:
            args = TORCH.copy(values).args
        else:
            args = map_leaves(self._promoted, values)
        with flags.active():
            return outputs_of(self._kernel(*args), TORCH)

    def _promoted(self, value: Any) -> Any:
        """A copy of a tensor or module with at least the reference's precision."""
        dtype = self._precision
        if dtype is None:
            return value
        needs_cpu = dtype == torch.float64 and not self._case.device.has_float64()
        device = torch.device("cpu") if needs_cpu else None
        if isinstance(value, torch.nn.Module):
            return copy.deepcopy(value).to(device=device).to(dtype)
        if not isinstance(value, torch.Tensor):
            return value
        tensor = value.detach().to(device=device)
        if tensor.is_complex():
            dtype = torch.promote_types(dtype, tensor.dtype)
        elif not tensor.is_floating_point() or tensor.dtype == torch.float64:
            dtype = tensor.dtype
        return tensor.to(dtype, copy=True).requires_grad_(value.requires_grad)

    def _run_baseline(self, baseline: Contender, values: Arguments) -> Outputs:
        inputs = TORCH.copy(values)
        with baseline.turn() as call:
            outputs = outputs_of(call(*inputs.args), TORCH)
            self._case.device.synchronize()
        if inputs.changed():
            self._case.baseline_mutates = True
        return outputs

    def _limits_from_baseline(self, exact: Outputs, usual: Outputs) -> dict[str, Any]:
        request = self._case.request
        if mismatch := structure_mismatch(usual, exact):
            raise BaselineFailed(mismatch)
        limits = dict(exact)
        for name, theirs in usual.items():
            if not isinstance(theirs, torch.Tensor):
                continue
            expected = Expected(name, exact[name], (theirs.dtype,), theirs.device)
            if mismatch := expected.form_mismatch(theirs):
                raise BaselineFailed(mismatch)
            error = expected.error_of(theirs)
            expected = expected.with_limits(error, self._case.dtype, request.tolerance)
            if request.operation.baseline is None:
                # The definition itself is never wrong, even where rounding swamps its result.
                expected = expected.admitting(error)
            if mismatch := expected.value_mismatch(theirs, error):
                raise BaselineFailed(mismatch)
            limits[name] = expected
        return limits

    def _limits_without_baseline(self, exact: Outputs) -> dict[str, Any]:
        case = self._case
        limits = dict(exact)
        for name, value in exact.items():
            if not isinstance(value, torch.Tensor):
                continue
            expected = Expected(name, value, (value.dtype,), case.device.torch_device)
            if value.dtype == self._precision:
                # Only the baseline could have said which of several outputs stay in float32.
                dtypes = (case.dtype, torch.float32) if len(exact) > 1 else (case.dtype,)
                expected = replace(expected, dtypes=dtypes)
            limits[name] = expected.with_limits(None, case.dtype, case.request.tolerance)
        return limits
