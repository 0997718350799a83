"""A simulated clock, and a simulated asynchronous card whose true times are known.

The card stands in for torch's own functions, so the real back-end modules run against it. Each
call is first bound to the signature of the real function. Tensors stay on the CPU.
"""

import inspect
from itertools import repeat
from types import SimpleNamespace

import torch

from kernels_benchmark_tools import measuring, protocol, sampler
from kernels_benchmark_tools.check import checker
from kernels_benchmark_tools.devices import VARIABLE, base, card, nvidia_smi
from kernels_benchmark_tools.timing import calls, preparation, timers
from tests.harness.support import softmax

L2_BYTES = 4096


class Clock:
    def __init__(self):
        self.ms = 0.0
        self.lost = lambda: 0.0

    def install(self, monkeypatch):
        monkeypatch.setattr(timers, "perf_counter_ns", lambda: self.read() * 1e6)
        for module in (calls, sampler, checker, preparation):
            monkeypatch.setattr(module, "perf_counter", lambda: self.read() / 1e3)
        # The real machine's other work and page faults have no bearing on this clock.
        quiet = SimpleNamespace(faults=0, share_lost_since=lambda _: self.lost())
        monkeypatch.setattr(protocol, "Contention", SimpleNamespace(now=lambda: quiet))
        # Real copies take no time on this clock, so measuring ceilings by it would never end.
        monkeypatch.setattr(measuring, "ceilings", lambda device, dtypes: None)
        return self

    def read(self):
        self.ms += 0.00005
        return self.ms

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
        self.cached, self.flushed_bytes, self.delays, self.selected = set(), set(), [], None
        self.allocated = self.peak = 1000
        monkeypatch.delenv(VARIABLE, raising=False)
        self._replace_torch(monkeypatch, backend)
        self._keep_tensors_on_cpu(monkeypatch)

    def queue(self, ms, stream="main"):
        self.free_at[stream] = max(self.free_at[stream], self.clock.ms) + ms
        return self.free_at[stream]

    def synchronize(self, device=None):
        self.clock.ms = max(self.clock.ms, *self.free_at.values()) + 0.003

    def kernel(self, ms, *, launch_ms=0.03, warm_ms=None, stream="main", synchronises=False):
        """Softmax. With `warm_ms`, it is quicker on a buffer that it has read since the flush."""

        def call(x):
            self.clock.ms += launch_ms
            warm = warm_ms is not None and x.data_ptr() in self.cached
            self.cached.add(x.data_ptr())
            self.queue(warm_ms if warm else ms, stream)
            self.peak = max(self.peak, self.allocated + 512)
            if synchronises:
                self.synchronize()
            return softmax(x)

        return call

    def _event(self, enable_timing=False):
        assert enable_timing
        event = SimpleNamespace()

        def elapsed_time(end):
            assert end.query(), "the end event has not been reached"
            glitch = next(self.glitches)
            return end.at - event.at if glitch is None else glitch

        event.record = lambda: setattr(event, "at", self.queue(self.event_ms))
        event.query = lambda: event.at <= self.clock.ms
        event.elapsed_time = elapsed_time
        return event

    def _sleep(self, cycles):
        self.delays.append(cycles / 1.5e6)
        self.queue(cycles / 1.5e6)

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
            stand_in(module, "_sleep", self._sleep)

    def _keep_tensors_on_cpu(self, monkeypatch):
        def scratch(size, dtype, device):
            def zero_():
                self.flushed_bytes.add(size * dtype.itemsize)
                self.cached.clear()
                self.queue(0.05)

            return SimpleNamespace(zero_=zero_)

        class Torch:
            empty = staticmethod(scratch)

            def __getattr__(self, name):
                return getattr(torch, name)

        def on_cpu(device, index):
            device.torch_device = torch.device("cpu")

        monkeypatch.setattr(card, "torch", Torch())
        monkeypatch.setattr(base.Device, "__init__", on_cpu)
        monkeypatch.setattr(nvidia_smi, "PROGRAM", "no-such-program")
        real = torch.autograd.profiler.profile
        monkeypatch.setattr(
            torch.autograd.profiler, "profile", lambda **kw: real(**kw | {"use_device": None})
        )
