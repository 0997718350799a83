"""Peak memory, working threads and the profile of a benchmark that has passed.

On a card the profiler's hooks stay, and slow every later launch. So this waits until all is timed,
and builds the implementation and its inputs anew.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from .check.case import WorkloadCase
from .compiled import add_compiled
from .devices.base import Peak
from .devices.profiling import Profile, profile, profile_briefly
from .errors import BaselineFailed, describe
from .frameworks.base import Arguments
from .frameworks.pytorch import TORCH
from .frameworks.torch_compile import Compilations
from .operation import configured
from .protocol import Benchmark
from .request import Request
from .threads import count_working
from .timing.contender import Contender, Role, keeping_flags
from .timing.input_buffers import SameValues
from .traces import GENERATED_SUFFIX
from .warnings import BenchmarkWarning

PROFILED_CALLS = 3
SLOW_CALL_MS = 50
_COUNTED_MS, _MOST_COUNTED_CALLS = 5, 64


class Inspection:
    """It holds none of the benchmark's memory. A failure is a warning."""

    def __init__(self, request: Request, benchmark: Benchmark) -> None:
        assert benchmark.timing is not None
        calls = benchmark.timing.calls
        self.wl = benchmark.wl
        self.peaks: dict[Role, Peak | None] = dict.fromkeys(calls)
        self.threads: dict[Role, int | None] = dict.fromkeys(calls)
        self.profiled = Profile()
        self.baseline_call: dict[str, Any] | None = None
        self.warnings: list[BenchmarkWarning] = []
        self._request, self._flags, self._config = request, benchmark.flags, benchmark.config
        self._restores_inputs = benchmark.restores_inputs
        self._call_ms = {role: each.call_ms for role, each in calls.items()}

    def run(self, trace: Path, folder: Path) -> None:
        """The `trace` goes in `folder`."""
        try:
            with self._built(with_baseline=Role.BASELINE in self.peaks) as built:
                self._run(*built, trace, folder)
        except Exception as error:  # noqa: BLE001 - profilers fail by driver, permission and more
            message = f"The profile is unavailable: {describe(error)}"
            self.warnings.append(BenchmarkWarning("no_profile", message))

    def measure_peak(self) -> None:
        """In place of `run`: only the implementation's peak memory."""
        try:
            with self._built(with_baseline=False) as (impl, _, buffers):
                self._measure_peak(impl, buffers)
        except Exception as error:  # noqa: BLE001 - it has passed, and its times stand
            message = f"The peak memory is unavailable: {describe(error)}"
            self.warnings.append(BenchmarkWarning("no_peak", message))

    @contextmanager
    def _built(
        self, *, with_baseline: bool
    ) -> Iterator[tuple[Contender, Contender | None, SameValues]]:
        framework = self._request.framework
        with keeping_flags(framework), Compilations(self.wl, warn=lambda *_: None).alone():
            case = WorkloadCase(self._request, self.wl)
            impl = case.build_implementation(self._flags)
            impl.kernel = configured(impl.kernel, self._config)
            if with_baseline:
                case.build_baseline()
            inputs = framework.copy(case.draw())
            buffers = SameValues(framework, inputs, restore=self._restores_inputs, cold=False)
            with framework.gradients(inputs.values):
                yield impl, case.baseline, buffers

    def _run(
        self,
        impl: Contender,
        baseline: Contender | None,
        buffers: SameValues,
        trace: Path,
        folder: Path,
    ) -> None:
        request = self._request
        for contender in filter(None, (baseline, impl)):
            self._measure_peak(contender, buffers)
            if request.device.backend == "cpu":
                self._count_threads(contender, buffers)
        if request.framework is not TORCH:
            # Torch's profiler sees nothing of another framework.
            return
        with impl.turn() as call:
            calls = self._profiled_calls(impl, buffers)
            self.profiled = profile(request.device, request.impl_name, call, calls, trace, folder)
            del calls
            if found := self.profiled.call:
                code = add_compiled(found, lambda: call(*impl.arguments(buffers.take(1)[0])))
                if code and not request.operation._is_private:
                    path = trace.with_suffix(GENERATED_SUFFIX)
                    (folder / path).write_text(code, encoding="utf-8")
                    found["generated"] = path.as_posix()
        if baseline:
            with suppress(BaselineFailed), baseline.turn() as call:
                calls = self._profiled_calls(baseline, buffers)
                self.baseline_call = profile_briefly(request.device, call, calls).call

    def _profiled_calls(self, contender: Contender, buffers: SameValues) -> list[Arguments]:
        is_slow = self._call_ms[contender.role] > SLOW_CALL_MS
        count = 1 if is_slow else min(PROFILED_CALLS, buffers.max_batch)
        return [contender.arguments(each) for each in buffers.take(count)]

    def _measure_peak(self, contender: Contender, buffers: SameValues) -> None:
        def lead_in() -> Callable[[], object]:
            return partial(contender.timed, *contender.arguments(buffers.take(1)[0]))

        try:
            with contender.turn():
                # A first call may compile, or set up a workspace that it keeps.
                lead_in()()
                # The profiler would complain of seeing that call's gradients freed.
                buffers.take(1)
                peak = self._request.device.peak(lead_in)
            # Another framework makes no tensors, so only memory outside them says anything.
            if contender.framework is TORCH or (peak and peak.outside):
                self.peaks[contender.role] = peak
        except Exception as error:  # noqa: BLE001 - on a CPU it takes the profiler
            message = f"The {contender.role.value}'s peak memory is unavailable: {describe(error)}"
            self.warnings.append(BenchmarkWarning("no_peak", message))

    def _count_threads(self, contender: Contender, buffers: SameValues) -> None:
        wanted = math.ceil(_COUNTED_MS / self._call_ms[contender.role])
        taken = buffers.take(min(wanted, _MOST_COUNTED_CALLS, buffers.max_batch))
        with contender.turn() as call:
            calls = [contender.arguments(each) for each in taken]

            def work() -> None:
                for args in calls:
                    call(*args)

            self.threads[contender.role] = count_working(work)
