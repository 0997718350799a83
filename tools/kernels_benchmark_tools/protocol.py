"""One implementation on one workload, as steps that a caller drives."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from .check.answer_cache import false_alarm, remembers_inputs
from .check.case import WorkloadCase
from .check.checker import Checker
from .check.failure import Failure
from .devices.placement import scatter
from .errors import BaselineFailed
from .frameworks.base import Inputs
from .operation import Config, Kernel, Pass, Workload, configured
from .request import Request
from .timing.contender import Contender, OwnFlags, Role, keeping_flags
from .timing.input_buffers import InputBuffers, NewValues, SameValues
from .timing.sampling import Timing
from .timing.timers import Sample
from .warnings import BenchmarkWarning

_NO_BASELINE = "the baseline has failed on this workload"


class Benchmark:
    """Call `set_up`, `check` and `warm_up` in that order, then `sample` or `take_turn`.

    Each step leaves the global flags, the gradient mode and the garbage collector as it found them,
    so the steps of several benchmarks may alternate. A step raises what goes wrong; hand that to
    `fail` for a record to show it. The attributes hold all that is known so far.

    `flags` are the implementation's. Give the same object to each workload of a request.
    """

    _impl: Contender
    _unconfigured: Kernel
    _inputs: Inputs
    _checker: Checker

    def __init__(
        self, request: Request, wl: Workload, flags: OwnFlags, config: Config | None = None
    ) -> None:
        self.wl = wl
        self.config = config
        self.flags = flags
        self.error: Exception | None = None
        self.flops: float | None = None
        self.bytes: float | None = None
        self.corr: dict[str, Any] = {}
        self.signature: dict[str, Any] | None = None
        self.compile_ms: float | None = None
        self.timing: Timing | None = None
        self.prepare_ms: float | None = None
        self._request = request
        self._case = WorkloadCase(request, wl)
        self._wall_time = False
        self._is_scattered = False

    @property
    def failure(self) -> Failure | None:
        return Failure.of(self.error) if self.error else None

    @property
    def status(self) -> str:
        return self.failure.status if self.failure else "passed"

    @property
    def baseline_out_of_memory(self) -> bool:
        return self._case.baseline_out_of_memory

    @property
    def pass_(self) -> Pass:
        return self._request.pass_

    @property
    def warnings(self) -> list[BenchmarkWarning]:
        of_timing = self.timing.warnings if self.timing else []
        return [*self._case.warnings, *of_timing]

    @property
    def restores_inputs(self) -> bool:
        return self._case.must_restore_inputs

    @property
    def input_bytes(self) -> int:
        return self._inputs.nbytes

    def set_up(self) -> None:
        """Build the implementation and the baseline, and draw the inputs."""
        request, case = self._request, self._case
        with keeping_flags(request.framework):
            self.flops, self.bytes = case.count("flops"), case.count("bytes")
            self._impl = case.build_implementation(self.flags)
            self._unconfigured = self._impl.kernel
            self._impl.kernel = configured(self._unconfigured, self.config)
            case.build_baseline()
            self._inputs = request.framework.copy(case.draw())
        self._checker = Checker(case, self._impl)
        self.corr = self._checker.corr

    def configure(self, config: Config) -> None:
        """Later steps call the implementation with these keyword arguments."""
        self._impl.kernel = configured(self._unconfigured, config)

    def check_config(self, config: Config) -> float | None:
        """`configure`, then check on one new seed. Gives the time of the first call."""
        self.configure(config)
        with self._step():
            self._inputs.redraw(self._case.draw)
            self._checker.first_call_ms = None
            self._checker.once(self._inputs)
        return self._checker.first_call_ms

    def check(self) -> None:
        """Raises `WrongResult` unless the implementation is right on three seeds."""
        with self._step():
            self._checker.before_timing(self._inputs)
        self.compile_ms = self._checker.first_call_ms
        self.signature = self._checker.signature
        if self._impl.preparation:
            self.prepare_ms = self._impl.preparation.usual_ms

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

    def fail(self, error: Exception) -> None:
        """End with what a step raised. A failed benchmark has no times."""
        self.error = error
        self.timing = None
        self.compile_ms = self.prepare_ms = None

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
        framework = self._request.framework
        with keeping_flags(framework), framework.gradients(self._inputs.values):
            yield
