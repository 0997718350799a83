"""One implementation on one workload, as steps that a caller drives."""

import os
import statistics
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from . import stats
from .check.answer_cache import false_alarm, remembers_inputs
from .check.case import WorkloadCase
from .check.checker import Checker
from .check.description import count_calls, count_work
from .check.failure import Failure
from .devices.base import Timers
from .devices.contention import Contention
from .devices.placement import fits_arena, has_shared_arena, leading_from
from .errors import BaselineFailed, TimerFailed
from .frameworks.base import Arguments, Inputs
from .frameworks.torch_compile import Compilations
from .operation import Config, Kernel, Pass, Workload, configured
from .request import Request
from .sampler import BRIEF_VARIABLE, LOST_SHARE, OpenHeat, Turn, patience, play
from .timing.calls import SETTLING_SECONDS, Calls, Timing
from .timing.contender import Contender, OwnFlags, Role, keeping_flags
from .timing.graphs import Replayed, not_captured
from .timing.input_buffers import InputBuffers, NewValues, SameValues
from .warnings import BenchmarkWarning

HEAT_SECONDS, BRIEF_HEAT_SECONDS = 0.17, 0.03
"""How long a lone script samples each contender on a workload, and how long a cell's run does."""
_TRIES, _TRIES_WITH_FAULTS = 10, 3
_FEW_FAULTS = 16
_NO_BASELINE = "the baseline has failed on this workload"
_SLOWED_LAUNCHES = BenchmarkWarning(
    "slowed_launches",
    "The wall time is too long: this process had been profiled, which slows launches by a third.",
)


def _heat_seconds() -> float:
    return BRIEF_HEAT_SECONDS if os.environ.get(BRIEF_VARIABLE) else HEAT_SECONDS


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
        self.occurrences: float | None = None
        self.corr: dict[str, Any] = {}
        self.signature: dict[str, Any] | None = None
        self.compile_ms: float | None = None
        self.timing: Timing | None = None
        self.heat: OpenHeat[Role] | None = None
        self.prepare_ms: float | None = None
        self._request = request
        self._case = WorkloadCase(request, wl)
        self._compilations = Compilations(wl, self._case.warn)
        self._first_buffers: Arguments = ()
        self._is_scattered = False
        """Its inputs lie where other benchmarks put theirs, so each use must scatter them anew."""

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

    @property
    def speedup(self) -> stats.Speedup | None:
        """None without a baseline."""
        if self.heat is None or Role.BASELINE not in self.heat.contenders:
            return None
        return stats.speedup(*map(self.heat.times, Role))

    def calls(self, role: Role) -> Calls:
        return self._warm_timing().calls[role]

    def set_up(self) -> None:
        """Build the implementation and the baseline, and draw the inputs."""
        request, case = self._request, self._case
        with keeping_flags(request.framework), self._compilations.alone():
            self.flops = count_work(request, self.wl, case.dtype, "flops")
            self.bytes = count_work(request, self.wl, case.dtype, "bytes")
            self.occurrences = count_calls(request, self.wl, case.dtype)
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
        self._compilations = Compilations(self.wl, self._case.warn)

    def check_config(self, config: Config) -> float | None:
        """`configure`, then check on one new seed. Gives the time of the first call."""
        self.configure(config)
        with self._step():
            self._inputs.redraw(self._case.draw)
            self._checker.caller.first_call_ms = None
            self._checker.once(self._inputs)
        return self._checker.caller.first_call_ms

    def restore_inputs(self) -> None:
        self._inputs.restore()

    def check(self) -> None:
        """Raises `WrongResult` unless the implementation is right on three seeds."""
        with self._step():
            self._checker.before_timing(self._inputs)
        self.compile_ms = self._checker.caller.first_call_ms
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
        profiling: bool = True,
        calls: int | None = None,
    ) -> None:
        """Start a new `timing`, whose contenders are warm and have their timer and batches.

        Args:
            roles: Who will be timed. A baseline that fails is left out with a warning, or raises
                `BaselineFailed` if it was to be timed alone.
            new_values: Give every call values that no call has had.
            wall_time: Use the wall clock, even on a device that has a better timer.
            profiling: Allow a card's best timer, which leaves every later launch slower.
            calls: So many calls, whatever the request says.
        """
        device = self._case.device
        contenders = self._contenders(roles)
        count = calls or self._request.warmup
        least = 0.0 if self.flags.has_been_timed else SETTLING_SECONDS
        self._scatter_again()
        with self._step():
            if wall_time or not self._request.has_two_times:
                timers, warnings = Timers([device.wall_timer()], [])
            else:
                timers, warnings = device.timers(profiling=profiling)
            buffers = self._buffers(new_values=new_values, cold=timers[0].cold_cache)
            self.timing = Timing(timers, contenders, buffers)
            self.timing.warnings += warnings
            if self.timing.on_wall and device.has_profiled and not warnings:
                self.timing.warnings.append(_SLOWED_LAUNCHES)
            try:
                self.timing.warm_up(count, least)
                # The first scatter would hide a change.
                return self._require_unchanged([self._inputs])
            except BaselineFailed as failure:
                self._case.drop_baseline(str(failure))
        self.warm_up(
            roles, new_values=new_values, wall_time=wall_time, profiling=profiling, calls=calls
        )

    def sample(self, reps: int | None = None) -> None:
        """Play a `heat` in this process: of `reps` rounds, or else until it has enough."""
        timing = self._warm_timing()
        contenders = {role: partial(self.take_turn, role) for role in timing.calls}
        self.heat = OpenHeat(dict(contenders), _heat_seconds(), stats.MIN_FOR_INTERVAL, reps)
        findings = self._case.device.watch()
        try:
            play([self.heat], patience())
            self.flags.has_been_timed = True
        except BaselineFailed:
            new_values = isinstance(timing.buffers, NewValues)
            self.warm_up(list(timing.calls), new_values=new_values, wall_time=timing.on_wall)
            self.sample(reps)
        finally:
            timing.warnings += findings()

    def take_turn(self, role: Role, core: int = 0) -> Turn:
        """Make some untimed calls of one contender, then some timed ones, and end idle.

        Raises `BaselineFailed` if the baseline raises, or has failed before.
        """
        if role is Role.BASELINE and self._case.baseline is None:
            raise BaselineFailed(_NO_BASELINE)
        with self._step():
            try:
                turn = self._turn(role, core)
            except BaselineFailed as failure:
                self._case.drop_baseline(str(failure))
                raise
            # The next turn's scatter would hide a change.
            is_constant = self._warm_timing().buffers.is_constant
            if self._is_scattered and is_constant and role is Role.IMPLEMENTATION:
                self._require_unchanged([self._inputs])
        return turn

    def _turn(self, role: Role, core: int) -> Turn:
        timing = self._warm_timing()
        calls = timing.calls[role]
        untimed, timed = calls.in_a_turn
        with leading_from(core) if self._case.device.backend == "cpu" else nullcontext():
            self._scatter_inputs()
            timing.call(role, min(untimed, 1), 0)
        for tries in range(1, _TRIES + 1):
            before = Contention.now()
            taken = timing.call(role, max(untimed - 1, 0), timed, keep=True)
            after = Contention.now()
            self._see_last_result(calls)
            lost = 0.0
            # What happens on the host has no part in a device's own time.
            if timing.on_wall:
                # Fresh pages are slow only once, unless the kernel asks for them on every call.
                has_faults = after.faults - before.faults > _FEW_FAULTS
                if has_faults and tries < _TRIES_WITH_FAULTS and not calls.always_faults:
                    continue
                calls.always_faults = has_faults
                # This spares the rivals a retake of the whole round after a moment's disturbance.
                if (lost := after.share_lost_since(before)) > LOST_SHARE and tries == 1:
                    continue
            sound = [sample for sample in taken if not sample.flaw]
            calls.sampled += len(taken)
            calls.dropped += len(taken) - len(sound)
            if sound:
                clocks = self._case.device.clocks
                clock = clocks.share(statistics.median(each.mhz for each in sound)) if clocks else 1
                return Turn(timing.timer.typical([each.ms for each in sound]), lost, clock)
        kind = RuntimeError if timing.on_wall else TimerFailed
        raise kind(f"the {timing.timer.name} timer gave no usable sample in {_TRIES} turns")

    def _see_last_result(self, calls: Calls) -> None:
        result, calls.last_result = calls.last_result, None
        is_ours = calls.contender.role is Role.IMPLEMENTATION
        if is_ours and calls.last_inputs and isinstance(calls.buffers, SameValues):
            self._checker.see_timed(calls.last_inputs, result)

    def _scatter_inputs(self) -> None:
        is_constant = isinstance(self._warm_timing().buffers, SameValues)
        if is_constant and not self._is_replayed and fits_arena(self._inputs):
            if not self._is_scattered:
                # Freed, they would be holes whose pages a fork has yet to copy.
                self._first_buffers, self._is_scattered = self._inputs.args, True
            self._scatter_again()

    def _scatter_again(self) -> None:
        if self._is_scattered:
            self._case.device.scatter(self._inputs)

    def free_buffers(self) -> None:
        """In a warm parent. Its forks put the inputs in an arena that all contenders share."""
        is_scattered = self._case.device.backend == "cpu" and not self.restores_inputs
        if is_scattered and has_shared_arena() and fits_arena(self._inputs):
            self._is_scattered = True
            self._scatter_again()

    def check_timed_inputs(self) -> None:
        """Raises `WrongResult` if the timed calls changed their inputs, or it has turned wrong."""
        self._scatter_again()
        with self._step():
            self._require_unchanged(self._timed_copies())
            self._checker.on_timed_inputs(self._inputs)

    def check_after_timing(self) -> None:
        """The same over many calls. Then on two more seeds, and as a model would call it."""
        with self._step():
            self._require_unchanged(self._timed_copies())
            seconds = BRIEF_HEAT_SECONDS if self._request.reps else _heat_seconds()
            self._checker.after_timing(self._inputs, seconds)

    def remembers_inputs(self) -> bool:
        """Whether the implementation seems quicker on values that it has seen."""
        with self._step():
            return remembers_inputs(self._case, self._impl, self._inputs)

    def resample_on_new_values(self, reps: int | None = None) -> None:
        """The new times replace the first, with a warning, unless they give the same speedup."""
        first, before = (self.timing, self.heat), self.speedup
        self.warm_up(new_values=True, wall_time=self._warm_timing().on_wall)
        self.sample(reps)
        assert self.heat is not None
        if len(self.heat.rounds) >= stats.MIN_FOR_INTERVAL and false_alarm(before, self.speedup):
            self.timing, self.heat = first
            return
        message = "It is quicker on inputs that it has seen, so each timed call got new values."
        self._case.warn("remembers_inputs", message)

    def fail(self, error: Exception) -> None:
        """End with what a step raised. A failed benchmark has no times."""
        is_misfit = type(error) is TypeError and " argument" in str(error)
        if is_misfit and (how := self._request.operation._how_it_calls(self.wl)):
            error.args = (f"{str(error).removesuffix(f'. {how}')}. {how}",)
        self.error = error
        self.timing = self.heat = None
        self.compile_ms = self.prepare_ms = None

    def _timed_copies(self) -> list[Inputs]:
        buffers = self.timing and self.timing.buffers
        return buffers.copies if isinstance(buffers, SameValues) else []

    def _require_unchanged(self, copies: list[Inputs]) -> None:
        for inputs in () if self._case.baseline_mutates else copies:
            self._checker.require_unchanged(inputs, "during timing, ")

    def _contenders(self, roles: Collection[Role]) -> list[Contender]:
        contenders = [self._impl] if Role.IMPLEMENTATION in roles else []
        if Role.BASELINE in roles and self._case.baseline:
            contenders.append(self._case.baseline)
        if not contenders:
            raise BaselineFailed(_NO_BASELINE)
        if not self._is_replayed:
            return contenders
        if self.pass_ == "backward":
            raise not_captured("a backward pass needs its forward pass, so time the full one")
        return [Replayed(each, self._case.device.capture) for each in contenders]

    @property
    def _is_replayed(self) -> bool:
        return self._request.timer == "graph" and self._case.device.backend != "cpu"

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
        gradients = framework.gradients(self._inputs.values)
        with keeping_flags(framework), gradients, self._compilations.alone():
            yield
