"""A simulated clock, and a simulated asynchronous card whose true times are known.

The card stands in for torch's own functions, so the real back-end modules run against it. Each
call is first bound to the signature of the real function. Tensors stay on the CPU.

It has the faults that an H200 showed:

- Events read 1 µs too long, even after an empty pair is taken off.
- A kernel that follows a flush by writing pays for the dirty lines.
- A profile loses its first kernels.
- After the first profile, launches are a third slower.
- Heavy work lowers the clock. NVML shows that late, and its flag stays on after the recovery.
"""

import inspect
import math
import sys
import tempfile
import warnings
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace

import torch

from kernels_benchmark_tools import nvml, protocol, recording, sampler
from kernels_benchmark_tools.devices import (
    VARIABLE,
    base,
    card,
    cuda,
    kineto,
    self_test,
)
from tests import simulated_nvml
from tests.harness.support import softmax

L2_BYTES = 4096
FULL_MHZ, CAPPED_MHZ = 1980, 1545
EVENT_EXCESS_MS, DIRTY_FACTOR, PROFILED_FACTOR = 0.001, 1.29, 4 / 3
BURST_MS, RECOVERY_MS, NVML_LAG_MS, FLAG_MS = 60, 140, 75, 550
SPIN = "at::cuda::(anonymous namespace)::spin_kernel(long)"


class Clock:
    """Each reading takes `tick_ms`. Nothing else takes time, unless it says so."""

    def __init__(self, tick_ms=0.00005):
        self.ms, self.tick_ms = 0.0, tick_ms
        self.lost = lambda: 0.0

    def install(self, monkeypatch):
        readers = {
            "perf_counter": lambda: self.read() / 1e3,
            "perf_counter_ns": lambda: self.read() * 1e6,
        }
        for name, module in list(sys.modules.items()):
            if name.startswith("kernels_benchmark_tools.") and not name.endswith(".clock"):
                for reader in readers.keys() & vars(module).keys():
                    monkeypatch.setattr(module, reader, readers[reader])
        # The real machine's other work and page faults have no bearing on this clock.
        quiet = SimpleNamespace(faults=0, share_lost_since=lambda _: self.lost())
        monkeypatch.setattr(protocol, "Contention", SimpleNamespace(now=lambda: quiet))
        # Real copies take no time on this clock, so measuring ceilings by it would never end.
        monkeypatch.setattr(recording, "ceilings", lambda *_, **__: None)
        monkeypatch.setattr(sampler, "time", SimpleNamespace(sleep=self.sleep))
        return self

    def read(self):
        self.ms += self.tick_ms
        return self.ms

    def sleep(self, seconds):
        self.ms += 1e3 * seconds

    def taking(self, ms, function=softmax):
        """`function`, taking `ms` of host time, or `ms()`."""

        def call(*args):
            self.ms += ms() if callable(ms) else ms
            return function(*args)

        return call


def properties(name):
    return SimpleNamespace(
        name=name,
        uuid=f"uuid-of-{name.replace(' ', '-')}",
        major=9,
        minor=0,
        gcnArchName="gfx942:sramecc+:xnack-",
        L2_cache_size=L2_BYTES,
        last_level_cache_size=L2_BYTES,
        has_fp64=False,
    )


class SimulatedCard:
    """Work is queued on a stream, and the host learns of its end only by synchronising."""

    def __init__(self, monkeypatch, clock, backend, names=("Card A",), event_ms=0.002):
        self.clock, self.event_ms, self.names = clock, event_ms, names
        self.free_at = {"main": 0.0, "side": 0.0}
        self.glitches = repeat(None)
        self.lost_kernels, self.stamp_scale, self.can_profile = 2, 1.0, True
        self.cached, self.persisting, self.is_dirty = set(), set(), False
        self.flushed_bytes, self.delays, self.selected = set(), [], None
        self.allocated = self.peak = 1000
        self.profiles, self.stream, self.in_capture = 0, "main", False
        self.cards = [simulated_nvml.Card(name, properties(name).uuid) for name in names]
        self._events, self._correlation, self._graph = None, 0, None
        self._hot_from = self._hot_until = self._capped_from = self._capped_until = -math.inf
        monkeypatch.delenv(VARIABLE, raising=False)
        self._replace_torch(monkeypatch, backend)
        self._keep_tensors_on_cpu(monkeypatch)
        self._replace_profiler(monkeypatch)
        self._replace_libraries(monkeypatch)

    def launch(self, name, ms, launch_ms=0.004, stream="main"):
        if self._graph is not None and stream == "main":
            self._graph.append((name, ms))
            return
        self._api_call("cudaLaunchKernel", launch_ms)
        self._run(name, ms, stream)

    def synchronize(self, device=None):
        if self._graph is not None:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        self._api_call("cudaDeviceSynchronize", 0)
        self.clock.ms = max(self.clock.ms, *self.free_at.values()) + 0.003

    def kernel(self, ms, *, launch_ms=0.03, warm_ms=None, stream="main", **options):
        """Softmax. With `warm_ms`, it is quicker on a buffer that it has read since the flush.

        It `waits` for the card first, `persists` in the cache, or is `heavy` on power. On the
        side stream it may be `in_step`, which is to wait for the main one.
        """

        def call(x):
            if options.get("waits"):
                self.synchronize()
            if options.get("in_step"):
                self.free_at[stream] = max(self.free_at.values())
            warm = warm_ms is not None and x.data_ptr() in self.cached | self.persisting
            (self.persisting if options.get("persists") else self.cached).add(x.data_ptr())
            factor = (DIRTY_FACTOR if self.is_dirty else 1) * FULL_MHZ / self._mhz()
            self.is_dirty = False
            self.launch("softmax", (warm_ms if warm else ms) * factor, launch_ms, stream)
            if options.get("heavy"):
                self._heat_up(self.free_at[stream] - ms, self.free_at[stream])
            self.peak = max(self.peak, self.allocated + 512)
            return softmax(x)

        return call

    def read_clock(self):
        """As NVML gives it."""
        then = self.clock.ms - NVML_LAG_MS
        is_flagged = self._capped_from <= then <= self._capped_until + FLAG_MS
        return self._mhz(then), 0x04 if is_flagged else 0

    def _mhz(self, at=None):
        at = max(self.clock.ms, self.free_at["main"]) if at is None else at
        is_capped = self._capped_from <= at <= self._capped_until + RECOVERY_MS
        return CAPPED_MHZ if is_capped else FULL_MHZ

    def _heat_up(self, start, end):
        if start > self._hot_until + RECOVERY_MS:
            self._hot_from = start
        self._hot_until = end
        if end > self._hot_from + BURST_MS:
            self._capped_from, self._capped_until = self._hot_from + BURST_MS, end

    def _api_call(self, name, ms):
        start = self.clock.ms
        self.clock.ms += ms * (PROFILED_FACTOR if self.profiles else 1)
        self._correlation += 3
        self._record(name, "CPU", start, self.clock.ms)

    def _run(self, name, ms, stream="main"):
        end = self._queue(ms, stream)
        self._record(name, "CUDA", end - ms, end)

    def _queue(self, ms, stream="main"):
        self.free_at[stream] = max(self.free_at[stream], self.clock.ms) + ms
        return self.free_at[stream]

    def _record(self, name, kind, start, end):
        if self._events is not None:
            # The card's clock is not the host's.
            scale, skew = (self.stamp_scale, 7) if kind == "CUDA" else (1, 9)
            times = [round((ms * scale + skew) * 1e6) for ms in (start, end)]
            self._events.append(kineto_event(name, kind, self._correlation, *times))

    def _event(self, enable_timing=False):
        assert enable_timing
        event = SimpleNamespace()

        def record():
            event.work, event.at = self._correlation, self._queue(self.event_ms)

        def elapsed_time(end):
            assert end.query(), "the end event has not been reached"
            excess = EVENT_EXCESS_MS if end.work > event.work else 0
            glitch = next(self.glitches)
            return end.at - event.at + excess if glitch is None else glitch

        event.record, event.elapsed_time = record, elapsed_time
        event.query = lambda: event.at <= self.clock.ms
        return event

    def _sleep(self, cycles):
        self.delays.append(cycles / 1e3 / FULL_MHZ)
        self.launch(SPIN, 0.0006 + cycles / 1e3 / self._mhz())

    def _new_graph(self):
        def replay():
            self._api_call("cudaGraphLaunch", 0.009)
            for name, ms in graph.nodes:
                self._run(name, ms)

        graph = SimpleNamespace(nodes=[], replay=replay)
        return graph

    @contextmanager
    def _capture(self, graph, pool=None):
        """As torch's, a capture that fails leaves its stream current and its generator stuck."""
        self.synchronize()
        self._graph, self.stream, self.in_capture = graph.nodes, "capture", True
        try:
            yield
        except RuntimeError:
            raise RuntimeError("CUDA error: operation failed due to a previous error")  # noqa: B904
        finally:
            self._graph = None
        self.stream, self.in_capture = "main", False
        if not graph.nodes:
            warnings.warn("The CUDA Graph is empty.", stacklevel=1)

    def _replace_torch(self, monkeypatch, backend):
        def stand_in(module, name, fake):
            signature = inspect.signature(getattr(module, name))

            def call(*args, **kwargs):
                signature.bind(*args, **kwargs)
                return fake(*args, **kwargs)

            monkeypatch.setattr(module, name, call)

        for module in (torch.cuda, torch.xpu, torch.backends.mps):
            stand_in(module, "is_available", lambda: False)
        if backend == "mps":
            stand_in(torch.backends.mps, "is_available", lambda: True)
            stand_in(torch.mps, "synchronize", self.synchronize)
            stand_in(torch.mps, "empty_cache", lambda: None)
            stand_in(torch.mps, "current_allocated_memory", lambda: self.peak)
            monkeypatch.delattr(torch.mps, "Event")
            return
        module = torch.xpu if backend == "xpu" else torch.cuda
        monkeypatch.setattr(torch.version, "hip", "6.4" if backend == "rocm" else None)
        monkeypatch.setattr(torch.version, "cuda", "12.8" if backend == "cuda" else None)
        for name, fake in {
            "is_available": lambda: True,
            "device_count": lambda: len(self.names),
            "current_device": lambda: 0,
            "set_device": lambda index: setattr(self, "selected", index),
            "get_device_properties": lambda index: properties(self.names[index]),
            "synchronize": self.synchronize,
            "empty_cache": lambda: None,
            "memory_allocated": lambda index: self.allocated,
            "max_memory_allocated": lambda index: self.peak,
            "reset_peak_memory_stats": lambda index: setattr(self, "peak", self.allocated),
            "Event": self._event,
        }.items():
            stand_in(module, name, fake)
        if backend != "xpu":
            for name, fake in {
                "_sleep": self._sleep,
                "graph": self._capture,
                "graph_pool_handle": lambda: (0, 1),
                "current_stream": lambda: self.stream,
                "set_stream": lambda stream: setattr(self, "stream", stream),
                "stream": lambda stream: nullcontext(),
            }.items():
                stand_in(module, name, fake)
            monkeypatch.setattr(module, "CUDAGraph", self._new_graph)

    def _keep_tensors_on_cpu(self, monkeypatch):
        def scratch(size, dtype, device):
            def flush(name, *, writes):
                self.flushed_bytes.add(size * dtype.itemsize)
                self.cached.clear()
                self.is_dirty = writes
                self.launch(name, 0.035)

            return SimpleNamespace(
                max=lambda: flush("reduce_kernel", writes=False),
                zero_=lambda: flush("fill_kernel", writes=True),
            )

        def empty(size, dtype, device):
            if size < 2**26:
                return torch.empty(size, dtype=dtype, device=device)
            return SimpleNamespace(copy_=lambda source: self.launch("Memcpy DtoD", size / 2e9))

        class Torch:
            def __getattr__(self, name):
                return {"zeros": scratch, "empty": empty}.get(name) or getattr(torch, name)

        def on_cpu(device, index):
            device.torch_device = torch.device("cpu")

        monkeypatch.setattr(card, "torch", Torch())
        monkeypatch.setattr(base.Device, "__init__", on_cpu)

    def _replace_profiler(self, monkeypatch):
        real = torch.autograd.profiler.profile

        @contextmanager
        def on_the_card():
            if not self.can_profile:
                raise AssertionError("Legacy CUDA profiling requires use_cpu=True")
            events = self._events = []
            try:
                yield SimpleNamespace(kineto_results=SimpleNamespace(events=lambda: events))
            finally:
                self._events = None
            for event in [e for e in events if e.device_type().name != "CPU"][: self.lost_kernels]:
                events.remove(event)

        def profile(**options):
            inspect.signature(real).bind(**options)
            self.profiles += bool(options["use_device"])
            if options.get("use_cpu", True):
                return real(**options | {"use_device": None})
            return on_the_card()

        monkeypatch.setattr(torch.autograd.profiler, "profile", profile)
        monkeypatch.setattr(kineto, "profiled", set())

    def _replace_libraries(self, monkeypatch):
        driver = SimpleNamespace(cuCtxResetPersistingL2Cache=self.persisting.clear)
        monkeypatch.setattr(cuda, "_driver", lambda: driver)
        install_nvml(monkeypatch, self.cards, clock=self.read_clock)
        self.cache = tempfile.TemporaryDirectory()
        monkeypatch.setattr(self_test, "user_cache", lambda: Path(self.cache.name))


def install_nvml(monkeypatch, cards, **options):
    simulated_nvml.install(cards, setattr=monkeypatch.setattr, **options)
    monkeypatch.setattr(nvml, "_library", cache(nvml._library.__wrapped__))


def kineto_event(name, kind, correlation, start_ns, end_ns):
    """With the methods of torch's `_KinetoEvent`."""
    return SimpleNamespace(
        name=lambda: name,
        device_type=lambda: getattr(torch.autograd.DeviceType, kind),
        correlation_id=lambda: correlation,
        start_ns=lambda: start_ns,
        end_ns=lambda: end_ns,
    )
