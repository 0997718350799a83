"""Runs the implementation on inputs that it has not seen, and judges what comes back."""

import math
from time import perf_counter
from typing import Any

import torch

from .compare import Error, Expected
from .inputs import Inputs, first_difference
from .problem import Outputs, Problem, outputs_of, structure_problem
from .sides import Side
from .trees import leaves

LOOSE = 0.05
"""A baseline with more relative error than this lets real mistakes through."""


class WrongResult(Exception):
    """The implementation does not compute the operation."""


class Checker:
    """Gathers the `corr` of a record over all checks of a workload."""

    def __init__(self, problem: Problem, impl: Side) -> None:
        self._problem, self._impl = problem, impl
        self.expected: dict[str, Any] = {}
        self._closest_call = -1.0
        self.first_call_ms: float | None = None
        self.corr: dict[str, Any] = {
            "ok": False,
            **dict.fromkeys(("absmax", "allowed", "baseline_absmax", "rms", "allowed_rms")),
            "tolerance": problem.request.tolerance,
            "seeds": 0,
            "reason": None,
            "worst": [],
        }

    def before_timing(self, inputs: Inputs) -> None:
        """Leaves in `inputs` the values on which to time."""
        self._check_new(inputs, "")
        self._warn_if_weak(inputs)
        other = Inputs(self._problem.draw())
        if first_difference(other.values, inputs.values) is None:
            message = "The inputs are the same for every seed, so a remembered answer would pass."
            self._problem.warn("fixed_inputs", message)
        self._check_new(other, "on a second seed, ")
        inputs.load(self._problem.draw())
        self._check_new(inputs, "with new values in the same buffers, ")

    def after_timing(self, inputs: Inputs) -> None:
        self._judge(self._call(inputs, "after timing, "), "after timing, on the timed inputs, ")
        inputs.load(self._problem.draw())
        self._check_new(inputs, "after timing, with new values in the same buffers, ")
        self._check_new(Inputs(self._problem.draw()), "after timing, in new buffers, ")

    def require_unchanged(self, inputs: Inputs, when: str) -> None:
        if not self._problem.request.mutates_inputs and (name := inputs.changed()):
            self._fail(f"{when}it changed {name}; if that is meant, pass mutates_inputs=True")

    def _check_new(self, inputs: Inputs, when: str) -> None:
        # The implementation goes first, so that no freed block can hold the right answer.
        got = self._call(inputs, when)
        self.expected.clear()
        self.expected = self._problem.expect(inputs.values)
        self.corr["seeds"] += 1
        self._judge(got, when)

    def _call(self, inputs: Inputs, when: str) -> Outputs:
        device = self._problem.device
        if self._problem.request.mutates_inputs or self._problem.baseline_mutates:
            inputs.restore()
        self._poison_free_memory()
        with self._impl.turn() as call:
            device.synchronize()
            start = perf_counter()
            result = call(*inputs.args)
            device.synchronize()
            if self.first_call_ms is None:
                self.first_call_ms = (perf_counter() - start) * 1e3
        self.require_unchanged(inputs, when)
        return outputs_of(result)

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
        if problem := structure_problem(got, self.expected):
            self._fail(when + problem)
        for expected in self._tensors():
            ours = got[expected.name]
            if problem := expected.form_problem(ours):
                self._fail(when + problem)
            error = expected.error_of(ours)
            problem = expected.value_problem(ours, error)
            self._keep_if_closest(expected, error, failed=problem is not None)
            if problem:
                self.corr["worst"] = expected.worst(ours)
                raise self._wrong(when + problem)
        self.corr["ok"] = True

    def _keep_if_closest(self, expected: Expected, error: Error, failed: bool) -> None:
        """The record shows the output and seed that came nearest to the limit."""
        limit = expected.allowed
        share = math.inf if failed else error.absmax / limit.absmax if limit.absmax else 0.0
        if share > self._closest_call:
            self._closest_call = share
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
            answer = expected.passing_constant() or _passing_input(expected, inputs)
            if answer:
                message = f"Returning {answer} as {expected.name} would pass the check."
            elif expected.baseline and expected.baseline.rms > LOOSE * expected.scale.rms > 0:
                share = expected.baseline.rms / expected.scale.rms
                message = (
                    f"The baseline's {expected.name} is {share:.0%} off, so the check is loose."
                )
            else:
                continue
            self._problem.warn("weak_check", message)


def _passing_input(expected: Expected, inputs: Inputs) -> str | None:
    for path, value in leaves(inputs.values):
        fits = isinstance(value, torch.Tensor) and expected.form_problem(value) is None
        if fits and value.layout == torch.strided and expected.accepts(value.detach()):
            return f"input{path}"
    return None
