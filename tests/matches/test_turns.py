"""Real matches between torch cells, each in a process of its own."""

import signal

import psutil
import pytest

from tests.matches.cells import gate, harness_cell, matches, places, table
from tests.support import is_alive, wait_until

pytestmark = pytest.mark.torch

# Stands in for a card, which we lack: each process claims a share when it first computes.
SHARED_CARD = """
import threading
def claim(x, calls):
    if calls == 1:
        # As a CUDA context does.
        threading.Thread(target=time.sleep, args=[999], daemon=True).start()
    folder = Path({folder!r})
    (folder / str(os.getpid())).touch()
    # One that has ended has no program, even before it is reaped.
    alive = [mark for mark in folder.iterdir() if Path("/proc", mark.name, "exe").exists()]
    if len(alive) > {room}:
        raise RuntimeError({error!r})
benchmark({name!r}, sleeps({ms}, claim))
"""


def test_a_cell_with_several_benchmarks_plays_each(site):
    code = """
        benchmark("quick", sleeps(1), ["large"])
        assert "quick" in open("double.jsonl").read()
        benchmark("slow", sleeps(12), ["small", "large"])
        benchmark("quick", sleeps(1), ["small"])
    """
    harness_cell(site, "both", code)
    site.build()
    (match,) = matches(site)
    assert (match.method, match.dropouts) == ("turns", ())
    assert places(site, "double") == {"quick": 1, "baseline": 2, "slow": 3}
    found = table(site, "double")
    quick, baseline = found["entries"][0]["workloads"][0], found["baseline"]["workloads"][0]
    ratio = baseline["time_ms"]["value"] / quick["time_ms"]["value"]
    assert quick["speedup"]["value"] == pytest.approx(ratio)
    assert site.build() == []
    assert "match" not in site.said


def test_an_edit_plays_its_previous_version_and_a_slower_one_fails_the_gate(site):
    for ms in (1, 2.5):
        harness_cell(site, "mine", f"benchmark('mine', sleeps({ms}), mutates_inputs=True)")
        site.build("--no-match")
    assert matches(site) == []
    assert gate(site, status=2)["counts"] == {"inconclusive": 1}
    assert site.build() == []
    (match,) = matches(site)
    assert [each.role for each in match.contenders] == ["current", "previous", "baseline"]
    (row,) = gate(site, status=1)["rows"]
    assert (row["verdict"], row["match"]) == ("regression", match.id)
    assert f"_matches/{match.id}.html" in site.html("mine").partition('id="history"')[2]


def test_contenders_that_crash_hang_or_turn_wrong_are_out_and_the_others_go_on(site):
    faults = {
        "crashes": "(print('last words'), os.abort()) if calls > 20 else None",
        "hangs": "time.sleep(999) if calls > 20 else None",
        "turns_wrong": "x if calls > 20 else None",
    }
    harness_cell(site, "sound", "benchmark('sound', sleeps(1))")
    for name, fault in faults.items():
        code = f"benchmark({name!r}, sleeps(1, lambda x, calls: {fault}))"
        harness_cell(site, name, code)
    site.build(status=1)
    (match,) = matches(site)
    out = {match.contenders[each.contender].impl: each for each in match.dropouts}
    assert {name: each.fault for name, each in out.items()} == {
        "crashes": "crashed",
        "hangs": "hung",
        "turns_wrong": "wrong",
    }
    assert "SIGABRT" in out["crashes"].reason
    assert "last words" in site.html(f"_matches/{match.id}")
    assert places(site, "double") == {"sound": 1, "baseline": 2}
    assert [site.last(name).outcome for name in faults] == ["failed", "failed", "wrong"]
    attention = site.html("index").partition("Needs attention")[2]
    for name in faults:
        assert "In a match" in site.html(name) and f"{name}.html" in attention
    assert gate(site, status=1)["counts"]["newly wrong"] == 3


def test_a_killed_referee_keeps_the_runs_and_leaves_no_stopped_process(site):
    for name in ("one", "two"):
        harness_cell(site, name, f"benchmark({name!r}, sleeps(1, lambda *_: time.sleep(0.05)))")
    build = site.start("build")

    def stopped():
        try:
            children = psutil.Process(build.pid).children(recursive=True)
            return [each.pid for each in children if each.status() == psutil.STATUS_STOPPED]
        except psutil.NoSuchProcess:
            return []

    pids = wait_until(lambda: len(found := stopped()) > 2 and found)
    build.send_signal(signal.SIGKILL)
    build.communicate()
    wait_until(lambda: not any(map(is_alive, pids)))
    assert ([run.outcome for run in site.runs()], matches(site)) == (["passed"] * 2, [])
    assert "no match has been played" in table(site, "double")["summary"]


@pytest.mark.parametrize(
    ("room", "error", "times", "method", "said"),
    [
        (2, "CUDA out of memory.", (1, 2, 9), "pairs", "too little memory"),
        (
            1,
            "CUDA-capable device(s) is/are busy or unavailable",
            (1, 9),
            "processes",
            "one process",
        ),
    ],
)
def test_where_all_cannot_take_turns_the_page_says_what_was_done(
    site, tmp_path, room, error, times, method, said
):
    (tmp_path / "card").mkdir()
    for ms in times:
        values = {"folder": str(tmp_path / "card"), "room": room, "error": error}
        harness_cell(site, f"k{ms}", SHARED_CARD.format(name=f"k{ms}", ms=ms, **values))
    site.build()
    (match,) = matches(site)
    assert (match.method, match.dropouts) == (method, ())
    found = places(site, "double")
    assert sorted(found, key=found.get) == [f"k{ms}" for ms in times[:-1]] + ["baseline", "k9"]
    assert said in site.html("_ops/double")
