"""Runs the operation's definition in a higher precision, on the inputs or on nudged ones."""

import copy
import random
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from ..errors import OperationFailed, describe
from ..frameworks import torch_flags
from ..frameworks.base import TORCH, Arguments
from ..frameworks.torch_compile import eagerly
from ..frameworks.torch_modules import move_plain_tensors, plain_tensors
from ..frameworks.trees import map_leaves
from ..operation import Kernel
from ..timing.contender import OwnFlags
from . import passes
from .answer import Form, Parts, copied, input_tensors, outputs_of, returned, same_bits, tensors_of
from .case import WorkloadCase
from .failure import is_out_of_memory
from .in_order import InOrder
from .matrix import holds_whole_numbers, sample
from .precision import RaisingCaptured, WithoutCasts
from .rules import Rules, is_rounded

_SHRINK = 2**-16
"""Float32 still shows its effect, and it takes few values across a threshold."""
_MOST_FACTORS = 8


class Nudge(NamedTuple):
    """Moves inputs by a few roundings, to show where an honest computation may differ.

    A stable algorithm gives the exact answer to slightly different inputs. So the reference's
    answers to such inputs show what rounding can do to each element, in whatever order it is done.
    """

    rules: Rules
    amplitude: float
    """In roundings. A nudge's opposite has the other sign."""
    seed: int = 0
    share: float = 1.0
    """Of the elements, to move."""

    def apply(self, args: Arguments, originals: Arguments) -> None:
        """Change `args` in place. Equal values move alike, so ties and symmetries survive."""
        multiplier = random.Random(self.seed).randrange(2**29, 2**31) | 1
        before = input_tensors(originals)
        for name, tensor in input_tensors(args).items():
            if not is_rounded(tensor.dtype) or holds_whole_numbers(tensor):
                continue
            rounding = self.rules.unit(before[name].dtype, self.rules.finest_output) / 2
            # The product wraps around, to a hash that is spread evenly over the int32 range.
            hashes = before[name].real.float().view(torch.int32) * multiplier
            if self.share < 1:
                hashes.masked_fill_(hashes.abs() < int((1 - self.share) * 2**31), 0)
            moved = hashes.to(tensor.device).to(torch.promote_types(tensor.dtype, torch.float32))
            moved.mul_(self.amplitude * rounding / 2**31).mul_(tensor).nan_to_num_(0.0, 0.0, 0.0)
            if tensor.is_complex() or tensor.numel() == 1:
                tensor.add_(moved)
            else:
                # A probability above 1 would trip an assertion on a card, which ends all its work.
                low, high = map(float, tensor.aminmax())
                tensor.add_(moved).clamp_(low, high)


class Reference:
    def __init__(self, case: WorkloadCase, *, is_raised: bool = True) -> None:
        self._case = case
        self._kernel: Kernel | None = None
        is_narrow = case.dtype.is_floating_point and case.dtype.itemsize < 4
        higher = torch.float32 if is_narrow else torch.float64
        self._precision = higher if is_raised else None
        """None for the workload's own, as once the reference has failed in the higher one."""
        self._raises_captured = True
        """Until a run shows that it holds no tensors of its own, or fails for it."""
        self._changed_inputs: list[str] | None = None
        self.on_host = case.device.backend == "cpu"

    @property
    def itemsize(self) -> int:
        return (self._precision or self._case.dtype).itemsize

    def move_to_host(self) -> None:
        self.on_host, self._kernel = True, None

    def answer(self, values: Arguments, *, afresh: bool = False) -> Parts:
        """What it returns, and what it leaves in the inputs that it changes."""
        try:
            parts = self._run(values) if afresh else self._recall_or_run(values)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            if self._precision is None:
                raise OperationFailed(f"the reference raised {describe(error)}") from error
            why = f"In {self._precision}: {describe(error)}"
        else:
            if not tensors_of(parts):
                raise OperationFailed("the reference must return a tensor, or several")
            return parts
        if self._raises_captured:
            self._raises_captured = False
            return self.answer(values)
        self._precision = self._kernel = None
        parts = self.answer(values)
        warning = f"The reference ran at the workload's own precision. {why}"
        self._case.warn("reference_precision", warning)
        return parts

    def attempt(self, values: Arguments, nudge: Nudge | None = None) -> Parts:
        """For inputs that the author never meant it to get. Empty if it refuses them."""
        try:
            return self._recall_or_run(values, nudge)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return {}

    def own_gradients(self, values: Arguments) -> Parts:
        """The definition's, in the workload's own precision.

        Autograd through a formula rounds where no fused baseline does, as in a maximum's gradient.
        """
        if not (self._case.has_gradients and self._precision):
            return {}
        parts = Reference(self._case, is_raised=False).attempt(values)
        return {name: each for name, each in parts.items() if name.endswith(".grad")}

    def cancelled_terms(self, values: Arguments, seed: int) -> dict[str, tuple[Tensor, Tensor]]:
        """For each element of a gradient, the size of the terms that cancel, and of what is left.

        A nudge moves such terms together, where a kernel rounds each on its own, as FlashAttention
        does its output. Shrinking what the forward pass saved parts them. The upstream gradient
        gets other signs, since with any one choice the terms may be small by luck.
        """
        if not (self._case.has_gradients and self._precision):
            return {}
        chance = torch.Generator().manual_seed(seed)
        upstream = {
            name: x * (2 * torch.randint(2, x.shape, generator=chance, device="cpu") - 1).to(x)
            for name, x in values[-1].items()
        }
        with suppress(Exception), eagerly():
            # Both are shrunk, so that a value exactly at a threshold lies on the same side in each.
            near, far = (self._shrunk((*values[:-1], upstream), 1 - n * _SHRINK) for n in (1, 2))
            return {n: _parted(near[n], far[n]) for n in near if n.endswith(".grad")}
        return {}

    def _shrunk(self, values: Arguments, factor: float) -> Parts:
        def shrink(saved: Tensor) -> Tensor:
            return saved * factor if is_rounded(saved.dtype) else saved

        return self._run(values, mode=saved_tensors_hooks(Tensor.detach, shrink))

    def without_casts(self, values: Arguments) -> Parts:
        """With float64 where it asks for float32, which its author meant as a high precision."""
        if self._precision and self._case.dtype == torch.float32:
            with suppress(Exception), eagerly():
                return self._run(values, mode=WithoutCasts())
        return {}

    def in_order(self, values: Arguments) -> tuple[Parts, int]:
        """The answer in the workload's own precision with sums in order, and `InOrder.terms`."""
        # It need not run in that precision, or in that way, and then excuses nothing.
        with suppress(Exception), eagerly(), InOrder() as mode:
            return Reference(self._case, is_raised=False)._run(values), mode.terms
        return {}, 0

    def forms(self, exact: Parts, like: Parts) -> Parts:
        """Those that an answer must have: the shapes of `exact`, and the dtypes of `like`."""
        forms, case, known = dict(exact), self._case, tensors_of(like)
        for name, tensor in tensors_of(exact).items():
            if name in known:
                forms[name] = Form(tensor.shape, known[name].dtype, known[name].device)
            elif tensor.dtype == self._precision:
                # Only the baseline could have said which of several outputs stay in float32.
                are_several = len(returned(exact)) > 1
                forms[name] = Form(tensor.shape, case.dtype, case.device.torch_device, are_several)
            else:
                forms[name] = Form(tensor.shape, tensor.dtype, case.device.torch_device)
        return forms

    def _recall_or_run(self, values: Arguments, nudge: Nudge | None = None) -> Parts:
        answers, inputs = self._case.request.answers, self._case.answer_key(values)
        if not (answers and inputs):
            return self._run(values, nudge)
        key = inputs, nudge, self._precision, self.on_host
        parts: Parts
        if kept := answers.get(key):
            parts, self._changed_inputs, self._raises_captured = kept
        else:
            parts = self._run(values, nudge)
            answers.keep(key, (parts, self._changed_inputs, self._raises_captured))
        return parts

    def _run(
        self,
        values: Arguments,
        nudge: Nudge | None = None,
        mode: AbstractContextManager[Any] | None = None,
    ) -> Parts:
        case, request = self._case, self._case.request
        flags = OwnFlags(TORCH, torch_flags.for_reference(request.flags))
        if self._kernel is None:
            self._kernel = self._raised(case.build(request.operation.reference, flags))
        args = map_leaves(self._raised, values) if self._precision else TORCH.copy(values).args
        if nudge:
            nudge.apply(args, values)
        with flags.active(), mode or nullcontext():
            if case.has_gradients:
                # The definition may work in place, which autograd refuses on a leaf.
                forward = partial(self._call, self._kernel, passes.through(torch.clone, args[:-1]))
                with_output = request.operation.check is None
                result = passes.differentiate(forward, args, with_output=with_output)
            else:
                result = self._call(self._kernel, args)
            outputs, left = outputs_of(result, TORCH), input_tensors(args)
        if self._changed_inputs is None or (case.must_restore_inputs and not nudge):
            self._changed_inputs = self._find_changed(values, left, outputs)
        # A nudged answer is read before the next call could overwrite it.
        outputs = outputs if nudge else copied(outputs)
        return outputs | {name: left[name] for name in self._changed_inputs}

    def _call(self, kernel: Kernel, args: Arguments) -> Any:
        """With the tensors that it holds, such as a model's weights, in its precision too."""
        if not (self._raises_captured and self._precision):
            return kernel(*args)
        with eagerly(), RaisingCaptured(self._precision, self._raised) as mode:
            result = kernel(*args)
        self._raises_captured = bool(mode.raised)
        # It may return a buffer of its own, whose stand-in has had the writes.
        return map_leaves(lambda x: mode.raised.get(x, x) if isinstance(x, Tensor) else x, result)

    def _find_changed(self, values: Arguments, left: Parts, outputs: Parts) -> list[str]:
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

    def _raised(self, value: Any) -> Any:
        """A copy of a tensor or module with at least the reference's precision."""
        dtype = self._precision
        if dtype is None or not isinstance(value, (Tensor, torch.nn.Module)):
            return value
        lacks_dtype = dtype == torch.float64 and not self._case.device.has_float64()
        device = torch.device("cpu") if self.on_host or lacks_dtype else None
        if isinstance(value, torch.nn.Module):
            module = copy.deepcopy(value).to(device=device).to(dtype)
            move_plain_tensors(module, plain_tensors(module), device, dtype)
            return module
        tensor = value.detach().to(device=device)
        if tensor.is_complex():
            dtype = torch.promote_types(dtype, tensor.dtype)
        elif not tensor.is_floating_point() or tensor.dtype == torch.float64:
            dtype = tensor.dtype
        return tensor.to(dtype, copy=True).requires_grad_(value.requires_grad)


def _parted(near: Tensor, far: Tensor) -> tuple[Tensor, Tensor]:
    lost, whole = (near - far) / _SHRINK, 2 * near - far
    # Any product of saved tensors loses a share of itself for each of them.
    factors = (sample(lost) / sample(whole)).real.nanmedian().nan_to_num(0.0, 0.0, 0.0)
    return (lost - factors.clamp(0, _MOST_FACTORS) * whole).abs(), whole.abs()


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
