import msgspec
import pytest

from site_builder.analysis import entries
from site_builder.analysis.site import analyse
from site_builder.report.wording import why_unranked
from tests.factories import CPU, GPU, IMPORTED, minimal, record, tables_of, tables_of_run


def tables(results, **options):
    (found,) = tables_of(results.site(**options), results.records()).values()
    return found


def first(entry):
    return next(iter(entry.measurements.values()))


def winner(table):
    return table.ranking.leaders[0] if len(table.ranking.leaders) == 1 else None


def places(table, column=None):
    """Each implementation's place, overall or on one workload."""
    key = column is not None and table.ranking.columns[column].key
    found = {e.label: e.measurements.get(key) if key else e for e in table.ranking.entries}
    return {label: each and each.rank and each.rank.place for label, each in found.items()}


def add(results, impl, *times, **changes):
    rows = [record(impl, f"w{i}", time, **changes) for i, time in enumerate(times) if time]
    return results.add(f"op/{impl}", rows)


def mean(impl, time):
    return minimal(impl) | {"op": "activation", "lat_ms": {"mean": time}}


def test_the_leader_is_found_by_the_geometric_mean_of_the_shared_workloads(results):
    add(results, "a", 1.0, 4.0, 0.001)
    add(results, "b", 2.0, 0.5, None)
    (table,) = tables(results)
    assert [column.shared for column in table.ranking.columns] == [True, True, False]
    assert [entry.time.value for entry in table.ranking.entries] == pytest.approx([1.0, 2.0])
    assert (places(table, 0), places(table, 2)) == ({"a": 1, "b": 2}, {"a": 1, "b": None})
    assert winner(table).impl == "b"
    assert table.summary == "b is the fastest of 2, over 2 shared workloads."


def test_a_difference_within_the_floor_has_no_winner(results):
    add(results, "a", 1.0)
    add(results, "b", 1.03)
    add(results, "c", 2.0)
    (table,) = tables(results)
    assert (places(table), winner(table)) == ({"a": 1, "b": 1, "c": 3}, None)
    assert table.summary == "No winner: a and b are tied over 1 workload."


def test_without_a_shared_workload_there_is_no_winner(results):
    add(results, "a", 1.0, None)
    add(results, "b", None, 9.0)
    (table,) = tables(results)
    assert table.ranking.leaders == ()
    assert "no workload on which every implementation ran" in table.summary


@pytest.mark.parametrize(
    ("baseline", "wins"), [(0.5, True), (0.97, False), (2.0, False), (None, False)]
)
def test_a_leader_that_is_clearly_slower_than_the_baseline_is_called_so(results, baseline, wins):
    add(results, "a", 1.0, baseline=baseline)
    add(results, "b", 3.0, baseline=baseline)
    (table,) = tables(results)
    assert (winner(table).impl, table.ranking.baseline_wins) == ("a", wins)
    assert table.summary.endswith("The baseline is faster.") == wins


@pytest.mark.parametrize(
    ("speedup", "gpu", "floor"),
    [(1.1, "", 0.06), (1.5, "", 0.203), (1 / 1.5, "", 0.203), (9, "", 0.30), (9, "H100", 0.05)],
)
def test_a_speedup_far_from_one_is_no_surer_than_a_time(results, speedup, gpu, floor):
    add(results, "a", 1.0, baseline=speedup, gpu=gpu)
    found = tables(results)[0].ranking.entries[0].speedup
    assert found.high / found.value == pytest.approx(1 + floor, abs=0.002)


def test_a_shared_baseline_cancels_a_slow_process(results):
    add(results, "lucky", 1.0, baseline=1.0)
    add(results, "unlucky", 1.2, baseline=2.0)
    (table,) = tables(results)
    assert (table.ranking.columns[0].basis, winner(table).impl) == ("speedup", "unlucky")


@pytest.mark.parametrize("other", [{"env": {"torch": "2.8.0"}}, {"baseline": None}])
def test_without_a_shared_baseline_times_are_compared(results, other):
    add(results, "a", 1.0, baseline=1.0)
    add(results, "b", 3.0, **{"baseline": 9.0} | other)
    (table,) = tables(results)
    assert (table.ranking.columns[0].basis, winner(table).impl) == ("time", "a")


def test_where_timers_differ_wall_times_are_compared(results):
    device = record("events", p50=0.001, gpu="G", baseline=None, wall_ms={"p50": 5.0})
    host = record("wall", p50=1.0, gpu="G", baseline=None, protocol={"timer": "wall"})
    results.add("op/events", [device], machine=GPU)
    results.add("op/wall", [host], machine=GPU)
    (table,) = tables(results)
    assert (table.ranking.columns[0].wall, winner(table).impl) == (True, "wall")
    assert first(table.ranking.entries[1]).time.value == 5.0


def test_a_wrong_row_has_no_rank_and_its_implementation_cannot_lead(results):
    add(results, "honest", 1.0, 1.0)
    results.add("op/cheat", [record("cheat", "w0", 0.1), record("cheat", "w1", status="wrong")])
    (table,) = tables(results)
    assert places(table) == places(table, 1) == {"honest": 1, "cheat": None}
    assert all(column.shared for column in table.ranking.columns)
    assert [*table.ranking.entries[1].measurements.values()][1].time is None


def test_outdated_and_failed_runs_are_shown_but_not_ranked(results):
    add(results, "current", 1.0)
    add(results, "old", 0.1)
    results.add("op/crashed", [record("crashed", "w0", 0.1)], outcome="failed")
    (table,) = tables(results, outdated={"op/old": "The code changed."})
    assert places(table) == places(table, 0) == {"current": 1, "crashed": None, "old": None}
    assert [why_unranked(e) for e in table.ranking.entries] == [
        "",
        "The cell failed.",
        "The code changed.",
    ]


@pytest.mark.parametrize(
    ("changes", "options", "said"),
    [
        ({"wl": {"dtype": "bfloat16"}}, {}, "dtype: bfloat16"),
        ({"env": {"threads": 1}}, {}, "threads: 1"),
        ({"op_digest": "sha256:" + "f" * 64}, {}, "definition: ffffffff"),
        ({"protocol": {"version": 2}}, {}, "protocol: 2"),
        ({}, {"machine": msgspec.structs.replace(CPU, cpu="Other")}, "hardware: Other"),
        ({}, {"origin": IMPORTED}, "source: imported from kernelbench"),
    ],
)
def test_other_cohorts_get_their_own_table_which_says_what_differs(results, changes, options, said):
    add(results, "a", 1.0)
    results.add("op/b", [record("b", "w0", **changes)], **options)
    found = {table.ranking.entries[0].impl: table for table in tables(results)}
    assert [entry.rank.of for table in found.values() for entry in table.ranking.entries] == [1, 1]
    assert [text[: len(said)] for text in found["b"].differs] == [said]
    assert found["a"].label != found["b"].label
    assert found["a"].id != found["b"].id


def test_workloads_of_one_name_and_other_axes_are_not_compared(results):
    add(results, "a", 1.0, wl={"rows": 1, "cols": 8})
    add(results, "b", 1.0, wl={"rows": 2, "cols": 8})
    (table,) = tables(results)
    assert [column.label for column in table.ranking.columns] == ["w0 (rows=1)", "w0 (rows=2)"]


def test_imported_means_rank_with_each_other_and_stay_means(results):
    results.add("in/eager", [mean("eager", 8.0)], origin=IMPORTED)
    results.add("in/compiled", [mean("compiled", 2.0)], origin=IMPORTED)
    results.add("in/bad", [mean("bad", 0.1) | {"ok": False}], origin=IMPORTED)
    (table,) = tables(results)
    assert (table.ranking.cohort.statistic, places(table)) == (
        "mean",
        {"compiled": 1, "eager": 2, "bad": None},
    )
    assert "The source reports means, not medians." in table.notes


def test_rounds_are_pooled_and_can_separate_what_one_run_cannot(results):
    add(results, "a", 1.0)
    add(results, "b", 1.06)
    assert winner(tables(results)[0]) is None
    for _ in range(3):
        add(results, "a", 1.0)
        add(results, "b", 1.06)
    best = winner(tables(results)[0])
    assert (best.impl, first(best).speedup.runs) == ("a", 4)


def test_a_reproduction_is_no_round(results):
    run = add(results, "a", 1.0)
    results.add("op/a", [record("a", "w0", 9.0)], reproduces=run.id)
    found = analyse(results.site(), results.records())
    assert found.rankings[0].entries[0].time.value == 1.0
    assert len(found.history[run.key][0].points) == 1


def test_namesakes_are_told_apart(results):
    results.add("op/one", [record("x"), record("x", p50=5.0, impl_digest="sha256:other")])
    results.add("op/two", [record("x", p50=2.0)])
    assert list(places(tables(results)[0])) == ["x (op/one)", "x (op/two)", "x #2"]


def test_a_cell_is_ranked_once_though_it_has_runs_for_each_device_option(results):
    results.add("op/a", [record("a")])
    newer = results.add("op/a", [record("a")], device="cpu")
    (table,) = tables(results)
    assert [(e.runs[0] == newer, bool(e.rank)) for e in table.ranking.entries] == [
        (True, True),
        (False, False),
    ]


@pytest.mark.parametrize(
    "names",
    [
        ["small", "medium", "large"],
        ["T128_D768", "T128_D1024", "T256_D768"],
        ["2_matmul", "10_conv", "100_loss"],
    ],
)
def test_workloads_keep_their_natural_order(results, names):
    given = names if names[0] == "small" else sorted(names)
    results.add("op/a", [record("a", name) for name in given[1:]])
    results.add("op/b", [record("b", name) for name in given])
    assert [column.label for column in tables(results)[0].ranking.columns] == names


def test_a_colour_stays_with_its_implementation_as_others_arrive_and_overtake(results):
    seen = {}
    for index in range(10):
        add(results, f"impl{index}", 1 / (index + 1))
        colours = tables(results)[0].colours
        assert colours.items() >= seen.items()
        assert len(set(colours.values())) == index + 1
        seen = colours


def test_a_name_has_one_colour_in_every_operation_whichever_ran_first(results):
    names = [f"impl{index}" for index in range(5)]
    for op, order in (("one", names), ("two", names[::-1])):
        results.add(f"{op}/all", [record(name, op=op) for name in order])
    one, two = (found[0].colours for found in tables_of(results.site(), results.records()).values())
    assert one == two


def test_any_one_run_has_tables_of_its_own(results):
    old = add(results, "a", 2.0)
    (table,) = tables_of_run(old, results.records()[old.id])
    assert first(table.ranking.entries[0]).verdict == "slower"
    assert tables_of_run(old, []) == []


def test_the_work_grows_in_step_with_the_runs(results, monkeypatch):
    calls = []
    real = entries.cohort_of
    monkeypatch.setattr(entries, "cohort_of", lambda *given: calls.append(1) or real(*given))
    for _ in range(40):
        add(results, "a", 1.0)
    tables(results)
    assert len(calls) == 2 * 40
