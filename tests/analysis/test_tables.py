import msgspec
import pytest

from site_builder.analysis import entries
from site_builder.analysis.site import analyse
from site_builder.report.cautions import cautions_of, in_words
from site_builder.report.wording import rank_text, why_unranked
from tests.factories import CPU, GPU, IMPORTED, minimal, record, tables_of, tables_of_run


def tables(results, outdated=None, **options):
    """After the matches that a build would play. `options` are theirs."""
    results.play(outdated, **options)
    (found,) = tables_of(results.site(outdated), results.records(), results.matches).values()
    return found


def first(entry):
    return next(iter(entry.measurements.values()))


def winner(table):
    return table.ranking.leaders[0] if len(table.ranking.leaders) == 1 else None


def places(table, column=None):
    """Each implementation's place, overall or on one workload."""
    key = column is not None and table.ranking.columns[column].key
    found = {e.label: e.measurements.get(key) if key else e for e in table.ranking.lines}
    return {label: each and each.rank and each.rank.place for label, each in found.items()}


def rows_of(impl, *times, baseline=None, **changes):
    timed = [(f"w{number}", time) for number, time in enumerate(times) if time]
    return [record(impl, name, time, baseline=baseline, **changes) for name, time in timed]


def add(results, impl, *times, **changes):
    return results.add(f"op/{impl}", rows_of(impl, *times, **changes))


def named(table, label):
    return next(entry for entry in table.ranking.lines if entry.label == label)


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
    assert table.summary == (
        "b is the fastest of 2, over 2 shared workloads. Caution for b: beaten on 1 of 2 workloads."
    )


def test_a_difference_within_the_threshold_has_no_winner(results):
    add(results, "a", 1.0)
    add(results, "b", 1.015)
    add(results, "c", 2.0)
    (table,) = tables(results)
    assert (places(table), winner(table)) == ({"a": 1, "b": 1, "c": 3}, None)
    assert table.summary == "No winner: a and b are tied over 1 workload."


def test_without_a_shared_workload_there_is_no_winner(results):
    add(results, "a", 1.0, None)
    add(results, "b", None, 9.0)
    (table,) = tables(results)
    assert table.ranking.leaders == []
    assert "no workload on which every implementation ran" in table.summary


@pytest.mark.parametrize(
    ("baseline", "ranked", "summary"),
    [
        (0.5, {"baseline": 1, "a": 2, "b": 3}, "The baseline is the fastest of 3"),
        (0.99, {"baseline": 1, "a": 1, "b": 3}, "No winner: the baseline and a are tied"),
        (2.0, {"a": 1, "baseline": 2, "b": 3}, "a is the fastest of 3"),
        (None, {"a": 1, "b": 2}, "a is the fastest of 2"),
    ],
)
def test_the_baseline_is_ranked_and_can_lead(results, baseline, ranked, summary):
    add(results, "a", 1.0, baseline=baseline)
    add(results, "b", 3.0, baseline=baseline)
    (table,) = tables(results)
    assert places(table) == places(table, 0) == ranked
    assert table.summary.startswith(summary)


def test_ties_do_not_chain(results):
    for impl, time in (("a", 1.0), ("b", 1.015), ("c", 1.03), ("d", 1.045), ("e", 2.0)):
        add(results, impl, time)
    (table,) = tables(results)
    assert [rank_text(entry.rank) for entry in table.ranking.lines] == [
        "#1 of 5, tied",
        "#1 of 5, tied",
        "#2 of 5",
        "#3 of 5",
        "#5 of 5",
    ]


def test_kernels_far_from_the_baseline_are_told_apart(results):
    for impl, speedup in (("a", 2.0), ("b", 3.3), ("c", 5.4), ("d", 5.7)):
        add(results, impl, 1 / speedup, baseline=1.0)
    assert places(tables(results)[0]) == {"d": 1, "c": 2, "b": 3, "a": 4, "baseline": 5}


def test_the_match_decides_and_not_the_luck_of_a_run(results):
    add(results, "lucky", 1.0, baseline=2.0)
    add(results, "unlucky", 1.2, baseline=2.0)
    (table,) = tables(results, pace={"unlucky": 0.5})
    best = winner(table)
    assert (best.impl, best.time.value) == ("unlucky", pytest.approx(0.6))
    assert best.speedup.value == pytest.approx(2 / 0.6)


def test_without_a_match_a_shared_baseline_gives_the_order_and_no_rank(results):
    add(results, "lucky", 1.0, baseline=1.0)
    add(results, "unlucky", 1.2, baseline=2.0)
    ((table,),) = tables_of(results.site(), results.records()).values()
    assert list(places(table).items()) == [("unlucky", None), ("lucky", None)]
    assert first(table.ranking.entries[0]).verdict == "inconclusive"
    assert table.summary.startswith("No winner: no match has been played")


@pytest.mark.parametrize("other", [{"env": {"torch": "2.8.0"}}, {"baseline": None}])
def test_without_a_shared_baseline_times_are_compared(results, other):
    add(results, "a", 1.0, baseline=1.0)
    add(results, "b", 3.0, **{"baseline": 9.0} | other)
    (table,) = tables(results)
    assert places(table)["a"] < places(table)["b"]
    ((unplayed,),) = tables_of(results.site(), results.records()).values()
    assert list(places(unplayed)) == ["a", "b"]


def test_where_timers_differ_wall_times_are_compared(results):
    device = record("events", p50=0.001, gpu="G", baseline=None, wall_ms={"p50": 5.0})
    host = record("wall", p50=1.0, gpu="G", baseline=None, protocol={"timer": "wall"})
    results.add("op/events", [device], machine=GPU)
    results.add("op/wall", [host], machine=GPU)
    ((unplayed,),) = tables_of(results.site(), results.records()).values()
    (table,) = tables(results, wall=True)
    assert winner(table).impl == "wall"
    for each in (unplayed, table):
        slower = first(each.ranking.entries[1])
        assert (slower.wall, slower.time.value) == (True, pytest.approx(5.0))


def test_a_wrong_row_has_no_rank_and_its_implementation_cannot_lead(results):
    add(results, "honest", 1.0, 1.0, baseline=2.0)
    results.add("op/cheat", [record("cheat", "w0", 0.1), record("cheat", "w1", status="wrong")])
    (table,) = tables(results)
    expected = {"honest": 1, "baseline": 2, "cheat": None}
    assert places(table) == places(table, 0) == places(table, 1) == expected
    assert all(column.shared for column in table.ranking.columns)
    assert [*table.ranking.entries[1].measurements.values()][1].time is None


def test_outdated_and_failed_runs_are_shown_but_not_ranked(results):
    add(results, "current", 1.0, baseline=2.0)
    add(results, "old", 0.1)
    results.add("op/crashed", [record("crashed", "w0", 0.1)], outcome="failed")
    (table,) = tables(results, outdated={"op/old": "The code changed."})
    expected = {"current": 1, "baseline": 2, "crashed": None, "old": None}
    assert places(table) == places(table, 0) == expected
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
    add(results, "a", 1.0, baseline=2.0)
    results.add("op/b", rows_of("b", 1.0, **changes), **options)
    found = {table.ranking.entries[0].impl: table for table in tables(results)}
    assert [len(table.ranking.entries) for table in found.values()] == [1, 1]
    assert places(found["a"]) == {"a": 1, "baseline": 2}
    assert [text[: len(said)] for text in found["b"].differs] == [said]
    assert found["a"].label != found["b"].label
    assert found["a"].id != found["b"].id


def test_workloads_of_one_name_and_other_axes_are_not_compared(results):
    add(results, "a", 1.0, wl={"rows": 1, "cols": 8})
    add(results, "b", 1.0, wl={"rows": 2, "cols": 8})
    (table,) = tables(results)
    assert [column.label for column in table.ranking.columns] == ["w0 (rows=1)", "w0 (rows=2)"]


def test_imported_means_are_listed_in_order_and_stay_means(results):
    results.add("in/eager", [mean("eager", 8.0)], origin=IMPORTED)
    results.add("in/compiled", [mean("compiled", 2.0)], origin=IMPORTED)
    results.add("in/bad", [mean("bad", 0.1) | {"ok": False}], origin=IMPORTED)
    (table,) = tables(results)
    assert table.ranking.cohort.statistic == "mean"
    assert list(places(table).items()) == [("compiled", None), ("eager", None), ("bad", None)]
    assert "The source reports means, not medians." in table.notes


def test_rounds_are_pooled_but_only_a_match_separates(results):
    for _ in range(4):
        add(results, "a", 1.0, baseline=2.0)
        add(results, "b", 1.06, baseline=2.0)
    ((table,),) = tables_of(results.site(), results.records()).values()
    assert (winner(table), first(table.ranking.entries[0]).speedup.runs) == (None, 4)
    best = winner(tables(results, launches=5)[0])
    assert (best.impl, first(best).speedup.runs) == ("a", 5)


def test_a_reproduction_is_no_round(results):
    run = add(results, "a", 1.0)
    results.add("op/a", [record("a", "w0", 9.0)], reproduces=run.id)
    found = analyse(results.site(), results.records())
    assert found.rankings[0].entries[0].time.value == 1.0
    assert len(found.history[run.key][0].points) == 1


def test_namesakes_are_told_apart(results):
    results.add("op/one", [record("x"), record("x", p50=5.0, impl_digest="sha256:other")])
    results.add("op/two", [record("x", p50=2.0)])
    assert list(places(tables(results)[0])) == ["baseline", "x (op/one)", "x (op/two)", "x #2"]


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
    old = add(results, "a", 2.0, baseline=1.0)
    (table,) = tables_of_run(old, results.records()[old.id])
    own = first(table.ranking.entries[0])
    assert (own.speedup.value, own.verdict, own.rank) == (0.5, "inconclusive", None)
    assert tables_of_run(old, []) == []


def test_the_work_grows_in_step_with_the_runs(results, monkeypatch):
    calls = []
    real = entries.cohort_of
    monkeypatch.setattr(entries, "cohort_of", lambda *given: calls.append(1) or real(*given))
    for _ in range(40):
        add(results, "a", 1.0)
    tables_of(results.site(), results.records())
    assert len(calls) == 2 * 40


def test_pairs_around_an_anchor_give_the_figures_of_turns(results):
    for impl, time in (("a", 1.0), ("b", 0.9), ("c", 3.0)):
        add(results, impl, time, baseline=2.0)
    (table,) = tables(results, pairs=True)
    assert places(table) == {"b": 1, "a": 2, "baseline": 3, "c": 4}
    assert [line.time.value for line in table.ranking.lines] == pytest.approx([0.9, 1, 2, 3])
    assert "one anchor, because there is too little memory for all." in table.notes[0]


def test_a_contender_that_drops_out_leaves_the_others_their_ranks(results):
    for impl, time in (("a", 1.0), ("b", 2.0), ("fragile", 0.1)):
        add(results, impl, time)
    (table,) = tables(results, out={"fragile": "Segmentation fault"})
    assert places(table) == places(table, 0) == {"a": 1, "b": 2, "fragile": None}
    assert why_unranked(named(table, "fragile")) == "It is out of the match. It crashed."


def test_a_newcomer_has_no_rank_until_it_has_played(results):
    results.match(add(results, "a", 1.0), add(results, "b", 2.0))
    add(results, "new", 0.1)
    ((table,),) = tables_of(results.site(), results.records(), results.matches).values()
    assert places(table) == {"a": 1, "b": 2, "new": None}
    assert table.summary.endswith("Yet to play: new.")


def test_a_match_is_current_only_while_its_runs_are(results):
    results.match(add(results, "a", 1.0), add(results, "b", 2.0))
    results.add("op/b", rows_of("b", 0.5), code="edited")
    ((table,),) = tables_of(results.site(), results.records(), results.matches).values()
    assert (table.ranking.match, places(table)) == (None, {"a": None, "b": None})


@pytest.mark.parametrize("status", ["error", "wrong"])
def test_a_kernel_that_fails_on_one_workload_is_ranked_nowhere_and_shrinks_nothing(results, status):
    rows = [*rows_of("quick", 0.1, 0.1), record("quick", "w2", status=status)]
    runs = [add(results, "a", 2.0, 2.0, 0.1), add(results, "b", 1.0, 1.0, 9.0)]
    results.match(*runs)
    results.add("op/quick", rows)
    (table,) = tables(results)
    assert places(table) == {"a": 1, "b": 2, "quick": None}
    assert [places(table, column)["quick"] for column in range(3)] == [None] * 3
    assert all(column.shared for column in table.ranking.columns)
    assert named(table, "quick").unranked == status


@pytest.mark.parametrize("rivals", [["a"], ["a", "b"]])
def test_an_entry_that_runs_one_workload_of_nine_is_partial(results, rivals):
    for number, impl in enumerate(rivals, 1):
        add(results, impl, 1 / number, *[number] * 8, baseline=9.0)
    before = places(tables(results)[0])
    add(results, "narrow", 0.01, baseline=9.0)
    (table,) = tables(results)
    assert places(table) == before | {"narrow": None}
    assert before["a"] == places(table, 0)["narrow"] == 1
    assert why_unranked(named(table, "narrow")).startswith("Partial")


@pytest.mark.parametrize(
    ("check", "mark"),
    [
        ({"tolerance": 2.0}, "tolerance 2"),
        ({"tolerance": 0.05}, "tolerance 0.05"),
        ({"ok": None}, "not checked"),
    ],
)
def test_a_loose_check_or_none_is_marked_and_leads_no_checked_entry(results, check, mark):
    add(results, "checked", 1.0)
    add(results, "lax", 0.1, corr=check)
    (table,) = tables(results)
    assert places(table) == places(table, 0) == {"checked": 1, "lax": None}
    assert [in_words(cautions_of(entry)) for entry in table.ranking.lines] == ["", mark]


def test_a_cell_that_skipped_itself_is_not_ranked_on_its_partial_or_old_records(results):
    results.match(add(results, "a", 1.0, 1.0), add(results, "shy", 0.1, 0.1))
    results.add("op/shy", rows_of("shy", 0.1), outcome="skipped")
    results.match(results.runs[0])
    (table,) = tables(results)
    assert places(table) == places(table, 0) == {"a": 1, "shy": None}
    assert why_unranked(named(table, "shy")) == "The cell skipped itself before its end."


def test_a_disturbed_workload_leads_nothing_and_a_calm_replay_mends_it(results):
    runs = [add(results, impl, ms, ms, baseline=2.0) for impl, ms in (("a", 1.0), ("b", 3.0))]
    (table,) = tables(results, disturbed=["w1"])
    assert places(table) == places(table, 1) == {"a": None, "baseline": None, "b": None}
    assert places(table, 0) == {"a": 1, "baseline": 2, "b": 3}
    found = [each.verdict for each in named(table, "a").measurements.values()]
    assert found == ["faster", "inconclusive"]
    assert "other work disturbed the match" in table.summary
    results.match(*runs)
    assert winner(tables(results)[0]).impl == "a"


def test_a_changed_source_is_called_outdated_with_the_remedy(results):
    results.match(add(results, "a", 1.0, baseline=2.0))
    (table,) = tables(results, outdated={"op/a": "The code changed."})
    assert places(table) == {"a": None}
    assert table.summary == "No winner: the results of a are outdated. Run `site-builder build`."


def test_each_timer_has_its_own_table_and_so_has_a_releases(results):
    for timer in ("device", "graph", "wall"):
        protocol = {"version": 1, "timer": timer, "requested_timer": timer}
        results.add(f"op/{timer}", [record(timer, gpu="G", protocol=protocol)], machine=GPU)
    results.add("op/released", [record("released", gpu="G")], machine=GPU)
    found = {table.ranking.entries[0].impl: table.qualifier for table in tables(results)}
    assert {impl: qualifier.split(" · ")[-1] for impl, qualifier in found.items()} == {
        "device": "timer device",
        "graph": "graph timer",
        "wall": "wall timer",
        "released": "timer events",
    }
