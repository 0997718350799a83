"""Runs the implementation on inputs that it has not seen, and judges what comes back."""

import math
from time import perf_counter
from typing import Any

import torch

from ..errors import WrongResult
from ..frameworks.base import Inputs
from ..frameworks.torch_inputs import first_difference
from ..frameworks.trees import leaves
from ..timing.contender import Contender
from .case import WorkloadCase
from .expected import ErrorSize, Expected
from .outputs import Outputs, outputs_of, structure_mismatch
from .reference import Reference

LOOSE = 0.05
"""A baseline with more relative error than this lets real mistakes through."""


class Checker:
    """Gathers the `corr` of a record over all checks of a workload."""

    def __init__(self, case: WorkloadCase, impl: Contender) -> None:
        self._case = case
        self._impl = impl
        self._reference = Reference(case)
        self.expected: dict[str, Any] = {}
        self._largest_share = -1.0
        self.first_call_ms: float | None = None
        self.corr: dict[str, Any] = {
            "ok": False,
            **dict.fromkeys(("absmax", "allowed", "baseline_absmax", "rms", "allowed_rms")),
            "tolerance": case.request.tolerance,
            "seeds": 0,
            "reason": None,
            "worst": [],
        }

    def before_timing(self, inputs: Inputs) -> None:
        """Leaves in `inputs` the values on which to time."""
        self._check_new(inputs, "")
        self._warn_if_weak(inputs)
        other = self._new_inputs()
        if first_difference(other.values, inputs.values) is None:
            message = "The inputs are the same for every seed, so a remembered answer would pass."
            self._case.warn("fixed_inputs", message)
        self._check_new(other, "on a second seed, ")
        inputs.load(self._case.draw())
        self._check_new(inputs, "with new values in the same buffers, ")

    def once(self, inputs: Inputs) -> None:
        self._check_new(inputs, "")

    def on_timed_inputs(self, inputs: Inputs) -> None:
        self._judge(self._call(inputs, "after timing, "), "after timing, on the timed inputs, ")

    def after_timing(self, inputs: Inputs) -> None:
        self.on_timed_inputs(inputs)
        inputs.load(self._case.draw())
        self._check_new(inputs, "after timing, with new values in the same buffers, ")
        self._check_new(self._new_inputs(), "after timing, in new buffers, ")

    def require_unchanged(self, inputs: Inputs, when: str) -> None:
        if self._case.request.mutates_inputs:
            return
        if name := inputs.changed():
            self._fail(f"{when}it changed {name}; if that is meant, pass mutates_inputs=True")

    def _new_inputs(self) -> Inputs:
        return self._impl.framework.copy(self._case.draw())

    def _check_new(self, inputs: Inputs, when: str) -> None:
        # The implementation goes first, so that no freed block can hold the right answer.
        got = self._call(inputs, when)
        self.expected.clear()
        self.expected = self._reference.expect(inputs.values)
        self.corr["seeds"] += 1
        self._judge(got, when)

    def _call(self, inputs: Inputs, when: str) -> Outputs:
        device = self._case.device
        if self._case.must_restore_inputs:
            inputs.restore()
        args = self._impl.framework.convert(inputs.args)
        self._poison_free_memory()
        with self._impl.turn() as call:
            device.synchronize()
            start = perf_counter()
            result = call(*args)
            device.synchronize()
            if self.first_call_ms is None:
                self.first_call_ms = (perf_counter() - start) * 1e3
        self.require_unchanged(inputs, when)
        return outputs_of(result, self._impl.framework)

    def _poison_free_memory(self) -> None:
        """Fill the blocks that outputs are likely to get, so that unwritten elements are NaN."""
        blocks = [
            torch.empty(e.value.numel() * e.dtypes[0].itemsize, dtype=torch.uint8, device=e.device)
            for e in self._tensors()
        ]
        for block in blocks:
            block.fill_(0xFF)

    def _tensors(self) -> list[Expected]:
        return [value for value in self.expected.values() if isinstance(value, Expected)]

    def _judge(self, got: Outputs, when: str) -> None:
        if mismatch := structure_mismatch(got, self.expected):
            self._fail(when + mismatch)
        for expected in self._tensors():
            ours = got[expected.name]
            if mismatch := expected.form_mismatch(ours):
                self._fail(when + mismatch)
            error = expected.error_of(ours)
            mismatch = expected.value_mismatch(ours, error)
            self._keep_if_closest(expected, error, failed=mismatch is not None)
            if mismatch:
                self.corr["worst"] = expected.worst(ours)
                raise self._wrong(when + mismatch)
        self.corr["ok"] = True

    def _keep_if_closest(self, expected: Expected, error: ErrorSize, failed: bool) -> None:
        """The record shows the output and seed that came nearest to the limit."""
        limit = expected.allowed
        share = error.absmax / limit.absmax if limit.absmax else 0.0
        if failed:
            share = math.inf
        if share > self._largest_share:
            self._largest_share = share
            self.corr.update(
                absmax=error.absmax,
                allowed=limit.absmax,
                baseline_absmax=expected.baseline.absmax if expected.baseline else None,
                rms=error.rms,
                allowed_rms=limit.rms,
            )

    def _fail(self, reason: str) -> None:
        """For faults that no size of error describes."""
        self.corr.update(absmax=None, rms=None)
        raise self._wrong(reason)

    def _wrong(self, reason: str) -> WrongResult:
        self.corr.update(ok=False, reason=reason)
        return WrongResult(reason)

    def _warn_if_weak(self, inputs: Inputs) -> None:
        for expected in self._tensors():
            if message := _weakness(expected, inputs):
                self._case.warn("weak_check", message)


def _weakness(expected: Expected, inputs: Inputs) -> str | None:
    if answer := expected.passing_constant() or _passing_input(expected, inputs):
        return f"Returning {answer} as {expected.name} would pass the check."
    if expected.baseline is None or expected.scale.rms == 0:
        return None
    share = expected.baseline.rms / expected.scale.rms
    if share > LOOSE:
        return f"The baseline's {expected.name} is {share:.0%} off, so the check is loose."
    return None


def _passing_input(expected: Expected, inputs: Inputs) -> str | None:
    for path, value in leaves(inputs.values):
        fits = isinstance(value, torch.Tensor) and expected.form_mismatch(value) is None
        if fits and value.layout == torch.strided and expected.accepts(value.detach()):
            return f"input{path}"
    return None
