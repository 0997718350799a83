"""One implementation on one workload, as steps that a caller drives."""

import statistics
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .check.answer_cache import false_alarm, remembers_inputs
from .check.case import WorkloadCase
from .check.checker import Checker
from .devices.placement import scatter
from .devices.profiling import Profile, profile
from .errors import BaselineFailed, Unsupported, WrongResult, describe
from .frameworks.base import Inputs
from .operation import Workload
from .request import Request
from .timing.contender import Contender, OwnFlags, Role
from .timing.input_buffers import InputBuffers, NewValues, SameValues
from .timing.sampling import Timing
from .timing.timers import Sample
from .warnings import BenchmarkWarning

PROFILED_CALLS = 3
SLOW_CALL_MS = 50
_NO_BASELINE = "the baseline has failed on this workload"


class Benchmark:
    """Call `set_up`, `check` and `warm_up` in that order, then `sample` or `take_turn`.

    Each step leaves the global flags, the gradient mode and the garbage collector as it found them,
    so the steps of several benchmarks may alternate. A step raises what goes wrong; hand that to
    `fail` for a record to show it. The attributes hold all that is known so far.

    `flags` are the implementation's. Give the same object to each workload of a request.
    """

    _impl: Contender
    _inputs: Inputs
    _checker: Checker

    def __init__(self, request: Request, wl: Workload, flags: OwnFlags) -> None:
        self.wl = wl
        self.flags = flags
        self.error: Exception | None = None
        self.flops: float | None = None
        self.bytes: float | None = None
        self.corr: dict[str, Any] = {}
        self.signature: dict[str, Any] | None = None
        self.compile_ms: float | None = None
        self.timing: Timing | None = None
        self.peak_bytes: int | None = None
        self.profiled = Profile()
        self._request = request
        self._case = WorkloadCase(request, wl)
        self._wall_time = False
        self._is_scattered = False
        self._usual_ms = 0.0
        self.profile_warnings: list[BenchmarkWarning] = []

    @property
    def status(self) -> str:
        if self.error is None:
            return "passed"
        if isinstance(self.error, WrongResult):
            return "wrong"
        return "skipped" if isinstance(self.error, Unsupported) else "error"

    @property
    def warnings(self) -> list[BenchmarkWarning]:
        of_timing = self.timing.warnings if self.timing else []
        return [*self._case.warnings, *of_timing]

    @property
    def input_bytes(self) -> int:
        return self._inputs.nbytes

    def set_up(self) -> None:
        """Build the implementation and the baseline, and draw the inputs."""
        request, case = self._request, self._case
        with self._keeping_flags():
            self.flops = case.count("flops", request.operation.flops)
            self.bytes = case.count("bytes", request.operation.bytes)
            kernel = case.build(request.impl, self.flags)
            self._impl = Contender(Role.IMPLEMENTATION, kernel, self.flags)
            case.build_baseline()
            self._inputs = request.framework.copy(case.draw())
        self._checker = Checker(case, self._impl)
        self.corr = self._checker.corr

    def check(self) -> None:
        """Raises `WrongResult` unless the implementation is right on three seeds."""
        with self._step():
            self._checker.before_timing(self._inputs)
        self.compile_ms = self._checker.first_call_ms
        self.signature = self._checker.signature

    def check_once(self) -> None:
        """In place of `check`, on one seed: for a match, whose contenders have passed that."""
        with self._step():
            self._checker.once(self._inputs)

    def warm_up(
        self,
        roles: Collection[Role] = tuple(Role),
        *,
        new_values: bool = False,
        wall_time: bool = False,
        calls: int | None = None,
    ) -> None:
        """Start a new `timing`, whose contenders are warm and have their timer and batches.

        Args:
            roles: Who will be timed. A baseline that fails is left out with a warning, or raises
                `BaselineFailed` if it was to be timed alone.
            new_values: Give every call values that no call has had.
            wall_time: Use the wall clock, even on a device that has a better timer.
            calls: So many calls, whatever the request says.
        """
        device = self._case.device
        contenders = self._contenders(roles)
        self._wall_time = wall_time
        with self._step():
            timer = device.wall_timer() if wall_time else device.timer()
            buffers = self._buffers(new_values=new_values, cold=timer.cold_cache)
            self.timing = Timing(timer, contenders, buffers)
            try:
                self.timing.warm_up(device.wall_timer(), calls or self._request.warmup)
                return
            except BaselineFailed as failure:
                self._case.drop_baseline(str(failure))
        self.warm_up(roles, new_values=new_values, wall_time=wall_time, calls=calls)

    def sample(self, reps: int | None = None) -> None:
        """Sample in pairs until `timing` has `reps` of them, or else until it has enough."""
        timing = self._warm_timing()
        with self._step():
            findings = self._case.device.watch()
            try:
                timing.sample(reps)
                return
            except BaselineFailed as failure:
                self._case.drop_baseline(str(failure))
            finally:
                timing.warnings += findings()
        new_values = isinstance(timing.buffers, NewValues)
        self.warm_up(list(timing.series), new_values=new_values, wall_time=self._wall_time)
        self.sample(reps)

    def take_turn(self, role: Role, *, untimed: int, timed: int) -> list[Sample]:
        """Make some untimed calls of one contender, then take some samples, and end idle.

        Raises `BaselineFailed` if the baseline raises, or has failed before.
        """
        timing = self._warm_timing()
        if role is Role.BASELINE and self._case.baseline is None:
            raise BaselineFailed(_NO_BASELINE)
        with self._step():
            try:
                samples = timing.take_turn(role, untimed, timed)
            except BaselineFailed as failure:
                self._case.drop_baseline(str(failure))
                raise
            self._case.device.synchronize()
        return samples

    def scatter_inputs(self) -> None:
        """Put the next turn's inputs elsewhere in the host's memory.

        Benchmarks share that memory, so each must do this again before its next call.
        """
        if self._case.device.backend == "cpu" and isinstance(
            self._warm_timing().buffers, SameValues
        ):
            scatter(self._inputs)
            self._is_scattered = True

    def check_after_timing(self) -> None:
        """Raises `WrongResult` if the timed calls changed their inputs, or it has turned wrong."""
        with self._step():
            self._require_unchanged_inputs()
            self._checker.after_timing(self._inputs)

    def check_after_turns(self) -> None:
        """The same, on the timed inputs alone."""
        if self._is_scattered:
            self.scatter_inputs()
        with self._step():
            self._require_unchanged_inputs()
            self._checker.on_timed_inputs(self._inputs)

    def remembers_inputs(self) -> bool:
        """Whether the implementation seems quicker on values that it has seen."""
        with self._step():
            return remembers_inputs(self._case, self._impl, self._inputs)

    def resample_on_new_values(self, reps: int | None = None) -> None:
        """The new times replace the first, with a warning, unless they give the same speedup."""
        first = self._warm_timing()
        self.warm_up(new_values=True, wall_time=self._wall_time)
        self.sample(reps)
        if false_alarm(first, self._warm_timing()):
            self.timing = first
            return
        message = "It is quicker on inputs that it has seen, so each timed call got new values."
        self._case.warn("remembers_inputs", message)

    def release(self) -> None:
        """Free the workload's memory and its samples. Only `profile` may follow."""
        self._usual_ms = statistics.median(self._warm_timing().series[Role.IMPLEMENTATION].wall)
        self.timing = self._case.baseline = None
        del self._impl, self._inputs, self._checker

    def profile(self, trace: Path, folder: Path) -> None:
        """Peak memory and the profile, whose `trace` goes in `folder`. A failure is a warning.

        It builds the implementation and its inputs anew, so that it can wait until all is timed.
        """
        try:
            with self._keeping_flags():
                self._profile(trace, folder)
        except Exception as error:  # noqa: BLE001 - profilers fail by driver, permission and more
            message = f"The profile is unavailable: {describe(error)}"
            self.profile_warnings = [BenchmarkWarning("no_profile", message)]

    def fail(self, error: Exception) -> None:
        """End with what a step raised. A failed benchmark has no times."""
        self.error = error.__cause__ if isinstance(error.__cause__, Unsupported) else error
        self.timing = None
        self.compile_ms = None

    def _profile(self, trace: Path, folder: Path) -> None:
        request, case, framework = self._request, self._case, self._request.framework
        impl = Contender(Role.IMPLEMENTATION, case.build(request.impl, self.flags), self.flags)
        inputs = framework.copy(case.draw())
        buffers = SameValues(framework, inputs, restore=case.must_restore_inputs, cold=False)
        count = 1 if self._usual_ms > SLOW_CALL_MS else min(PROFILED_CALLS, buffers.max_batch)
        with framework.gradients(inputs.values), impl.turn() as call:
            call(*framework.convert(buffers.take(1)[0]))
            args = framework.convert(buffers.take(1)[0])
            self.peak_bytes = case.device.peak_bytes(lambda: call(*args))
            calls = [framework.convert(each) for each in buffers.take(count)]
            self.profiled = profile(case.device, request.impl_name, call, calls, trace, folder)

    def _require_unchanged_inputs(self) -> None:
        buffers = self._warm_timing().buffers
        if isinstance(buffers, SameValues) and not self._case.baseline_mutates:
            for inputs in buffers.copies:
                self._checker.require_unchanged(inputs, "during timing, ")

    def _contenders(self, roles: Collection[Role]) -> list[Contender]:
        contenders = [self._impl] if Role.IMPLEMENTATION in roles else []
        if Role.BASELINE in roles and self._case.baseline:
            contenders.append(self._case.baseline)
        if not contenders:
            raise BaselineFailed(_NO_BASELINE)
        return contenders

    def _buffers(self, *, new_values: bool, cold: bool) -> InputBuffers:
        framework = self._request.framework
        if new_values:
            return NewValues(framework, self._case.draw)
        restore = self._case.must_restore_inputs
        return SameValues(framework, self._inputs, restore=restore, cold=cold)

    def _warm_timing(self) -> Timing:
        assert self.timing is not None, "warm_up comes first"
        return self.timing

    @contextmanager
    def _step(self) -> Iterator[None]:
        with self._keeping_flags(), self._request.framework.gradients(self._inputs.values):
            yield

    @contextmanager
    def _keeping_flags(self) -> Iterator[None]:
        framework = self._request.framework
        in_force = framework.read_flags()
        try:
            yield
        finally:
            framework.apply_flags(in_force)
