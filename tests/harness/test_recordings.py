"""Replays what a real card gave: `tests/h200/recording.json.gz`, from an H200 with torch 2.11.

CARD_READINGS names a file from `make gpu-check` to replay too.
"""

import bisect
import gzip
import json
import os
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from pytest import approx

from kernels_benchmark_tools import nvml, sampler
from kernels_benchmark_tools.devices import kineto
from kernels_benchmark_tools.devices.clocks import Clocks
from kernels_benchmark_tools.sampler import FULL_CLOCK, OpenHeat, Retakes, Turn
from kernels_benchmark_tools.timing.timers import LOST, NO_WORK, SLOW_HOST, WAITS
from kernels_benchmark_tools.timing.timestamps import split_calls
from tests.harness.simulation import install_nvml, kineto_event
from tests.simulated_nvml import Card


def load(path):
    return json.loads(gzip.decompress(Path(path).read_bytes()))


H200 = load(Path(__file__).parents[1] / "h200/recording.json.gz")
GIVEN = os.environ.get("CARD_READINGS")

# Each one's kernels, and its label or else the µs of its second call, read off the recording.
KINDS = {
    "nothing": (0, NO_WORK),
    "one kernel": (1, 1714.5 - 1711.7),
    "two kernels": (2, 1846.4 - 1835.1),
    "matmul": (1, 2215.0 - 2209.2),
    "copy and fill": (1, 2099.5 - 2092.4),
    "copy from the host": (0, 2190.6 - 2112.2),
    "waits for the card": (3, WAITS),
    "slow host between kernels": (2, SLOW_HOST),
    "another stream, joined": (1, 2222.9 - 2176.3),
    "another stream, not joined": (1, 2132.0 - 2084.5),
    "graph replay": (2, 2074.5 - 2063.6),
    "forward and backward": (10, SLOW_HOST),
}


@pytest.fixture
def replay(monkeypatch):
    """The samples that the timer makes of these events, had torch's profiler given them."""

    def samples(events, count=6):
        fields = ("name", "device_type", "correlation_id", "start_ns", "end_ns")
        found = [kineto_event(*map(event.get, fields)) for event in events]
        session = SimpleNamespace(kineto_results=SimpleNamespace(events=lambda: found))
        monkeypatch.setattr(kineto, "profiler", lambda *_, **__: nullcontext(session))
        return [each.sample for each in split_calls(kineto.trace("cuda", lambda: None), count)]

    return samples


def test_every_recorded_kind_is_listed():
    assert KINDS.keys() == H200["events"].keys()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_call_gets_its_time_or_its_label(replay, kind):
    kernels, expected = KINDS[kind]
    samples = replay(H200["events"][kind])
    assert [each.kernels for each in samples] == [kernels] * 6
    if isinstance(expected, float):
        assert [each.flaw for each in samples] == [None] * 6
        assert 1e3 * samples[1].ms == approx(expected, abs=0.11)
    elif kind != "forward and backward":
        assert [each.flaw for each in samples] == [expected] * 6
    else:
        # Its launches took about as long as the recording's delay, and some were hidden.
        assert samples[0].flaw == samples[1].flaw == expected
        assert all(each.flaw == expected or 0.044 < each.ms < 0.049 for each in samples)


@pytest.mark.parametrize("kind", ["two kernels", "graph replay", "another stream, not joined"])
def test_a_lost_record_never_gives_a_wrong_time(replay, kind):
    events = H200["events"][kind]
    whole = replay(events)
    for lost in (each for each in events if each["device_type"] == "CUDA"):
        samples = replay([each for each in events if each is not lost])
        for one, true in zip(samples, whole, strict=True):
            assert one.flaw == LOST or one == true
    first = sorted((e for e in events if e["device_type"] == "CUDA"), key=lambda e: e["start_ns"])
    assert replay([each for each in events if each not in first[:4]])[0].flaw == LOST


def test_the_replayed_events_have_the_methods_of_torchs():
    assert set(vars(kineto_event("", "CPU", 0, 0, 0))) <= set(dir(torch._C._autograd._KinetoEvent))


class Playback:
    """NVML as it answered at `seconds` into a recording."""

    def __init__(self, monkeypatch, rows):
        self.rows, self.seconds = rows, 0.0
        install_nvml(monkeypatch, [Card("Card", "id")], clock=lambda: tuple(self.row[2:4]))
        self.clocks = Clocks(nvml.Monitor("id"))

    @property
    def row(self):
        place = bisect.bisect_left([row[0] for row in self.rows], self.seconds)
        return self.rows[min(place, len(self.rows) - 1)]

    def throttled(self):
        """The times of the readings that are judged so."""
        found = []
        for row in self.rows:
            self.seconds = row[0]
            found += [self.seconds] * (self.clocks.share() < FULL_CLOCK)
        return found


def test_throttling_is_judged_by_the_clock_and_not_by_the_lingering_flag(monkeypatch):
    rows = H200["sustained matmul"]["rows"]
    throttled = Playback(monkeypatch, rows).throttled()
    assert throttled == [row[0] for row in rows if 0.139 <= row[0] <= 1.628]
    assert max(row[0] for row in rows if row[3]) > throttled[-1] + 0.4


def test_the_recorded_matmul_is_sustained_at_its_capped_time(monkeypatch):
    """A rest puts the card back at the start of the recording."""
    card = Playback(monkeypatch, H200["sustained matmul"]["rows"])

    def rest(seconds):
        card.seconds *= not seconds

    def turn(core):
        card.seconds += 0.0125
        return Turn(card.row[1] / 1e3, clock=card.clocks.share())

    monkeypatch.setattr(sampler, "time", SimpleNamespace(sleep=rest))
    heat = OpenHeat({"matmul": turn}, 1.0, reps=60)
    sampler.play([heat], Retakes())
    assert heat.sustained
    assert min(heat.times("matmul")) > 1.1 * card.rows[0][1] / 1e3


@pytest.mark.skipif(not GIVEN, reason="CARD_READINGS names no file")
def test_another_cards_readings(replay, monkeypatch):
    readings = load(GIVEN)
    assert readings["events"].keys() == KINDS.keys()
    for kind, events in readings["events"].items():
        ((flaw, _),) = Counter(each.flaw for each in replay(events)).most_common(1)
        label = KINDS[kind][1] if isinstance(KINDS[kind][1], str) else None
        # A longer delay than the H200's recording had may hide a slow host.
        assert flaw == label or (flaw, label) == (None, SLOW_HOST), kind
    if rows := [row for row in readings.get("sustained matmul", {}).get("rows", ()) if row[2]]:
        throttled, top = Playback(monkeypatch, rows).throttled(), max(row[2] for row in rows)
        assert not any(row[0] in throttled for row in rows if row[2] == top and row[3])
        assert all(row[0] in throttled for row in rows if row[2] < 0.9 * top and row[3])
