"""On a simulated clock, where the true time of every call is known."""

import gc
import random
from itertools import count

import pytest
import torch
from pytest import approx

from tests.harness.support import codes, message, operation, softmax

ADAPTIVE = {"reps": None, "warmup": None}


def noisy(ms, spread, seed):
    chance = random.Random(seed)
    return lambda: ms * chance.lognormvariate(0, spread)


def test_a_steady_time_is_measured_and_stops_at_its_precision(bench, clock):
    record = bench(operation(baseline=clock.taking(3.0)), clock.taking(1.0), **ADAPTIVE)
    assert record["lat_ms"]["p50"] == approx(1.0, rel=0.001)
    assert record["wall_ms"] == record["lat_ms"]
    assert record["baseline"]["lat_ms"]["p50"] == approx(3.0, rel=0.001)
    assert record["speedup"]["value"] == approx(3.0, rel=0.001)
    assert record["speedup"]["verdict"] == "faster"
    assert record["protocol"]["stopped"] == "precision"


@pytest.mark.parametrize("seed", range(5))
def test_under_noise_equals_are_never_called_different(bench, clock, seed):
    function = clock.taking(noisy(1.0, 0.01, seed))
    record = bench(operation(baseline=function), function, **ADAPTIVE)
    assert record["speedup"]["verdict"] in ("same", "inconclusive")


def test_pairs_find_five_percent_while_the_machine_changes_speed(bench, clock):
    def speed():
        return 1 + clock.ms // 40 % 3 / 2

    op = operation(baseline=clock.taking(speed))
    record = bench(op, clock.taking(lambda: 1.05 * speed()), reps=100)
    assert record["speedup"]["verdict"] == "slower"
    assert record["speedup"]["value"] == approx(1 / 1.05, rel=0.002)
    assert "high_spread" in codes(record)
    assert record["lat_ms"]["has_warnings"]


def test_a_slow_start_is_warmed_away(bench, clock):
    spent = 0.0

    def ms():
        nonlocal spent
        spent += (now := 1.3 if spent < 150 else 1.0)
        return now

    record = bench(operation(baseline=clock.taking(1.0)), clock.taking(ms), **ADAPTIVE)
    assert record["lat_ms"]["max"] == approx(1.0, rel=0.001)
    assert record["speedup"]["verdict"] == "same"


def test_warm_up_goes_on_while_the_time_falls_but_has_a_cap(bench, clock):
    settles = clock.taking(lambda: max(1.0, 8 * 0.995**clock.ms))
    op = operation(baseline=clock.taking(1.0))
    assert bench(op, settles, warmup=None)["lat_ms"]["max"] == approx(1.0, rel=0.001)
    start = clock.ms
    bench(op, clock.taking(lambda: 0.2 + 19 * 0.997 ** (clock.ms - start)), warmup=None)
    assert 1000 < clock.ms - start < 1500


def test_drift_is_a_warning(bench, clock):
    op = operation(baseline=clock.taking(1.0))
    record = bench(op, clock.taking(lambda: 1 + clock.ms / 500), reps=60)
    assert "moved by +" in message(record, "drift")


def test_noise_stops_at_the_budget(bench, clock):
    op = operation(baseline=clock.taking(noisy(1.0, 0.2, 1)))
    record = bench(op, clock.taking(noisy(2.0, 0.2, 2)), **ADAPTIVE)
    assert record["protocol"]["stopped"] == "budget"
    assert clock.ms < 2000


def test_a_slow_kernel_still_gets_an_interval(bench, clock):
    record = bench(operation(baseline=clock.taking(2000)), clock.taking(1000), **ADAPTIVE)
    assert record["lat_ms"]["reps"] == 6
    assert record["speedup"]["verdict"] == "faster"


def test_reps_and_warmup_fix_the_counts(bench, clock):
    record = bench(operation(baseline=clock.taking(2.0)), clock.taking(1.0), reps=3, warmup=2)
    for times in (record["lat_ms"], record["baseline"]["lat_ms"]):
        assert (times["reps"], len(times["raw_times"]), times["warmup"]) == (3, 3, 2)
    assert record["speedup"]["verdict"] == "inconclusive"
    assert "few_samples" in codes(record)


def test_the_first_call_is_timed_apart(bench, clock):
    calls = count()
    function = clock.taking(lambda: 1 if next(calls) else 900)
    record = bench(operation(), function, warmup=0)
    assert record["compile_ms"] == approx(900, rel=0.001)
    assert record["lat_ms"]["max"] == approx(1, rel=0.001)


def test_calls_near_the_floor_are_batched(bench, clock):
    function = clock.taking(0.001)
    record = bench(operation(baseline=function), function)
    assert record["protocol"]["batch"] > 20
    assert record["lat_ms"]["p50"] == approx(0.001, rel=0.005)


def test_neither_side_pays_for_what_the_other_left_behind(bench, clock):
    last = None

    def side(name, ms):
        def cost():
            nonlocal last
            switched, last = last != name, name
            return ms + 0.5 * switched

        return clock.taking(cost)

    record = bench(operation(baseline=side("theirs", 2.0)), side("ours", 1.0), reps=20)
    assert record["lat_ms"]["max"] == approx(1.0, rel=0.001)
    assert record["speedup"]["value"] == approx(2.0, rel=0.001)


def test_sides_take_turns_in_random_order_with_the_collector_off(bench, clock):
    turns = []

    def side(name):
        return clock.taking(lambda: (gc.isenabled() or turns.append(name), 60.0)[1])

    bench(operation(baseline=side("b")), side("a"), reps=200)
    pairs = ["".join(turns[i : i + 2]) for i in range(len(turns) - 400, len(turns), 2)]
    assert pairs.count("ab") == pairs.count("ba") == 100
    assert len({tuple(pairs[i : i + 4]) for i in range(0, 200, 4)}) > 2
    assert gc.isenabled()


def test_a_disturbed_round_is_retaken_and_lasting_disturbance_is_a_warning(bench, clock):
    chance = random.Random(0)
    rounds = count()
    clock.lost = lambda: 0.5 if next(rounds) % 7 == 0 else 0.0
    op = operation(baseline=clock.taking(2.0))
    assert "from the cores" not in message(bench(op, clock.taking(1.0), reps=20), "busy_device")
    clock.lost = lambda: chance.uniform(0.2, 0.9)
    assert "from the cores" in message(bench(op, clock.taking(1.0), reps=20), "busy_device")


def test_a_cells_run_samples_briefly_but_still_has_an_interval(bench, clock, monkeypatch):
    op, kernel = operation(baseline=clock.taking(noisy(1.0, 0.2, 1))), clock.taking(1.0)
    alone = bench(op, kernel, reps=None)["lat_ms"]["reps"]
    monkeypatch.setenv("KERNELS_BENCHMARK_BRIEF", "1")
    assert 6 <= bench(op, kernel, reps=None)["lat_ms"]["reps"] < alone / 3


@pytest.mark.usefixtures("no_profile")
def test_a_cells_run_waits_for_a_steady_time_only_on_its_first_row(bench, clock, monkeypatch):
    op = operation(workloads=[{"name": name, "rows": 4, "cols": 64} for name in "ab"])

    def are_brief():
        records = bench(op, clock.taking(1.0), warmup=None, every=True)
        return [record["lat_ms"]["warmup"] == 1 for record in records[-2:]]

    assert are_brief() == [False, False]
    monkeypatch.setenv("KERNELS_BENCHMARK_BRIEF", "1")
    assert are_brief() == [False, True]


def by_content(x):
    return x.sum().item()


def by_version(x):
    return id(x), x._version, by_content(x)


@pytest.mark.parametrize("key", [by_content, by_version])
def test_a_correct_cache_of_answers_is_timed_on_new_values(bench, clock, key):
    answers, slow = {}, clock.taking(1.0)

    def cached(x):
        clock.ms += 0.1
        if key(x) not in answers:
            answers[key(x)] = slow(x)
        return answers[key(x)]

    record = bench(operation(baseline=slow), cached)
    assert "remembers_inputs" in codes(record)
    assert record["protocol"]["new_values"]
    assert record["lat_ms"]["min"] == approx(1.1, rel=0.001)
    assert record["speedup"]["verdict"] == "slower"


def test_an_honest_function_is_timed_on_the_same_values(bench, clock):
    record = bench(operation(), clock.taking(noisy(1.0, 0.05, 0)))
    assert not record["protocol"]["new_values"]


@pytest.mark.parametrize("good_calls", [0, 2, 6])
def test_a_baseline_that_fails_costs_only_the_speedup(bench, clock, good_calls):
    calls = count()

    def baseline(x):
        if next(calls) >= good_calls:
            raise torch.OutOfMemoryError("no room")
        return softmax(x)

    record = bench(operation(baseline=baseline), clock.taking(1.0), **ADAPTIVE)
    assert record["lat_ms"]["p50"] == approx(1.0, rel=0.001)
    assert record["speedup"] is record["baseline"] is None
    assert "OutOfMemoryError: no room" in message(record, "baseline_failed")


def test_a_suspicion_that_new_values_do_not_bear_out_is_dropped(bench, clock, monkeypatch):
    monkeypatch.setattr("kernels_benchmark_tools.protocol.remembers_inputs", lambda *_: True)
    record = bench(operation(baseline=clock.taking(2.0)), clock.taking(1.0))
    assert record["speedup"]["verdict"] == "faster"
    assert not record["protocol"]["new_values"]
    assert "remembers_inputs" not in codes(record)
