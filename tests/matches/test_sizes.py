"""What a match costs as it grows: in time with its workloads, and in memory with its contenders."""

import mmap
from functools import partial
from types import SimpleNamespace

import pytest

from kernels_benchmark_tools.sampler import Retakes, Turn, play
from site_builder.analysis.budget import budget_seconds
from site_builder.execute.fork_servers import FORK_SERVERS
from site_builder.execute.referee.launches import _new_heat


def budget(workloads):
    job = SimpleNamespace(tasks=range(workloads), runs=1)
    return budget_seconds(
        SimpleNamespace(jobs=[job], baseline=1, workloads=job.tasks, scenarios=())
    )


def test_a_long_sweep_gets_no_more_time_and_still_plays_a_round_and_its_reverse():
    assert budget(20) < budget(40) == budget(500) < 60
    assert 40 * _new_heat(40, 0).seconds == pytest.approx(500 * _new_heat(500, 0).seconds)
    heat = _new_heat(500, 0)
    heat.contenders, heat.seconds = dict.fromkeys("ab", lambda _: Turn(1.0)), 0
    play([heat], Retakes())
    assert [list(turns) for turns in heat.rounds] in ([[*"ab"], [*"ba"]], [[*"ba"], [*"ab"]])


@pytest.fixture
def arena(monkeypatch):
    from kernels_benchmark_tools.devices import placement

    monkeypatch.setattr(placement, "_shared", [mmap.mmap(-1, placement.ARENA_BYTES)])
    monkeypatch.setattr(placement, "_arena", placement._arena.__wrapped__)
    return placement._shared[0]


def prepared(kernel):
    import torch

    from kernels_benchmark_tools import Operation
    from kernels_benchmark_tools.request import parse_call
    from kernels_benchmark_tools.worker import _Worker

    double = Operation("double", [{"name": "w"}], lambda *_: torch.randn(64), lambda x: x * 2)
    call = parse_call(double, "mine", kernel, device="cpu")
    worker = _Worker(call.request, call.workloads)
    assert worker.prepare("w", "forward", None, 2**20) == {"held": True}
    return worker


@pytest.mark.torch
@pytest.mark.parametrize("new_values", [False, True])
def test_inputs_that_lie_in_the_shared_arena_outlast_the_turns_of_rivals(arena, new_values):
    worker = prepared(lambda x: x + x)
    assert arena[:] != bytes(len(arena))
    for step in (
        lambda: worker.prepare("w", "forward", None, 2**20),
        lambda: worker.set_up("w", "forward", None, True, new_values, 2, True),
        lambda: worker.turn("w", "implementation", 0),
        lambda: worker.finish("w"),
    ):
        arena[:] = bytes(len(arena))
        assert step()


@pytest.mark.torch
def test_a_kernel_that_begins_to_change_its_inputs_there_is_found(arena):
    from kernels_benchmark_tools.errors import WrongResult

    has_turned = []
    worker = prepared(lambda x: x.neg_().abs_() if has_turned else x + x)
    worker.set_up("w", "forward", None, False, False, 2, True)
    has_turned.append(True)
    with pytest.raises(WrongResult, match="changed input"):
        worker.turn("w", "implementation", 0)


def test_a_server_waits_for_the_next_build_of_a_preview_until_another_replaces_it(monkeypatch):
    alive = []

    def start(prepared, imports, use):
        alive.append(version := prepared.environment.packages["torch"])
        close = partial(alive.remove, version)
        return SimpleNamespace(close=close, wait=lambda _: False, is_outdated=False)

    def job(version):
        settings = SimpleNamespace(inputs=[], settings=SimpleNamespace(parallel=False))
        return SimpleNamespace(
            bundle=SimpleNamespace(code="import torch; run_benchmark()", job=settings),
            environment=SimpleNamespace(python="python", venv="venv", packages={"torch": version}),
            variables=dict,
            cancel=None,
        )

    def build(*versions):
        with FORK_SERVERS:
            for version in versions:
                FORK_SERVERS.for_turns(job(version))
        return alive

    monkeypatch.setattr("site_builder.execute.fork_servers._Server", start)
    monkeypatch.setattr("sys.platform", "linux")
    assert build("1") == []
    with FORK_SERVERS:
        assert [*build("1"), *build(), *build("1"), *build("2")] == ["1", "1", "1", "2"]
    with FORK_SERVERS:
        build("0")
        for version in "123415":
            FORK_SERVERS.for_run(job(version), before_match=True)
        assert build() == ["0", "1", "3", "4", "5"]
    assert alive == []
