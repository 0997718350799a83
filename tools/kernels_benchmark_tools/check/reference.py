"""Runs the operation's definition, in a higher precision."""

import copy
from functools import partial
from typing import Any

import torch

from ..errors import OperationFailed, describe
from ..frameworks import torch_flags
from ..frameworks.base import Arguments
from ..frameworks.pytorch import TORCH
from ..frameworks.torch_compile import eagerly
from ..frameworks.torch_modules import move_plain_tensors, plain_tensors
from ..frameworks.trees import map_leaves
from ..operation import Kernel
from ..timing.contender import OwnFlags
from . import passes
from .captured import RaisingCaptured
from .case import WorkloadCase
from .memory import is_out_of_memory
from .nudges import Nudge
from .outputs import Form, Outputs, copied, input_tensors, outputs_of, same_bits, tensors_of
from .precision import Precision


class Reference:
    def __init__(self, case: WorkloadCase) -> None:
        self._case = case
        self._kernel: Kernel | None = None
        narrow = case.dtype.is_floating_point and case.dtype.itemsize < 4
        # None once the reference has failed in the higher precision.
        self._precision: torch.dtype | None = torch.float32 if narrow else torch.float64
        self._raises_captured = True
        """Until a run shows that it holds no tensors of its own, or fails for it."""
        self._changed_inputs: list[str] | None = None
        self.on_host = case.device.backend == "cpu"

    @property
    def itemsize(self) -> int:
        return (self._precision or self._case.dtype).itemsize

    def move_to_host(self) -> None:
        self.on_host, self._kernel = True, None

    def answer(self, values: Arguments, *, afresh: bool = False) -> Outputs:
        """What it returns, and what it leaves in the inputs that it changes."""
        try:
            outputs = self._run(values) if afresh else self._recall_or_run(values)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            if self._raises_captured and self._precision:
                self._raises_captured = False
                return self.answer(values)
            if self._precision is None:
                raise OperationFailed(f"the reference raised {describe(error)}") from error
            message = f"In {self._precision}: {describe(error)}"
        else:
            if not tensors_of(outputs):
                raise OperationFailed("the reference must return a tensor, or several")
            return outputs
        self._precision = self._kernel = None
        outputs = self.answer(values)
        warning = f"The reference ran at the workload's own precision. {message}"
        self._case.warn("reference_precision", warning)
        return outputs

    def attempt(
        self, values: Arguments, nudged: tuple[Nudge, Precision] | None = None
    ) -> Outputs | None:
        """For inputs that the author never meant it to get: None if it refuses them."""
        try:
            return self._recall_or_run(values, nudged)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return None

    def own_gradients(self, values: Arguments) -> Outputs:
        """The definition's, in the workload's own precision.

        Autograd through a formula rounds where no fused baseline does, as in a maximum's gradient.
        """
        if not self._case.has_gradients or self._precision is None:
            return {}
        rounded = Reference(self._case)
        rounded._precision = None
        outputs = rounded.attempt(values) or {}
        return {name: value for name, value in outputs.items() if name.endswith(".grad")}

    def form_of(self, name: str, exact: Outputs) -> Form:
        """For an output whose form no baseline has shown."""
        value, case = exact[name], self._case
        dtypes: tuple[torch.dtype, ...] = (value.dtype,)
        if value.dtype == self._precision:
            # Only the baseline could have said which of several outputs stay in float32.
            dtypes = (case.dtype, torch.float32) if len(exact) > 1 else (case.dtype,)
        return Form(value.shape, dtypes, case.device.torch_device)

    def _recall_or_run(
        self, values: Arguments, nudged: tuple[Nudge, Precision] | None = None
    ) -> Outputs:
        answers, inputs = self._case.request.answers, self._case.answer_key(values)
        if not (answers and inputs):
            return self._run(values, nudged)
        key = inputs, nudged, self._precision, self.on_host
        outputs: Outputs
        if kept := answers.get(key):
            outputs, self._changed_inputs, self._raises_captured = kept
        else:
            outputs = self._run(values, nudged)
            answers.keep(key, (outputs, self._changed_inputs, self._raises_captured))
        return outputs

    def _run(self, values: Arguments, nudged: tuple[Nudge, Precision] | None = None) -> Outputs:
        request = self._case.request
        flags = OwnFlags(TORCH, torch_flags.for_reference(request.flags))
        if self._kernel is None:
            self._kernel = self._promoted(self._case.build(request.operation.reference, flags))
        if self._precision is None:
            args = TORCH.copy(values).args
        else:
            args = map_leaves(self._promoted, values)
        if nudged:
            nudged[0].apply(args, values, nudged[1])
        with flags.active():
            outputs = outputs_of(self._call(partial(self._raised, self._kernel), args), TORCH)
        left = input_tensors(args)
        if self._changed_inputs is None or (self._case.must_restore_inputs and not nudged):
            self._changed_inputs = self._find_changed(values, left, outputs)
        return copied(outputs) | {name: left[name] for name in self._changed_inputs}

    def _raised(self, kernel: Kernel, *args: Any) -> Any:
        """With the tensors that it holds, such as a model's weights, in its precision too."""
        if not (self._raises_captured and self._precision):
            return kernel(*args)
        with eagerly(), RaisingCaptured(self._precision, self._promoted) as mode:
            result = kernel(*args)
        self._raises_captured = bool(mode.raised)
        return mode.with_stand_ins(result)

    def _call(self, kernel: Kernel, args: Arguments) -> Any:
        if not self._case.has_gradients:
            return kernel(*args)
        # The definition may work in place, which autograd refuses on a leaf.
        forward = partial(kernel, *passes.through(torch.clone, args[:-1]))
        with_output = self._case.request.operation.check is None
        return passes.differentiate(forward, args, with_output=with_output)

    def _find_changed(
        self, values: Arguments, left: dict[str, torch.Tensor], outputs: Outputs
    ) -> list[str]:
        """Where it computes its whole result in place, a kernel need not, unless it says so."""
        results = {_address(each) for each in tensors_of(outputs).values()}
        is_in_place = results <= {_address(each) for each in left.values()}
        if self._case.request.mutates_inputs or not is_in_place:
            results.clear()
        return [
            name
            for name, before in input_tensors(values).items()
            if _address(left[name]) not in results
            and not same_bits(left[name], before.to(left[name].device).to(left[name].dtype))
        ]

    def _promoted(self, value: Any) -> Any:
        """A copy of a tensor or module with at least the reference's precision."""
        dtype = self._precision
        if dtype is None:
            return value
        lacks_dtype = dtype == torch.float64 and not self._case.device.has_float64()
        device = torch.device("cpu") if self.on_host or lacks_dtype else None
        if isinstance(value, torch.nn.Module):
            module = copy.deepcopy(value).to(device=device).to(dtype)
            move_plain_tensors(module, plain_tensors(module), device, dtype)
            return module
        if not isinstance(value, torch.Tensor):
            return value
        tensor = value.detach().to(device=device)
        if tensor.is_complex():
            dtype = torch.promote_types(dtype, tensor.dtype)
        elif not tensor.is_floating_point() or tensor.dtype == torch.float64:
            dtype = tensor.dtype
        return tensor.to(dtype, copy=True).requires_grad_(value.requires_grad)


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
