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
from .devices.profiling import profile, profile_briefly
from .errors import BaselineFailed, describe
from .frameworks.base import TORCH, Arguments
from .frameworks.torch_compile import Compilations
from .operation import configured
from .protocol import Benchmark
from .request import Request
from .threads import count_working
from .timing.contender import Contender, Role, keeping_flags
from .timing.input_buffers import SameValues
from .traces import GENERATED_SUFFIX, PROFILED_CALLS, SLOW_CALL_MS
from .warnings import BenchmarkWarning

_COUNTED_MS, _MOST_COUNTED_CALLS = 5, 64
_SETTLING_MS, _MOST_SETTLING_CALLS = 30, 16
_PREFIXES = {Role.IMPLEMENTATION: "", Role.BASELINE: "baseline_"}
_OF_A_PEAK = ("peak_bytes", "peak_outside_bytes", "allocated_bytes")
FIELDS = [p + name for p in _PREFIXES.values() for name in (*_OF_A_PEAK, "threads_used", "call")]
"""Those of a record that are null until it is inspected."""


class Inspection:
    """It holds none of the benchmark's memory. A failure is a warning."""

    def __init__(self, request: Request, benchmark: Benchmark) -> None:
        assert benchmark.timing is not None
        self.found: dict[str, Any] = {}
        """Fields of the record."""
        self.table = ""
        self.warnings: list[BenchmarkWarning] = []
        self._request, self._wl, self._flags = request, benchmark.wl, benchmark.flags
        self._config, self._restores_inputs = benchmark.config, benchmark.restores_inputs
        self._call_ms = {role: each.call_ms for role, each in benchmark.timing.calls.items()}

    def run(self, trace: Path, folder: Path) -> None:
        """The `trace` goes in `folder`."""
        building = self._built(with_baseline=Role.BASELINE in self._call_ms)
        with self._trying("no_profile", "profile"), building as (impl, baseline, buffers):
            for contender in filter(None, (baseline, impl)):
                self._measure_peak(contender, buffers)
                if self._request.device.backend == "cpu":
                    self._count_threads(contender, buffers)
            # Torch's profiler sees nothing of another framework.
            if self._request.framework is TORCH:
                self._profile(impl, buffers, trace, folder)
            if self._request.framework is TORCH and baseline:
                with suppress(BaselineFailed):
                    self.found["baseline_call"] = self._shortest_call(baseline, buffers)

    def measure_peak(self) -> None:
        """In place of `run`: only the implementation's peak memory."""
        building = self._built(with_baseline=False)
        with self._trying("no_peak", "peak memory"), building as (impl, _, buffers):
            self._measure_peak(impl, buffers)

    @contextmanager
    def _trying(self, code: str, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - profilers fail by driver, permission and more
            message = f"The {what} is unavailable: {describe(error)}"
            self.warnings.append(BenchmarkWarning(code, message))

    @contextmanager
    def _built(
        self, *, with_baseline: bool
    ) -> Iterator[tuple[Contender, Contender | None, SameValues]]:
        framework = self._request.framework
        with keeping_flags(framework), Compilations(self._wl, warn=lambda *_: None).alone():
            case = WorkloadCase(self._request, self._wl)
            impl = case.build_implementation(self._flags)
            impl.kernel = configured(impl.kernel, self._config)
            if with_baseline:
                case.build_baseline()
            inputs = framework.copy(case.draw())
            buffers = SameValues(framework, inputs, restore=self._restores_inputs, cold=False)
            with framework.gradients(inputs.values):
                yield impl, case.baseline, buffers

    def _profile(self, impl: Contender, buffers: SameValues, trace: Path, folder: Path) -> None:
        request, call_ms = self._request, self._call_ms[impl.role]
        with impl.turn() as call:
            calls = _arguments(impl, buffers, 1 if call_ms > SLOW_CALL_MS else PROFILED_CALLS)
            name, device = request.impl_name, request.device
            self.table, found = profile(device, name, call, calls, trace, folder)
        del calls
        self.found |= found
        if call_ms * PROFILED_CALLS < _SETTLING_MS:
            self.found["call"] = self._shortest_call(impl, buffers)
        with self._trying("no_profile", "compiler's report"), impl.turn() as call:
            one = self.found["call"]
            code = one and add_compiled(one, lambda: call(*_arguments(impl, buffers, 1)[0]))
            if code and not request.operation._is_private:
                one["generated"] = trace.with_suffix(GENERATED_SUFFIX).as_posix()
                (folder / one["generated"]).write_text(code, encoding="utf-8")

    def _shortest_call(self, contender: Contender, buffers: SameValues) -> object:
        """The first few under the profiler meet fresh pages, and can be ten times slower."""
        count = min(math.ceil(_SETTLING_MS / self._call_ms[contender.role]), _MOST_SETTLING_CALLS)
        with contender.turn() as call:
            calls = _arguments(contender, buffers, count)
            return profile_briefly(self._request.device, call, calls)

    def _measure_peak(self, contender: Contender, buffers: SameValues) -> None:
        def lead_in() -> Callable[[], object]:
            return partial(contender.timed, *contender.arguments(buffers.take(1)[0]))

        with self._trying("no_peak", f"{contender.role.value}'s peak memory"), contender.turn():
            # A first call may compile, or set up a workspace that it keeps.
            lead_in()()
            peak = self._request.device.peak(lead_in)
            # Another framework makes no tensors, so only memory outside them says anything.
            if peak and (contender.framework is TORCH or peak.outside):
                names = (_PREFIXES[contender.role] + name for name in _OF_A_PEAK)
                self.found.update(zip(names, peak, strict=True))

    def _count_threads(self, contender: Contender, buffers: SameValues) -> None:
        wanted = math.ceil(_COUNTED_MS / self._call_ms[contender.role])
        with contender.turn() as call:
            calls = _arguments(contender, buffers, min(wanted, _MOST_COUNTED_CALLS))

            def work() -> None:
                for args in calls:
                    call(*args)

            self.found[f"{_PREFIXES[contender.role]}threads_used"] = count_working(work)


def _arguments(contender: Contender, buffers: SameValues, calls: int) -> list[Arguments]:
    return [contender.arguments(each) for each in buffers.take(min(calls, buffers.max_batch))]
