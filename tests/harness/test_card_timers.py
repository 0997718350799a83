"""A card's timers, their self-test and its clocks, on a simulated card with a real one's faults."""

import math
from itertools import cycle, repeat

import pytest
import torch
from pytest import approx

from kernels_benchmark_tools.devices import ceilings, resolve, self_test
from kernels_benchmark_tools.timing.timers import MAX_DELAY_MS, WallTimer, no_arguments
from tests.harness import simulation
from tests.harness.support import codes, message, operation, softmax

THREE = [{"name": name, "rows": 2, "cols": 8} for name in "abc"]


def in_turn(*kernels):
    return lambda x: [kernel(x) for kernel in kernels][-1]


def timer_and_p50(record):
    return record["protocol"]["timer"], record["lat_ms"]["p50"]


def test_events_and_a_flush_by_writing_would_be_wrong_on_this_card(simulate):
    card, device, x = simulate(), resolve(), torch.ones(2)
    stamps, events, _ = device.timers().usable

    def read(timer):
        return timer.samples(lambda: card.kernel(0.012)(x), no_arguments, 1, 1)[0].ms

    assert (read(stamps), read(events)) == approx((0.012, 0.013), rel=0.001)
    stamps._wall = WallTimer(device.synchronize, device._scratch.zero_)
    assert read(stamps) == approx(0.012 * simulation.DIRTY_FACTOR, rel=0.001)


def test_all_wall_times_are_taken_before_the_first_profile(bench, simulate):
    card = simulate()
    op = operation(baseline=card.kernel(0.002), workloads=THREE)

    def kernel(x, block):
        return card.kernel(0.001 * block)(x)

    records = bench(op, kernel, every=True, configs=[{"block": 2}, {"block": 1}])
    assert [each["wall_ms"]["p50"] for each in records] == approx([0.034] * 3, rel=0.01)
    assert [each["baseline"]["wall_ms"]["p50"] for each in records] == approx([0.035] * 3, rel=0.01)
    assert [timer_and_p50(each) for each in records] == [("device", approx(0.001, rel=0.002))] * 3
    assert not any("slowed_launches" in codes(each) for each in records)
    later = bench(op, card.kernel(0.001))
    assert later["wall_ms"]["p50"] == approx(0.044, rel=0.01)
    assert "had been profiled" in message(later, "slowed_launches")


def test_the_wall_timer_is_what_a_caller_waits(bench, simulate):
    card = simulate()
    record = bench(operation(baseline=card.kernel(0.1)), card.kernel(0.01), timer="wall")
    assert timer_and_p50(record) == ("wall", approx(0.043, rel=0.01))
    assert record["protocol"]["requested_timer"] == "wall"


@pytest.mark.parametrize("timer", ["device", "graph", "wall"])
def test_a_cpu_has_one_time_whichever_timer_is_named(bench, clock, timer):
    record = bench(operation(baseline=clock.taking(2)), clock.taking(1), timer=timer)
    assert timer_and_p50(record) == ("wall", approx(1, rel=0.001))
    assert "requested_timer" not in record["protocol"]


def test_an_unknown_timer_is_refused(bench):
    with pytest.raises(ValueError, match="timer='events' must be 'device', 'graph' or 'wall'"):
        bench(operation(), softmax, timer="events")


def test_work_on_every_stream_counts(bench, simulate):
    card = simulate()
    both = in_turn(card.kernel(0.005), card.kernel(0.2, stream="side", in_step=True))
    record = bench(operation(baseline=card.kernel(0.1)), both)
    assert timer_and_p50(record) == ("device", approx(0.205, rel=0.001))


def test_host_work_between_kernels_is_hidden_and_shows_in_the_wall_time(bench, simulate, clock):
    card = simulate()
    kernel = in_turn(card.kernel(0.003), clock.taking(2), card.kernel(0.002))
    record = bench(operation(baseline=card.kernel(0.1)), kernel)
    assert timer_and_p50(record) == ("device", approx(0.005, rel=0.001))
    assert record["wall_ms"]["p50"] > 2


def test_a_call_that_waits_only_at_its_end_or_spins_keeps_its_device_time(bench, simulate):
    card = simulate()

    def kernel(x):
        torch.cuda._sleep(1980 * 100)
        torch.cuda._sleep(1980)
        return (card.kernel(0.1)(x), torch.cuda.synchronize())[0]

    record = bench(operation(baseline=card.kernel(0.1)), kernel)
    assert timer_and_p50(record) == ("device", approx(0.2022, rel=0.001))


@pytest.mark.parametrize("can_profile", [True, False], ids=["timestamps", "events"])
@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"waits": True}, "waits for the device"),
        ({"launch_ms": 2 * MAX_DELAY_MS}, "too long to hide"),
        ({"stream": "side"}, "stream that is not in step"),
    ],
)
def test_what_has_no_device_time_is_labelled_and_both_get_wall_times(
    bench, simulate, options, why, can_profile
):
    card = simulate()
    card.can_profile = can_profile
    kernel = in_turn(card.kernel(0.005), card.kernel(1.0, **options))
    record = bench(operation(baseline=card.kernel(1.0)), kernel)
    assert record["protocol"]["timer"] == "wall"
    assert why in message(record, "wall_timer")
    assert record["lat_ms"]["p50"] > 1.03
    assert record["baseline"]["lat_ms"]["p50"] == approx(1.033, rel=0.001)
    assert max(card.delays) <= MAX_DELAY_MS * 1.01


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ({"can_profile": False}, "readings were missing"),
        ({"lost_kernels": 12}, "readings were missing"),
        ({"stamp_scale": 1.2}, "ms for work of 3.9"),
    ],
)
def test_timestamps_that_fail_the_self_test_give_way_to_events(bench, simulate, fault, why):
    card = simulate()
    vars(card).update(fault)
    record = bench(operation(baseline=card.kernel(0.2)), card.kernel(0.1))
    assert timer_and_p50(record) == ("events", approx(0.101, rel=0.001))
    said = message(record, "timer_failed")
    assert "events timer was used, because the device timer failed its self-test" in said
    assert why in said


@pytest.mark.parametrize("reading", [0.0, -1.0, math.nan])
def test_where_events_fail_too_the_wall_clock_is_left(bench, simulate, reading):
    card = simulate()
    card.can_profile, card.glitches = False, repeat(reading)
    record = bench(operation(baseline=card.kernel(1.0)), card.kernel(1.0))
    assert timer_and_p50(record) == ("wall", approx(1.033, rel=0.001))
    assert "the events timer failed its self-test" in message(record, "timer_failed")


def test_a_timer_that_beats_the_memorys_bandwidth_fails(simulate, monkeypatch):
    card = simulate()
    record = card._record

    def halved(name, kind, start, end):
        record(name, kind, start, (start + end) / 2 if "Memcpy" in name else end)

    monkeypatch.setattr(card, "_record", halved)
    (warning,) = resolve().timers().warnings
    assert "at the measured bandwidth" in warning.message


def test_a_pass_is_kept_and_a_later_failure_still_falls_back(bench, simulate):
    card = simulate()
    resolve().timers()
    self_test._known.clear()
    profiles, card.can_profile = card.profiles, False
    assert resolve().timers().usable[0].name == "device"
    assert card.profiles == profiles
    record = bench(operation(baseline=card.kernel(0.2)), card.kernel(0.1))
    assert record["protocol"]["timer"] == "events"
    assert "device timer's readings were missing" in message(record, "timer_failed")


def test_bad_readings_are_dropped_and_counted(bench, simulate):
    card = simulate("rocm")
    card.can_profile = False
    card.glitches = cycle([*[None] * 5, 0.0, *[None] * 4, -3.0, *[None] * 5, math.nan])
    record = bench(operation(baseline=card.kernel(2.0)), card.kernel(1.0), reps=30)
    ours, theirs = record["lat_ms"], record["baseline"]["lat_ms"]
    assert ours["raw_times"] == approx([1.001] * 30)
    assert theirs["raw_times"] == approx([2.001] * 30)
    assert ours["dropped"] + theirs["dropped"] >= 12
    assert "dropped_samples" in codes(record)


def test_a_graph_is_replayed_with_one_launch(bench, simulate):
    card = simulate()
    kernel = in_turn(card.kernel(0.003), card.kernel(0.002))
    record = bench(operation(baseline=card.kernel(0.01)), kernel, timer="graph")
    assert timer_and_p50(record) == ("graph", approx(0.005, rel=0.001))
    assert record["wall_ms"]["p50"] == approx(0.009 + 0.005 + 0.003, rel=0.01)
    assert record["speedup"]["value"] == approx(2, rel=0.001)


def refusing(card):
    def kernel(x):
        if card._graph is not None:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        return card.kernel(0.1)(x)

    return kernel


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda card: card.kernel(0.1, waits=True), "it waits for the device"),
        (refusing, "operation not permitted when stream is capturing"),
        (
            lambda card: in_turn(card.kernel(0.1, stream="side", in_step=True), card.kernel(0.1)),
            "only 1 of its 2 kernels",
        ),
    ],
)
def test_a_kernel_that_cannot_be_captured_says_why(bench, simulate, make, why):
    card = simulate()
    record = bench(operation(baseline=card.kernel(0.1)), make(card), timer="graph")
    assert (record["status"], record["lat_ms"]) == ("skipped", None)
    assert "cannot be captured in a graph" in record["err"]["msg"]
    assert why in record["err"]["msg"]
    assert (card.stream, card.in_capture) == ("main", False)


@pytest.mark.parametrize("can_profile", [True, False], ids=["timestamps", "events"])
def test_a_graph_of_nothing_is_not_timed(bench, simulate, can_profile):
    card = simulate()
    card.can_profile = can_profile
    kernel = card.kernel(0.1, stream="side", in_step=True)
    record = bench(operation(baseline=card.kernel(0.1)), kernel, timer="graph")
    assert "launches nothing on the current stream" in record["err"]["msg"]


def test_a_baseline_that_cannot_be_captured_is_left_out(bench, simulate):
    card = simulate()
    op = operation(baseline=card.kernel(0.1, waits=True))
    record = bench(op, card.kernel(0.1), timer="graph")
    assert (timer_and_p50(record), record["speedup"]) == (("graph", approx(0.1)), None)
    assert "cannot be captured" in message(record, "baseline_failed")


@pytest.mark.parametrize(("wall", "ms"), [(False, 0.0015), (True, 0.0345)])
def test_ceilings_use_the_benchmarks_timer(simulate, monkeypatch, tmp_path, wall, ms):
    card, x = simulate(), torch.ones(2)

    def bandwidths(device, timer):
        return [[1, ceilings._seconds(timer, lambda: card.kernel(0.0015)(x))]]

    monkeypatch.setattr(ceilings, "user_cache", lambda: tmp_path)
    monkeypatch.setattr(ceilings, "_bandwidths", bandwidths)
    monkeypatch.setattr(ceilings, "_arithmetic", lambda *_: 1.0)
    found = {each: ceilings.ceilings(resolve(), set(), wall=each) for each in (True, False)}
    assert found[wall]["bandwidth"][0][1] == approx(ms / 1e3, rel=0.01)


def test_work_that_always_reaches_the_cap_is_sustained_and_its_follower_is_not(bench, simulate):
    card = simulate()
    heavy, light = card.kernel(20, heavy=True), card.kernel(0.01)

    def kernel(x):
        return (heavy if len(x) == 3 else light)(x)

    workloads = [{"name": f"r{rows}", "rows": rows, "cols": 8} for rows in (3, 2)]
    large, small = bench(operation(baseline=kernel, workloads=workloads), kernel, every=True)
    capped = 20 * simulation.FULL_MHZ / simulation.CAPPED_MHZ
    assert large["lat_ms"]["raw_times"] == approx([capped] * 6)
    assert large["speedup"]["value"] == approx(1)
    assert "sustained" in codes(large)
    assert small["lat_ms"]["raw_times"] == approx([0.01] * 6, rel=0.001)
    assert codes(small) == {"no_profile"}


def test_a_round_that_a_burst_throttled_is_retaken_after_a_rest(bench, simulate):
    card = simulate()
    kernel = card.kernel(1.4, heavy=True)
    record = bench(operation(baseline=kernel), kernel)
    assert record["lat_ms"]["raw_times"] == approx([1.4] * 6)
    assert "sustained" not in codes(record)
