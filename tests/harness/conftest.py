from importlib.util import find_spec
from pathlib import Path

import pytest

if find_spec("torch") is None:
    collect_ignore_glob = ["*.py"]


def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).parent):
        item.add_marker(pytest.mark.torch)


@pytest.fixture
def bench(request, tmp_path, monkeypatch):
    """Runs benchmarks in a scratch folder, on one thread: two crawl on a loaded machine.

    Times decide how often a kernel is called. So unless the test has a `clock` or is marked
    `real_clock` or `alone`, every call seems to take 8 ms, which makes for few calls.
    """
    import torch

    from kernels_benchmark_tools.devices import VARIABLE
    from kernels_benchmark_tools.frameworks import torch_flags as flags
    from tests.harness.simulation import Clock
    from tests.harness.support import run

    is_real = any(map(request.node.get_closest_marker, ("real_clock", "alone")))
    if not is_real and "clock" not in request.fixturenames:
        Clock(tick_ms=4).install(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(VARIABLE, "cpu")
    before = flags.read()
    torch.set_num_threads(1)
    yield run
    flags.apply(before)


@pytest.fixture
def under_builder(monkeypatch):
    """The log is then the one that a page shows."""
    monkeypatch.setenv("KERNELS_BENCHMARK_BRIEF", "1")


@pytest.fixture
def no_profile(monkeypatch):
    """For tests of the check alone. A profile of a kernel with many steps takes seconds."""
    monkeypatch.setattr("kernels_benchmark_tools.inspection.Inspection.run", lambda *_: None)


@pytest.fixture
def clock(monkeypatch):
    """Replaces the harness's clock, so that times are exact whatever the machine is doing."""
    from tests.harness.simulation import Clock

    return Clock().install(monkeypatch)


@pytest.fixture
def simulate(bench, monkeypatch, clock):
    from tests.harness.simulation import SimulatedCard

    return lambda backend="cuda", **options: SimulatedCard(monkeypatch, clock, backend, **options)
