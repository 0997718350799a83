import msgspec
import pytest

from site_builder.analysis.site import analyse
from site_builder.model.run import Origin
from site_builder.report.cohorts import break_reasons, series_label
from site_builder.report.wording import change_text
from tests.factories import CPU, GPU, record


def history(results):
    (series,) = analyse(results.site(), results.records(), results.matches).history.values()
    return series


def shift(point):
    return point.step.verdict if point.step and point.step.changed else ""


def test_changes_to_code_packages_and_driver_are_marked(results):
    results.add("op/a", [record()], inputs={"k.h": b"1"})
    results.add("op/a", [record(p50=1.01)], inputs={"k.h": b"1"})
    results.add("op/a", [record(p50=0.5)], inputs={"k.h": b"2"})
    results.play()
    upgraded = {
        "packages": {"torch": "2.14.0"},
        "machine": msgspec.structs.replace(CPU, driver="9"),
    }
    results.add("op/a", [record(p50=0.7)], inputs={"k.h": b"2"}, **upgraded)
    results.match(results.runs[3], previous=[results.runs[2]])
    (series,) = history(results)
    assert [
        [(change.kind, change_text(change)) for change in p.changes] for p in series.points
    ] == [
        [],
        [],
        [("code", "k.h changed")],
        [("driver", "driver: none → 9"), ("packages", "torch: 2.13.0 → 2.14.0")],
    ]
    assert [shift(point) for point in series.points] == ["", "", "faster", "slower"]
    assert not any(point.broken for point in series.points)


@pytest.mark.parametrize(
    ("times", "since"),
    [
        pytest.param([1.25**n for n in range(7)], [None, None, 0, 0, 0, 0, 0], id="a creep"),
        pytest.param([0.8**n for n in range(4)], [None, None, 0, 0], id="a creep downwards"),
        pytest.param([1, 1.1, 1, 1.2, 1.15, 1.4, 1.7], [None] * 6 + [2], id="a late, uneven creep"),
        pytest.param([1, 1, 2, 4, 8], [None, None, 1, 1, 1], id="a steep creep"),
        pytest.param([1, 1.1, 3, 3, 3.1], [None, None, 1, None, None], id="a jump"),
        pytest.param([1, 3, 1, 1], [None, 0, 1, None], id="one bad night"),
        pytest.param([1, 1.2, 0.9, 1.1, 0.85, 1.15], [None] * 6, id="noise"),
    ],
)
def test_a_move_with_the_same_code_is_flagged_against_where_it_began(results, times, since):
    runs = [results.add("op/a", [record(p50=ms, baseline=None)], rerun=True) for ms in times]
    drifts = [point.drift for point in history(results)[0].points]
    assert [drift and runs.index(drift.since) for drift in drifts] == since
    for ms, start, drift in zip(times, since, drifts, strict=True):
        assert not drift or drift.ratio.value == pytest.approx(ms / times[start])


def test_a_creep_is_not_followed_across_an_edit(results):
    for ms, code in ((1, "old"), (1.3, "new"), (1.6, "new")):
        results.add("op/a", [record(p50=ms, baseline=None)], code=code, rerun=True)
    assert [point.drift for point in history(results)[0].points] == [None] * 3


def test_the_value_of_a_hashed_variable_is_not_shown(results):
    for digest in ("sha256:a", "sha256:b"):
        results.add("op/a", [record()], conditions={"env:MODE": digest})
    assert [change_text(change) for change in history(results)[0].points[1].changes] == [
        "MODE changed"
    ]


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"env": {"threads": 2}}, "threads: 8 → 2"),
        ({"wl": {"dtype": "float16"}}, "dtype: float32 → float16"),
        ({"protocol": {"timer": "events"}}, "timer: wall → events"),
        ({"wl": {"name": "other"}}, "the workloads changed"),
    ],
)
def test_a_change_of_cohort_breaks_the_series_and_is_no_shift(results, changes, why):
    results.add("op/a", [record()])
    results.add("op/a", [record(p50=5.0, **changes)], code="edited")
    results.play()
    (series,) = history(results)
    assert [(tuple(break_reasons(point)), shift(point)) for point in series.points] == [
        ((), ""),
        ((why,), ""),
    ]


def test_adding_a_workload_neither_breaks_nor_moves_the_series(results):
    results.add("op/a", [record()])
    results.add("op/a", [record(), record(workload="huge", p50=100.0)])
    (series,) = history(results)
    assert [(point.time.value, tuple(break_reasons(point))) for point in series.points] == [
        (1.0, ())
    ] * 2
    assert [each.workload for each in series.points[1].entry.measurements.values()] == [
        "small",
        "huge",
    ]


def test_a_wrong_run_has_a_place_but_no_figure(results):
    for changes in ({}, {"status": "wrong"}, {"p50": 2.0}):
        results.add("op/a", [record(**changes)], code=f"x = {changes}")
        results.play()
    (series,) = history(results)
    found = [(point.status, bool(point.time), shift(point)) for point in series.points]
    assert found == [("passed", True, ""), ("wrong", False, ""), ("passed", True, "slower")]


def test_an_old_run_that_came_with_its_numbers_alone_stays_in_the_series(results):
    results.add("op/a", [record()], origin=Origin(format="site-builder", source="a site"))
    results.add("op/a", [record()])
    (series,) = history(results)
    assert [tuple(break_reasons(point)) for point in series.points] == [(), ()]


def test_another_torch_build_is_another_baseline(results):
    results.add("op/a", [record()])
    results.add("op/a", [record(baseline=0.5, env={"torch": "2.14.0"})])
    last = history(results)[0].points[1]
    assert (last.rebased, shift(last), tuple(break_reasons(last))) == (True, "", ())


def test_machines_and_dtypes_that_take_turns_keep_their_own_series(results):
    for _ in range(2):
        results.add("op/a", [record(), record(wl={"dtype": "float16"})])
        results.add("op/a", [record(gpu="Example GPU")], machine=GPU)
    found = history(results)
    assert [[tuple(break_reasons(point)) for point in series.points] for series in found] == [
        [(), ()]
    ] * 3
    assert (
        len({series.id for series in found}) == len({series_label(series) for series in found}) == 3
    )


def defined(digest, fingerprint=""):
    names = {"op_digest": f"sha256:{digest}", "op_fingerprint": fingerprint}
    row = record(**names)
    row["baseline"] |= {"digest": f"sha256:{digest}", "fingerprint": fingerprint}
    return [row]


def test_renaming_a_parameter_continues_a_series_that_began_without_fingerprints(results):
    results.add("op/a", defined("aa"))
    (first,) = analyse(results.site(), results.records()).rankings
    results.add("op/a", defined("aa", "same values"), code="upgraded")
    results.add("op/a", defined("bb", "same values"), code="renamed")
    (series,) = history(results)
    assert [(point.broken, point.rebased) for point in series.points] == [(None, False)] * 3
    (last,) = analyse(results.site(), results.records()).rankings
    assert last.cohort.id == first.cohort.id


def test_another_captured_array_breaks_the_series_though_the_digest_stays(results):
    for number, values in enumerate(["sha256:01", "sha256:02", "sha256:01"]):
        results.add("op/a", defined("aa", values), code=f"x = {number}")
    (series,) = history(results)
    reasons = [break_reasons(point) for point in series.points]
    assert reasons == [[], ["definition: aa → 02"], ["definition: 02 → aa"]]


def test_a_step_is_measured_in_a_match_and_is_no_difference_between_two_days(results):
    results.add("op/a", [record()])
    results.play(pace={"eager": 0.5})
    results.add("op/a", [record(p50=1.1)], code="edited")
    assert history(results)[0].points[1].step is None
    results.play()
    before, after = history(results)[0].points
    assert [before.time.value, after.time.value] == pytest.approx([0.5, 1.1])
    assert (after.step.ratio.value, shift(after)) == (pytest.approx(1.1), "slower")
    assert after.step.match == results.matches[1].id


def test_a_disturbed_match_marks_its_point_and_gives_no_shift(results):
    results.add("op/a", [record()])
    results.add("op/a", [record(p50=2.0)], code="edited")
    results.play(disturbed=["small"])
    found = [(point.disturbed, shift(point)) for point in history(results)[0].points]
    assert found == [(False, ""), (True, "")]


def test_a_releases_events_are_not_joined_to_the_devices_timestamps(results):
    protocol = {"version": 1, "timer": "device", "requested_timer": "device"}
    results.add("op/a", [record(p50=0.0028, gpu="G")], machine=GPU)
    results.add("op/a", [record(p50=0.0015, gpu="G", protocol=protocol)], machine=GPU)
    (series,) = history(results)
    assert [break_reasons(point) for point in series.points] == [[], ["timer: events → device"]]
    assert series.points[1].drift is None


def test_a_match_that_a_rival_put_on_the_wall_clock_gives_no_point(results):
    results.add("op/a", [record("a", p50=0.001, gpu="G", wall_ms={"p50": 5.0})], machine=GPU)
    results.add("op/b", [record("b", gpu="G", protocol={"timer": "wall"})], machine=GPU)
    results.play(wall=True)
    histories = analyse(results.site(), results.records(), results.matches).history.values()
    (series,) = (series for found in histories for series in found if series.impl == "a")
    assert series.points[0].time.value == pytest.approx(0.001)
