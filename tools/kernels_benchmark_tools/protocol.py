"""The steps for one workload: check, time, check again, profile."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from .cautions import Caution, describe
from .check import Checker, WrongResult
from .errors import Unsupported
from .feeds import NewValues, SameValues
from .inputs import Inputs
from .novelty import false_alarm, remembers_inputs
from .operation import Count, Workload, call_with_dtype_if_wanted
from .problem import OperationFailed, Problem
from .profiling import Profile, profile
from .request import Request
from .sides import BaselineFailed, Settings, Side
from .signature import signature
from .timing import Timing
from .trees import leaves

PROFILED_CALLS = 3
SLOW_CALL_MS = 50


@dataclass
class Outcome:
    """All that is known of a workload, however far it got."""

    wl: Workload
    error: Exception | None = None
    corr: dict[str, Any] = field(default_factory=dict)
    signature: dict[str, Any] | None = None
    cautions: list[Caution] = field(default_factory=list)
    compile_ms: float | None = None
    timing: Timing | None = None
    peak_bytes: int | None = None
    flops: float | None = None
    bytes: float | None = None
    profile: Profile = field(default_factory=Profile)

    @property
    def status(self) -> str:
        if self.error is None:
            return "passed"
        if isinstance(self.error, WrongResult):
            return "wrong"
        return "skipped" if isinstance(self.error, Unsupported) else "error"


def measure(
    request: Request, wl: Workload, settings: Settings, trace: Path, folder: Path
) -> Outcome:
    problem = Problem(request, wl)
    outcome = Outcome(wl, cautions=problem.cautions)
    try:
        outcome.flops = _count("flops", request.operation.flops, problem)
        outcome.bytes = _count("bytes", request.operation.bytes, problem)
        impl = Side(problem.build(request.impl, settings), settings)
        problem.build_baseline()
        inputs = Inputs(problem.draw())
        with torch.set_grad_enabled(_needs_gradients(inputs)):
            outcome.timing = _check_and_time(problem, impl, inputs, outcome)
            _observe(problem, impl, inputs, outcome, trace, folder)
    except Exception as error:  # noqa: BLE001 - one workload's failure must not stop the others
        cause = error.__cause__
        outcome.error, outcome.timing = cause if isinstance(cause, Unsupported) else error, None
    return outcome


def _check_and_time(problem: Problem, impl: Side, inputs: Inputs, outcome: Outcome) -> Timing:
    checker = Checker(problem, impl)
    outcome.corr = checker.corr
    try:
        checker.before_timing(inputs)
    finally:
        outcome.compile_ms = checker.first_call_ms
    outcome.signature = signature(problem.request.baseline, inputs.values, checker.expected)
    timing = _time(problem, impl, inputs)
    if isinstance(timing.feed, SameValues) and not problem.baseline_mutates:
        for copy in timing.feed.copies:
            checker.require_unchanged(copy, "during timing, ")
    checker.after_timing(inputs)
    if remembers_inputs(problem, impl, inputs):
        on_new_values = _time(problem, impl, None)
        if not false_alarm(timing, on_new_values):
            message = "It is quicker on inputs that it has seen, so each timed call got new values."
            problem.warn("remembers_inputs", message)
            timing = on_new_values
    problem.cautions.extend(timing.cautions)
    return timing


def _time(problem: Problem, impl: Side, inputs: Inputs | None) -> Timing:
    """On `inputs`, or else on new values for every call."""
    request, timer = problem.request, problem.device.timer()
    restore = request.mutates_inputs or problem.baseline_mutates
    feed = (
        SameValues(inputs, restore=restore, cold=timer.cold_cache)
        if inputs
        else NewValues(problem.draw)
    )
    sides = [impl, problem.baseline] if problem.baseline else [impl]
    timing = Timing(problem.device, timer, sides, feed)
    try:
        timing.run(request.reps, request.warmup)
    except BaselineFailed as failure:
        problem.drop_baseline(describe(failure.__cause__ or failure))
    else:
        return timing
    return _time(problem, impl, inputs)


def _observe(
    problem: Problem, impl: Side, inputs: Inputs, outcome: Outcome, trace: Path, folder: Path
) -> None:
    """Peak memory and the profile. A measurement stands without them."""
    assert outcome.timing is not None
    request, device = problem.request, problem.device
    slow = statistics.median(outcome.timing.series[0].wall) > SLOW_CALL_MS
    feed = SameValues(inputs, restore=request.mutates_inputs, cold=False)
    try:
        with impl.turn() as call:
            (args,) = feed(1)
            outcome.peak_bytes = device.peak_bytes(lambda: call(*args))
            calls = feed(1 if slow else min(PROFILED_CALLS, feed.max_batch))
            outcome.profile = profile(device, request.impl_name, call, calls, trace, folder)
    except Exception as error:  # noqa: BLE001 - profilers fail in many ways, by driver and permission
        problem.warn("no_profile", f"The profile is unavailable: {describe(error)}")


def _needs_gradients(inputs: Inputs) -> bool:
    return any(getattr(leaf, "requires_grad", False) for _, leaf in leaves(inputs.values))


def _count(name: str, count: Count | None, problem: Problem) -> float | None:
    try:
        if callable(count):
            count = call_with_dtype_if_wanted(count, problem.wl, problem.dtype)
        return count if count is None or isinstance(count, int) else float(count)
    except Exception as error:
        raise OperationFailed(f"{name} raised {describe(error)}") from error
