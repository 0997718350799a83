"""The accelerator back ends, against a simulated card. None of this touches real hardware."""

import ast
import platform
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from pytest import approx
from torch.autograd.profiler_util import FunctionEvent

import kernels_benchmark_tools
from kernels_benchmark_tools.devices import VARIABLE, resolve
from kernels_benchmark_tools.devices.host import Load
from tests.harness.simulation import L2_BYTES
from tests.harness.support import codes, message, operation, softmax
from tests.simulated_nvml import Card


@pytest.mark.parametrize("backend", ["cuda", "rocm"])
@pytest.mark.parametrize("true_ms", [0.0015, 0.1, 30.0])
def test_device_time_hides_the_launch_and_wall_time_shows_it(bench, simulate, backend, true_ms):
    card = simulate(backend)
    record = bench(operation(baseline=card.kernel(2 * true_ms)), card.kernel(true_ms))
    assert record["lat_ms"]["p50"] == approx(true_ms, rel=0.001)
    assert record["wall_ms"]["p50"] == approx(0.03 + true_ms + 0.003, rel=0.01)
    assert record["speedup"]["value"] == approx(2, rel=0.001)
    assert (record["protocol"]["timer"], record["protocol"]["launch_hidden"]) == ("device", True)
    assert (record["env"]["backend"], record["env"]["gpu"]) == (backend, "Card A")
    assert record["env"]["sm"] == {"cuda": "9.0", "rocm": "gfx942"}[backend]
    assert (record["wl"]["dtype"], record["wl"]["device"]) == ("bfloat16", "cuda")
    assert record["peak_bytes"] == 512
    assert codes(record) == {"no_profile"}


@pytest.mark.parametrize("persists", [False, True])
@pytest.mark.parametrize("true_ms", [0.0015, 1.0])
def test_every_call_is_cold_and_pays_for_no_dirty_line(bench, simulate, true_ms, persists):
    card = simulate()
    kernel = card.kernel(true_ms, warm_ms=true_ms / 2, persists=persists)
    record = bench(operation(baseline=kernel), kernel)
    assert [record["lat_ms"][end] for end in ("min", "max")] == approx([true_ms] * 2, rel=0.001)
    assert (record["protocol"]["batch"], record["protocol"]["cold_cache"]) == (1, True)
    assert card.flushed_bytes == {2 * L2_BYTES}


def test_slow_xpu_events_are_subtracted_and_batched(bench, simulate):
    card = simulate("xpu", event_ms=0.12)
    kernel = card.kernel(0.02, launch_ms=0.005)
    record = bench(operation(baseline=kernel), kernel)
    assert record["lat_ms"]["p50"] == approx(0.02, rel=0.01)
    assert record["protocol"]["empty_timer_ms"] == approx(0.12)
    assert record["protocol"]["batch"] >= 50
    assert not record["protocol"]["launch_hidden"]
    assert (record["env"]["backend"], record["env"]["gpu"]) == ("xpu", "Card A")


def test_mps_work_that_ends_only_at_synchronise_gets_its_true_time(bench, simulate):
    card = simulate("mps")
    record = bench(operation(baseline=card.kernel(10)), card.kernel(5), dtype="float32")
    assert record["lat_ms"]["p50"] == approx(5.033, rel=0.001)
    assert record["protocol"]["timer"] == "wall"
    assert record["env"]["gpu"] == record["env"]["cpu"] != ""
    assert record["peak_bytes"] is not None


def test_a_profile_without_device_work_is_unavailable_not_zero(bench, simulate):
    card = simulate()
    record = bench(operation(baseline=card.kernel(1.0)), card.kernel(1.0))
    assert (record["ok"], record["profile"], record["trace"]) == (True, [], None)
    assert "no work on the device" in message(record, "no_profile")


def test_operators_timed_by_events_are_not_a_profile_of_kernels(bench, simulate, monkeypatch):
    card = simulate()
    for total in ("self_device_time_total", "device_time_total"):
        monkeypatch.setattr(FunctionEvent, total, 5.0)
    record = bench(operation(baseline=card.kernel(1.0)), card.kernel(1.0))
    assert "no work on the device" in message(record, "no_profile")


@pytest.mark.parametrize(
    ("visible", "variable", "argument"),
    [
        (["Card B"], None, None),
        (["Card A", "Card B"], None, "cuda:1"),
        (["Card A", "Card B"], "cuda:1", None),
        (["Card A", "Card B"], "cuda:1", "cuda"),
    ],
    ids=["hidden by CUDA_VISIBLE_DEVICES", "argument", "variable", "both"],
)
def test_the_card_in_use_is_named_and_watched(
    bench, simulate, monkeypatch, visible, variable, argument
):
    card = simulate(names=visible)
    card.cards[-1].processes = 2
    card.cards.insert(0, Card("A hidden card", "hidden", processes=5))
    monkeypatch.setenv(VARIABLE, variable or "")
    record = bench(operation(baseline=card.kernel(1)), card.kernel(1), device=argument)
    assert record["env"]["gpu"] == visible[card.selected] == "Card B"
    assert "2 processes" in message(record, "busy_device")


@pytest.mark.parametrize("uuid", ["whole/1", "whole"], ids=["by its own id", "by its card's"])
def test_a_slice_has_its_cards_clock_and_not_its_neighbours_processes(simulate, uuid):
    card = simulate()
    card.cards[:] = [Card("A100", "whole", slices=["1g.5gb", "3g.20gb"], processes=2)]
    device = resolve()
    device.properties.uuid = uuid
    assert device.watch()() == []
    assert device.clocks.share() == 1


def test_a_card_that_nvml_cannot_read_is_timed_with_a_warning(bench, simulate):
    card = simulate()
    card.cards.clear()
    record = bench(operation(baseline=card.kernel(1)), card.kernel(1))
    assert record["lat_ms"]["p50"] == approx(1)
    assert "NVML could not read" in message(record, "no_clocks")


@pytest.mark.parametrize(
    ("present", "asked", "found"),
    [("rocm", "cuda", "rocm"), ("rocm", "rocm", "rocm"), ("cuda", "cpu", "cpu")],
)
def test_the_device_can_be_chosen(simulate, present, asked, found):
    simulate(present)
    assert resolve(asked).backend == found


@pytest.mark.parametrize("asked", ["rocm", "xpu", "mps", "cuda:1"])
def test_an_absent_device_is_a_skip(simulate, capsys, asked):
    simulate("cuda")
    with pytest.raises(SystemExit) as stop:
        resolve(asked)
    assert stop.value.code == 77
    assert f"asks for {asked}" in capsys.readouterr().err.splitlines()[-1]


def test_only_the_device_modules_and_the_flags_name_cuda():
    package = Path(kernels_benchmark_tools.__file__).parent
    naming = {
        path.relative_to(package).parts[0]
        for path in package.rglob("*.py")
        if path.name not in ("torch_flags.py", "torch_state.py", "jax.py", "solution.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if "cuda" in (getattr(node, "value", None), getattr(node, "attr", None))
    }
    # Building .cu sources asks torch about its toolchain. JAX and FlashInfer have their own names.
    assert naming - {"native"} == {"devices"}


def test_other_work_and_quotas_on_the_cpu_are_warnings():
    start = Load(at=0, cores=2, busy_seconds=0, own_seconds=0, throttled_periods=4)
    assert Load(1, 2, 2.0, 1.9, 4).warnings_since(start) == []
    found = Load(1, 2, 2.0, 1.0, 5).warnings_since(start)
    assert [warning.code for warning in found] == ["busy_device", "throttled"]


def test_cpu_peak_memory_counts_temporaries(bench):
    op = operation(cols=1024)
    assert bench(op, softmax)["peak_bytes"] == 4 * 1024 * 4
    assert bench(op, lambda x: softmax(x + 0))["peak_bytes"] == 2 * 4 * 1024 * 4


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="a setting of glibc's")
def test_the_cpu_allocator_keeps_large_blocks():
    script = """
import resource, torch
from kernels_benchmark_tools.devices import resolve

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    torch.ones(10 * 2**20)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

torch.set_num_threads(1)
resolve("cpu").activate()
print(sorted(faults() for _ in range(31))[15])
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 10


def test_torch_has_the_properties_that_the_back_ends_read():
    stubs = ast.parse((Path(torch.__file__).parent / "_C" / "__init__.pyi").read_text())
    fields = {
        node.name: {item.target.id for item in node.body if isinstance(item, ast.AnnAssign)}
        for node in stubs.body
        if isinstance(node, ast.ClassDef)
    }
    wanted = {"name", "major", "minor", "uuid", "gcnArchName", "L2_cache_size"}
    assert wanted <= fields["_CudaDeviceProperties"]
    assert {"name", "has_fp64", "last_level_cache_size"} <= fields["_XpuDeviceProperties"]
