"""Ceilings are measured once, and kept. How true they are is for `benchmarks/ceilings.py`."""

import json

import pytest

from kernels_benchmark_tools.devices import ceilings
from kernels_benchmark_tools.devices.cpu import Cpu
from kernels_benchmark_tools.warnings import BenchmarkWarning
from tests.harness.support import operation, softmax

pytestmark = pytest.mark.real_clock


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(ceilings, "_MOST_SET", 2**16)
    monkeypatch.setattr(ceilings, "_MOST_SIDE", 128)
    monkeypatch.setattr(Cpu, "watch", lambda self: list)
    return tmp_path / "cache"


def in_a_new_process(bench, **options):
    ceilings._known.clear()
    return bench(operation(bytes=2048), softmax, **options)["ceilings"]


def test_they_are_measured_once_and_extended_for_a_new_dtype(bench, cache):
    assert bench(operation(), softmax)["ceilings"] is None
    first = in_a_new_process(bench)
    assert [size for size, _ in first["bandwidth"]] == [4096, 8192, 16384, 32768, 65536]
    assert (first["method"], list(first["arithmetic"])) == (ceilings.METHOD, ["float32"])
    assert in_a_new_process(bench) == first
    second = in_a_new_process(bench, dtype="float64")
    assert second["bandwidth"] == first["bandwidth"]
    assert second["arithmetic"].keys() == {"float32", "float64"}


@pytest.mark.parametrize("damage", ["", "[]", '{"bandwidth": [[1, 0]], "arithmetic": {}}'])
def test_a_damaged_file_is_measured_anew(bench, cache, damage):
    in_a_new_process(bench)
    (path,) = cache.rglob("*.json")
    path.write_text(damage)
    assert in_a_new_process(bench) == json.loads(path.read_text())


def test_those_that_other_work_disturbed_are_marked_and_not_kept(bench, cache, monkeypatch):
    busy = [BenchmarkWarning("busy_device", "Other work.")]
    monkeypatch.setattr(Cpu, "watch", lambda self: lambda: busy)
    assert in_a_new_process(bench)["disturbed"]
    assert list(cache.rglob("*.json")) == []
