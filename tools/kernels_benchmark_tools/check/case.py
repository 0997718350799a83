"""One workload of an operation: its inputs, its contenders, and what has been learnt about them."""

import copy
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager

import torch

from ..answers import fingerprint
from ..errors import (
    BaselineFailed,
    OperationFailed,
    Unsupported,
    UsageError,
    describe,
    says_out_of_memory,
)
from ..frameworks import torch_flags
from ..frameworks.base import TORCH, Arguments, Inputs
from ..frameworks.torch_state import seed_generators
from ..frameworks.trees import leaves, structure_of
from ..operation import Harden, Kernel, PerWorkload, Workload
from ..request import Request, parse_dtype
from ..timing.contender import Contender, OwnFlags, Role
from ..timing.preparation import Preparation
from ..warnings import BenchmarkWarning
from . import passes
from .answer import Answer, Form, forms_of, input_tensors, outputs_of
from .failure import is_out_of_memory
from .weights import Edit, edit_weights, weights_of

_UPSTREAM_SALT = 0x5EED5A17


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
        self._edit: Edit | None = None
        self._undo = ExitStack()
        self._first_answer: bytes | None = None
        """The fingerprint of the baseline's."""
        self._hashed: tuple[Arguments | None, bytes | None] = (None, None)
        """The latest values and their fingerprint, which each nudge of them needs again."""
        self._built: list[Kernel] = []
        """The implementation and the baseline, before anything wraps them."""
        self._upstream: tuple[object, dict[str, Form]] = (None, {})
        """The inputs' shapes, and for those the forms of the upstream gradients."""

    @property
    def must_restore_inputs(self) -> bool:
        is_consumed = bool(self._impl and self._impl.framework.consumes_inputs)
        is_changed = self.request.mutates_inputs or self.baseline_mutates
        return is_changed or is_consumed or self._leaves_gradients

    def weights(self) -> dict[str, torch.Tensor]:
        return weights_of(self.baseline and self.baseline.kernel)

    @contextmanager
    def aside(self, edit: Edit | None = None) -> Iterator["WorkloadCase"]:
        """A copy for unusual inputs, on which a baseline that fails is not lost to this case.

        Meanwhile `edit` applies to the weights of the contenders and the reference.
        """
        aside = copy.copy(self)
        aside.warnings, aside._built, aside._edit = [], [], edit
        with ExitStack() as aside._undo:
            if edit:
                for function in (self.request.operation.reference, *self._built):
                    edit_weights(function, edit, aside._undo)
            yield aside

    @contextmanager
    def if_possible(self, when: str) -> Iterator[None]:
        """A probe needs more memory than the kernel does, which must not cost the workload."""
        try:
            yield
        except Exception as error:
            if not (is_out_of_memory(error) or isinstance(error, Unsupported)):
                raise
            why = f"{error}".rstrip(".") if isinstance(error, Unsupported) else "too little memory"
            start = when[0].upper() + when[1:]
            self.warn("partly_checked", f"{start}, it could not be checked: {why}.")

    def build(self, function: Kernel | PerWorkload, flags: OwnFlags) -> Kernel:
        if isinstance(function, PerWorkload):
            with flags.active():
                seed_generators(self.wl["seed"], self.device.torch_device)
                setting = (self.wl, self.dtype, self.device.torch_device)
                function = self.request.operation._settle(function.build(*setting), *setting)
            if self._edit:
                edit_weights(function, self._edit, self._undo)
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

    def build_baseline(self, function: Kernel | PerWorkload | None = None) -> None:
        flags = OwnFlags(
            self.request.baseline_framework, torch_flags.for_baseline(self.request.flags)
        )
        try:
            kernel = self.build(function or self.request.operation.effective_baseline, flags)
            self.baseline = self._contender(Role.BASELINE, kernel, flags)
        except Exception as error:  # noqa: BLE001 - the implementation is measured without it
            self.drop_baseline(describe(error))

    def _contender(self, role: Role, kernel: Kernel, flags: OwnFlags) -> Contender:
        self._built.append(kernel)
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

    def run_baseline(self, inputs: Inputs, *, restore: bool = True) -> Answer | None:
        """It works in the implementation's buffers, and its answer may lie in them."""
        if self.baseline is None:
            return None
        if restore:
            inputs.restore()
        try:
            with self.baseline.turn():
                result = self.baseline.checked_call(inputs)()
                self.device.synchronize()
                outputs = outputs_of(result, self.baseline.framework)
        except BaselineFailed as failure:
            self.drop_baseline(str(failure))
            inputs.restore()
            return None
        self.request.framework.require_dtypes(outputs)
        self.baseline_mutates |= inputs.changed() is not None
        self.note_gradients(inputs)
        if (answers := self.request.answers) and answers.may_go_stale and not self._first_answer:
            self._first_answer = fingerprint(outputs, answers.most_bytes)
        return Answer(outputs | input_tensors(inputs.args), structure_of(result))

    def answer_key(self, values: Arguments) -> Hashable | None:
        """All that the reference's answer depends on. None if it cannot be kept.

        Weights that it holds cannot be read, but a change in them shows in the baseline's answer.
        """
        request, answers = self.request, self.request.answers
        if not answers or self._edit or (answers.may_go_stale and not self._first_answer):
            return None
        setting = repr((self.wl, request.flags, request.mutates_inputs, self.device.torch_device))
        if values is not self._hashed[0]:
            self._hashed = values, fingerprint(values, answers.most_bytes)
        inputs = self._hashed[1]
        return inputs and (setting, self.has_gradients, self._first_answer, inputs)

    def note_gradients(self, inputs: Inputs) -> None:
        """Gradients that a call leaves on its inputs would add up over the next calls."""
        for _, leaf in leaves(inputs.args):
            tensors = leaf.parameters() if isinstance(leaf, torch.nn.Module) else [leaf]
            owners = (each for each in tensors if isinstance(each, torch.Tensor) and each.is_leaf)
            self._leaves_gradients |= any(each.grad is not None for each in owners)

    def drop_baseline(self, why: str) -> None:
        self.baseline = None
        self.baseline_out_of_memory = says_out_of_memory(why)
        self.warn("baseline_failed", f"There is no speedup, because the baseline failed: {why}")

    def warn(self, code: str, message: str) -> None:
        warning = BenchmarkWarning(code, message)
        if warning not in self.warnings:
            self.warnings.append(warning)

    def draw(self, harden: Harden | None = None) -> Arguments:
        """Inputs from a seed that this workload has not used."""
        request, wl = self.request, {**self.wl, "seed": self.wl["seed"] + self._draws}
        self._draws, self._hashed = self._draws + 1, (None, None)
        values = _make_inputs(request, wl, self.dtype)
        if harden:
            values = _hardened(values, harden)
        if self.has_gradients:
            values = passes.marked(values, request.operation.constants)
        _require_usable_positions(request, values)
        request.framework.require_dtypes(values)
        return (*values, self._draw_upstream(values, wl["seed"])) if self.has_gradients else values

    def _draw_upstream(self, values: Arguments, seed: int) -> passes.Upstream:
        shapes = [each.shape for each in input_tensors(values).values()]
        if shapes != self._upstream[0]:
            with torch.enable_grad():
                self._upstream = shapes, self._find_tracking_forms(values)
        forms = self._upstream[1].items()
        # From the inputs' own seed, it could equal one that a user drew.
        seed_generators(seed ^ _UPSTREAM_SALT, self.device.torch_device)
        return {name: torch.randn(f.shape, dtype=f.dtype, device=f.device) for name, f in forms}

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


def _make_inputs(request: Request, wl: Workload, dtype: torch.dtype) -> Arguments:
    in_force = torch_flags.read()
    torch_flags.apply(request.flags)
    seed_generators(wl["seed"], request.device.torch_device)
    try:
        values = request.operation.make_inputs(wl, dtype, request.device.torch_device)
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


def _hardened(values: Arguments, harden: Harden) -> Arguments:
    """It may change the values in place, and need not say again which of them need a gradient."""
    try:
        with torch.no_grad():
            hard = harden(*values)
    except Exception as error:
        raise OperationFailed(f"its function in hard_values raised {describe(error)}") from error
    hard = (hard,) if isinstance(hard, torch.Tensor) else values if hard is None else hard
    is_sequence = isinstance(hard, (tuple, list)) and len(hard) == len(values)
    if not is_sequence or forms_of(input_tensors(hard)) != forms_of(input_tensors(values)):
        raise OperationFailed(
            "its function in hard_values must change the inputs in place, or return all of "
            "them with the shapes, dtypes and devices that they had"
        )
    for (_, before), (_, after) in zip(leaves(values), leaves(hard), strict=False):
        if isinstance(before, torch.Tensor) and before.requires_grad:
            after.requires_grad_()
    return tuple(hard)


def _require_usable_positions(request: Request, values: Arguments) -> None:
    operation = request.operation
    for field in ("parameters", "constants"):
        positions = list(getattr(operation, field))
        if max(positions, default=-1) >= len(values):
            raise UsageError(
                f"{field}={positions} goes beyond the {len(values)} inputs that make_inputs "
                "gives. Count them from 0."
            )
    if not request.prepare:
        return
    weights = tuple(values[place] for place in operation.parameters)
    if len(input_tensors(weights)) == len(input_tensors(values)):
        raise UsageError(
            f"parameters={list(operation.parameters)} has every tensor among the inputs, so "
            "prepare= could compute the answer. List only the weights."
        )
    if request.pass_ != "forward" and any(passes.tracking(weights)):
        raise UsageError(
            f"prepare= replaces a weight that needs a gradient in the {request.pass_} "
            "pass. A weight that is trained changes with every step, so pack it in impl_func. "
            "If it is frozen, list it in the operation's constants=."
        )
