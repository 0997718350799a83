import dataclasses
import os
import subprocess
import sys
import time

import pytest
import torch

from kernels_benchmark_tools.devices.contention import Contention, threads
from kernels_benchmark_tools.devices.placement import leading_from, scatter
from kernels_benchmark_tools.frameworks.base import TORCH

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports on threads")


def test_scattered_inputs_move_but_keep_their_values_strides_and_overlaps():
    whole = torch.randn(64, 48)
    values = (whole.t(), {"half": whole[:, 24:], "ids": torch.arange(7)}, 3)
    inputs, addresses = TORCH.copy(values), set()
    for _ in range(20):
        scatter(inputs)
        turned, named, number = inputs.args
        addresses.add(turned.data_ptr())
        assert (inputs.changed(), turned.stride(), number) == (None, (1, 48), 3)
        assert named["half"].data_ptr() == turned.data_ptr() + 24 * 4
        assert turned.data_ptr() % 64 == named["ids"].data_ptr() % 64 == 0
    assert len(addresses) > 15
    inputs.args[0].zero_()
    assert inputs.changed()
    assert whole.any()


@on_linux
@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two cores")
@pytest.mark.alone
def test_the_leading_thread_is_held_on_the_chosen_core_and_all_are_then_let_go():
    allowed = os.sched_getaffinity(0)
    for core in (0, 1):
        with leading_from(core):
            assert os.sched_getaffinity(0) == {sorted(allowed)[core]}
        assert all(os.sched_getaffinity(thread) == allowed for thread in threads())


@pytest.fixture
def neighbour():
    """A process that has started, and so no longer waits for the disk."""
    command = [sys.executable, "-uc", "print()\nwhile True: pass"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


@on_linux
@pytest.mark.alone
def test_a_neighbour_on_the_same_core_is_noticed(neighbour):
    allowed = os.sched_getaffinity(0)
    try:
        for process in (0, neighbour.pid):
            os.sched_setaffinity(process, {min(allowed)})
        before, end = Contention.now(), time.monotonic() + 0.3
        while time.monotonic() < end:
            pass
        assert Contention.now().share_lost_since(before) > 0.25
    finally:
        os.sched_setaffinity(0, allowed)


@on_linux
@pytest.mark.alone
def test_threads_that_wake_each_other_are_disturbed_only_by_a_rival(neighbour, monkeypatch):
    start = Contention(at=0, running=0, waiting=0, faults=0, sleeps=0)
    end = Contention(at=100, running=50, waiting=40, faults=0, sleeps=9)
    assert max(end.share_lost_since(start) for _ in range(5)) == 0.4
    # The machine that runs the tests need not be idle.
    monkeypatch.setattr("kernels_benchmark_tools.devices.contention.has_rivals", lambda: False)
    assert end.share_lost_since(start) == 0
    assert dataclasses.replace(end, sleeps=0).share_lost_since(start) == 0.4
