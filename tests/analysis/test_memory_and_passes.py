"""The gate on memory and on passes, curves and their crossings, and shares of peak."""

import pytest

from site_builder.analysis.curves import crossings, curves_of
from site_builder.analysis.roofline import share_of_peak
from site_builder.report import gate as report
from site_builder.report.cautions import cautions_of, in_words
from tests.analysis.test_gate import edits, judged, verdicts
from tests.factories import CEILINGS, record, swept, tables_of

MB = 2**20
OUT_OF_MEMORY = {"status": "skipped", "out_of_memory": True}


def peak(total, outside=0, **more):
    return {"peak_bytes": total, "peak_outside_bytes": outside, **more}


def tables(results):
    results.play()
    return tables_of(results.site(), results.records(), results.matches)["activation"]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (peak(MB), peak(1.1 * MB), "more memory"),
        (peak(0), peak(MB), "more memory"),
        (peak(MB), peak(2 * MB, p50=0.5), "more memory"),
        (peak(MB), peak(2 * MB, p50=2.0), "regression"),
        (peak(MB), peak(9 * MB, 8 * MB), "more memory"),
        (peak(MB), OUT_OF_MEMORY, "more memory"),
        (peak(MB), peak(1.04 * MB), "same"),
        (peak(2 * MB), peak(MB), "same"),
        (peak(8), peak(4096), "same"),
        (peak(MB), peak(2.1 * MB, 1.1 * MB), "same"),
        (peak(MB, None), peak(9 * MB, 8 * MB), "same"),
        ({}, peak(MB), "same"),
        (OUT_OF_MEMORY, OUT_OF_MEMORY, "not run"),
    ],
)
def test_a_clear_rise_in_memory_fails_the_gate(results, before, after, verdict):
    edits(results, before, after)
    found = judged(results)
    assert verdicts(found) == [verdict]
    assert (found.outcome == "failed") == (verdict in ("more memory", "regression"))


def test_a_rise_needs_no_match_and_is_given_in_figures(results):
    for size in (2e6, 3e6):
        results.add("op/a", [record(**peak(size))], code=f"size = {size}")
    found = judged(results)
    assert "MORE MEMORY  Peak memory rose from 2.00 MB to 3.00 MB." in report.gate_text(found)
    (row,) = report.gate_data(found)["rows"]
    assert (row["before"]["peak_bytes"], row["after"]["peak_bytes"]) == (2e6, 3e6)


def test_each_pass_has_its_own_table_match_and_verdict(results):
    for backward in (1.0, 1.2):
        rows = [record(p50=0.5), record(p50=backward, **{"pass": "backward"})]
        results.add("op/a", rows, code=f"x = {backward}")
        found = tables(results)
    assert [(t.ranking.cohort.pass_, t.ranking.match.pass_, t.summary[:12]) for t in found] == [
        ("forward", "forward", "eager is the"),
        ("backward", "backward", "The baseline"),
    ]
    rows = report.gate_data(judged(results))["rows"]
    assert [(r["pass"], r["verdict"]) for r in rows] == [
        ("forward", "same"),
        ("backward", "regression"),
    ]


def test_a_record_without_a_pass_is_ranked_with_the_forward_ones(results):
    results.add("op/a", [record("a")])
    results.add("op/b", [record("b", **{"pass": "forward"})])
    (table,) = tables(results)
    assert (len(table.ranking.entries), table.pass_name) == (2, "")


def test_a_crossing_lies_between_the_points_at_which_each_clearly_leads(results):
    sizes = (64, 256, 1024, 4096)
    results.add("op/a", swept("late", (1.5, 1.0, 0.5, 0.4), sizes=sizes))
    results.add("op/b", swept("level", (0.995, 1.005, 0.995, None), sizes=sizes))
    (table,) = tables(results)
    ((curve,),) = curves_of(table.ranking).values()
    assert (curve.axis, curve.values, curve.fixed) == ("rows", list(sizes), {"cols": 64})
    found = {(c.winner.label, c.loser.label, *c[2:]) for c in crossings(table.ranking, curve)}
    assert found == {("late", "baseline", 64, 1024), ("late", "level", 64, 1024)}


def test_a_grid_gives_curves_along_each_axis_the_largest_first(results):
    grid = [{"m": m, "n": n, "causal": True} for n in (8, 2) for m in (3, 1, 2)]
    results.add("op/a", [record(workload=f"w{n}", wl=axes) for n, axes in enumerate(grid)])
    found = curves_of(tables(results)[0].ranking)
    assert [(c.values, c.fixed["n"]) for c in found["m"]] == [([1, 2, 3], 8), ([1, 2, 3], 2)]
    assert (list(found), [c.fixed["m"] for c in found["n"]]) == (["m", "n"], [3, 2, 1])


@pytest.mark.parametrize(
    ("work", "share", "bound", "is_far_over"),
    [
        ({"bytes": 1e8, "flops": None, "p50": 20}, 0.5, "memory", False),
        ({"bytes": 1e7, "flops": 1, "p50": 1}, 0.316, "memory", False),
        ({"bytes": 1e6, "flops": 1e8, "p50": 4}, 0.25, "compute", False),
        ({"bytes": 1e8, "flops": 1, "p50": 5}, 2, "memory", False),
        ({"bytes": 1e8, "flops": 1, "p50": 1}, 10, "memory", True),
        ({"bytes": None, "flops": 1e9, "p50": 1}, 10, "compute", True),
        # A small copy is slow only through its overhead, which a kernel need not have.
        ({"bytes": 1e4, "flops": 1, "p50": 0.0002}, 5, "memory", False),
    ],
)
def test_the_share_of_peak_is_of_the_ceiling_that_binds(results, work, share, bound, is_far_over):
    results.add("op/a", [record(ceilings=CEILINGS, **work)])
    (entry,) = tables(results)[0].ranking.entries
    (measurement,) = entry.measurements.values()
    assert share_of_peak(measurement) == (pytest.approx(share, rel=0.01), bound, is_far_over)
    assert in_words(cautions_of(entry)) == ("over the ceiling" if is_far_over else "")


def test_all_of_a_table_share_the_newest_undisturbed_ceilings(results):
    half = {"bandwidth": [[1e6, 5e10]], "measured": "2026-02-01T00:00:00Z"}
    busy = {"bandwidth": [[1e6, 1e9]], "measured": "2026-03-01T00:00:00Z", "disturbed": True}
    for impl, changes in (("a", {}), ("b", half), ("c", busy)):
        results.add(f"op/{impl}", [record(impl, ceilings=CEILINGS | changes, bytes=5e6)])
    ranking = tables(results)[0].ranking
    shares = [share_of_peak(each).value for each in ranking.on(ranking.columns[0])]
    assert shares == pytest.approx([0.1] * 4, rel=0.01)
