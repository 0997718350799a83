import json
import math
import random
from functools import partial

import msgspec
import pytest
from markdown_it import MarkdownIt

from site_builder.analysis.gate import gate
from site_builder.model.match import Heat
from site_builder.model.site import CellState, LatestRuns
from site_builder.report import gate as report
from site_builder.store.records import read_run_records
from tests.factories import CPU, GPU, IMPORTED, record

OTHER_CPU = msgspec.structs.replace(CPU, cpu="Other CPU")


def judged(results, base=None, site=None, strict=False, **options):
    site, read = site or results.site(**options), partial(read_run_records, results.store)
    return gate(site, read, results.matches, base, strict=strict)


def edits(results, *versions, **options):
    """A run for each version of one cell: the changes to its record, or None for a crash."""
    for changes in versions:
        rows, outcome = (
            ([], {"outcome": "failed"}) if changes is None else ([record(**changes)], {})
        )
        results.add("op/a", rows, code=f"x = {len(results.runs)}", **outcome)
        results.play(**options)


def workload(finding):
    return finding.subject.workload if finding.scope == "workload" else ""


def verdicts(found):
    return [row.verdict for row in found.findings]


@pytest.mark.parametrize(
    ("versions", "verdict", "outcome"),
    [
        ([{}, {"p50": 1.15}], "regression", "failed"),
        ([{}, {"p50": 1.03}], "regression", "failed"),
        ([{}, {"p50": 1.01}], "same", "passed"),
        ([{}, {"p50": 0.8}], "faster", "passed"),
        ([{}, {"p50": 1.5, "baseline": 1.5}], "regression", "failed"),
        ([{"baseline": None}, {"p50": 2.0, "baseline": None}], "regression", "failed"),
        ([{}, {"baseline": 0.5, "env": {"torch": "2.14.0"}}], "same", "passed"),
        ([{}, {"status": "wrong"}], "newly wrong", "failed"),
        ([{}, {"status": "error"}], "newly wrong", "failed"),
        ([{"status": "wrong"}], "newly wrong", "failed"),
        ([{"status": "error"}, {"status": "wrong"}], "newly wrong", "failed"),
        ([{}, None], "newly wrong", "failed"),
        ([None, None], "still wrong", "unproven"),
        ([{"status": "wrong"}, {"status": "wrong"}], "still wrong", "unproven"),
        ([{"status": "wrong"}, {}], "fixed", "nothing compared"),
        ([{}, {"status": "wrong"}, {}], "fixed", "passed"),
        ([{}, {"status": "wrong"}, {"p50": 1.2}], "regression", "failed"),
        ([{}, None, {"p50": 1.2}], "regression", "failed"),
        ([{}], "new", "nothing compared"),
        ([{}, {"status": "skipped"}], "gone", "unproven"),
        ([{}, {"p50": 9.0, "env": {"threads": 1}}], "not comparable", "unproven"),
        ([{}, {"p50": 9.0, "op_digest": "sha256:ab"}], "not comparable", "unproven"),
        (
            [
                {"op_fingerprint": "f"},
                {"p50": 9.0, "op_digest": "sha256:ab", "op_fingerprint": "f"},
            ],
            "regression",
            "failed",
        ),
        ([{}, {"p50": 9.0, "wl": {"rows": 2}}], "not comparable", "unproven"),
    ],
)
def test_each_kind_of_edit_gets_its_verdict(results, versions, verdict, outcome):
    edits(results, *versions)
    found = judged(results)
    assert (verdicts(found), found.outcome) == ([verdict], outcome)


@pytest.mark.parametrize("changes", [{"p50": 1.15}, {"status": "wrong"}])
def test_running_again_does_not_hide_an_alarm(results, changes):
    edits(results, {})
    for _ in range(3):
        results.add("op/a", [record(**changes)])
        results.play()
        assert judged(results).outcome == "failed"


def test_a_rerun_that_opened_other_files_does_not_hide_a_regression(results):
    results.add("op/a", [record()], code="old")
    results.add("op/a", [record(p50=2.0)], conditions={"file:only-read-to-compile.h": "a"})
    results.play()
    results.add("op/a", [record(p50=2.0)], rerun=True)
    site = results.site()
    states = {key: CellState((LatestRuns((results.runs[-1],)),)) for key in site.states}
    assert judged(results, site=msgspec.structs.replace(site, states=states)).outcome == "failed"


def test_a_cell_that_never_changed_is_set_beside_its_earlier_runs_with_no_verdict(results):
    for p50 in (1.0, 1.0, 1.3):
        results.add("op/a", [record(p50=p50)])
        results.play()
    (row,) = judged(results).findings
    assert (row.verdict, row.before.time.runs) == ("inconclusive", 2)


def test_versions_that_never_met_are_not_called_different_or_passed(results):
    results.add("op/a", [record()])
    results.add("op/a", [record(p50=9.0)], code="edited")
    found = judged(results)
    assert (verdicts(found), found.outcome) == (["inconclusive"], "unproven")
    assert report.note_of(found.findings[0]) == "No match has compared the two."
    assert "site-builder diff REV" in report.gate_summary(found)


def test_going_back_to_slower_code_is_a_regression_though_nothing_ran(results):
    edits(results, {}, {"p50": 0.5})
    old = results.runs[0]
    site = msgspec.structs.replace(
        results.site(), states={old.key: CellState((LatestRuns((old,)),))}
    )
    assert verdicts(judged(results, site=site)) == ["regression"]
    assert verdicts(judged(results, results.runs, site)) == ["regression"]


def test_other_hardware_is_never_a_regression(results):
    base = [results.add("op/a", [record()])]
    results.runs.clear()
    results.add("op/a", [record(p50=9.0)], machine=OTHER_CPU)
    (row,) = judged(results, base).findings
    assert row.verdict == "not comparable"
    assert "Other CPU" in report.note_of(row)


def test_each_machine_is_compared_with_itself(results):
    for code, p50 in (("old", 1.0), ("new", 1.3)):
        results.add("op/a", [record()], code=code)
        results.add("op/a", [record(p50=p50, gpu="G")], code=code, machine=GPU)
        results.play()
    found = {
        report.machine_of(row).split(" · ")[0]: row.verdict for row in judged(results).findings
    }
    assert found == {"G": "regression", "Example CPU, 8 cores": "same"}


@pytest.mark.parametrize("baseline", [1.0, 2.8, 50.0])
def test_a_slowdown_is_caught_however_far_the_kernel_is_from_the_baseline(results, baseline):
    edits(results, {"baseline": baseline}, {"baseline": baseline, "p50": 1.05})
    assert verdicts(judged(results)) == ["regression"]


def test_a_change_within_the_noise_of_its_match_is_inconclusive(results):
    edits(results, {}, {"p50": 1.05}, noise=0.2)
    found = judged(results)
    assert (verdicts(found), found.outcome) == (["inconclusive"], "unproven")
    assert "cannot rule out a slowdown of 10%" in report.gate_summary(found)


def test_strict_needs_a_slowdown_of_the_threshold_ruled_out(results):
    edits(results, {}, {}, noise=0.02)
    assert verdicts(judged(results)) == ["inconclusive"]
    assert [judged(results, strict=each).outcome for each in (False, True)] == [
        "passed",
        "unproven",
    ]


def test_one_disturbed_workload_keeps_the_others_from_passing(results):
    assert edit_workloads(results, 1.0, 1.0, 2.0, disturbed=["w2"]).outcome == "unproven"


SMALL, LARGE = record(), record(workload="large")
BACKWARD = record(**{"pass": "backward"})
HALF = record(wl={"dtype": "float16"})
SKIPPED = record("cuda", status="skipped")


@pytest.mark.parametrize(
    ("before", "after", "doubt"),
    [
        pytest.param([SMALL], [SMALL, LARGE], None, id="a new workload"),
        pytest.param([SMALL], [SMALL, record("other")], None, id="a new implementation"),
        pytest.param([SMALL], [SMALL, HALF], None, id="a new dtype"),
        pytest.param([SMALL, HALF], [SMALL], "changed", id="a removed dtype"),
        pytest.param([SMALL, LARGE], [SMALL], "changed", id="a removed workload"),
        pytest.param([SMALL], [LARGE], "changed", id="a renamed workload"),
        pytest.param([SMALL, BACKWARD], [SMALL], "changed", id="a removed pass"),
        pytest.param([SMALL], [], "changed", id="no benchmark left"),
        pytest.param([SMALL], [record(op="other")], "changed", id="a renamed operation"),
        pytest.param([SMALL], [HALF], "changed", id="another dtype"),
        pytest.param([SMALL], [record("b"), record("c")], "changed", id="split in two"),
        pytest.param([SMALL], [record(corr={"ok": None})], "unchecked", id="the check is off"),
        pytest.param([SMALL], [record(corr={"tolerance": 5})], "unchecked", id="any answer passes"),
        pytest.param([SMALL, SKIPPED], [SMALL, SKIPPED], "skipped", id="one is never run"),
        pytest.param(
            [SMALL, LARGE],
            [SMALL, record(workload="large", status="skipped")],
            "skipped",
            id="a workload is now skipped",
        ),
    ],
)
def test_an_edit_passes_only_if_all_that_it_measured_was_timed_again(results, before, after, doubt):
    for code, rows in (("old", before), ("new", after)):
        results.add("op/a", rows, code=code)
        results.play()
    found = judged(results)
    assert (list(found.doubts), found.outcome) == (
        ([doubt], "unproven") if doubt else ([], "passed")
    )


@pytest.mark.parametrize(("code", "outcome"), [("old", "nothing compared"), ("new", "unproven")])
@pytest.mark.parametrize("machine", [CPU, OTHER_CPU, msgspec.structs.replace(CPU, driver="9")])
def test_without_a_match_only_an_edit_is_in_doubt(results, machine, code, outcome):
    base = [results.add("op/a", [record()], code="old")]
    results.runs.clear()
    conditions = {"env:NEWLY_RECORDED": "sha256:a"}
    results.add("op/a", [record(p50=3.0)], code=code, machine=machine, conditions=conditions)
    assert judged(results, base).outcome == outcome


def test_a_variable_that_the_cell_reads_is_part_of_the_edit(results):
    for digest in ("sha256:a", "sha256:b"):
        results.add("op/a", [record()], conditions={"env:BLOCK": digest})
    assert judged(results).outcome == "unproven"


def test_a_new_cell_that_is_wrong_stays_an_alarm_when_it_runs_again(results):
    for _ in range(2):
        results.add("op/a", [record(status="wrong")])
    assert judged(results).outcome == "failed"


@pytest.mark.parametrize(("op", "outcome"), [("activation", "unproven"), ("b", "nothing compared")])
def test_a_page_that_takes_the_place_of_another_may_be_that_one(results, op, outcome):
    base, results.runs = [results.add("op/a", [record()])], []
    results.add("op/b", [record("fused", p50=2.0, op=op)])
    assert judged(results, base).outcome == outcome


def edit_workloads(results, *times, **options):
    """What the gate finds when workloads that took 1 ms come to take these times."""
    for p50s in ([1.0] * len(times), times):
        rows = [record(workload=f"w{i}", p50=p50) for i, p50 in enumerate(p50s)]
        results.add("op/a", rows, code=f"x = {len(results.runs)}")
    results.play(**options)
    return judged(results)


def test_more_rows_need_a_larger_change(results):
    def outcome(rows, p50):
        return edit_workloads(results, p50, *[1.0] * (rows - 1), noise=0.02, launches=6).outcome

    assert [outcome(1, 1.05), outcome(50, 1.05), outcome(50, 1.2)] == [
        "failed",
        "passed",
        "failed",
    ]


@pytest.mark.parametrize(("p50", "verdict"), [(1.04, "regression"), (0.96, "faster")])
def test_a_change_of_all_workloads_is_caught_below_the_noise_of_one(results, p50, verdict):
    found = edit_workloads(results, *[p50] * 30, noise=0.04)
    changed = [(row.scope, row.verdict) for row in found.findings if row.comparison.changed]
    assert changed == [("all workloads", verdict)]


@pytest.mark.parametrize(("cells", "workloads"), [(1, 1), (1, 12), (6, 4)])
def test_noise_moves_the_gate_at_most_one_time_in_twenty(results, cells, workloads):
    """The noise is far above the threshold, which so gives no help."""
    for code in ("old", "new"):
        for cell in range(cells):
            rows = [record(f"k{cell}", f"w{n}", baseline=None) for n in range(workloads)]
            results.add(f"op/k{cell}", rows, code=code)
    results.play()
    (match,), site, records = results.matches, results.site(), results.records()
    dice, keys = random.Random(0), [heat.workload for heat in match.launches[0]]

    def heat(key):
        turns = {number: dice.lognormvariate(0, 0.1) for number in range(2 * cells)}
        return Heat(workload=key, rounds=(turns,))

    def moved():
        launches = tuple(tuple(map(heat, keys)) for _ in range(4))
        played = msgspec.structs.replace(match, launches=launches)
        found = gate(site, lambda run: records[run.id], [played])
        assert found.tested == cells * workloads
        return any(row.comparison.changed for row in found.findings)

    trials = 2000 if workloads == 1 else 250
    rate = sum(moved() for _ in range(trials)) / trials
    assert 0 < rate <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / trials)


def test_rows_and_cells_that_left_are_listed(results):
    results.add("op/a", [record(), record(workload="large")])
    results.add("op/b", [record()])
    base, results.runs = results.runs, []
    results.match(results.add("op/a", [record()], code="new"), previous=base[:1])
    found = [(row.cell, workload(row), row.verdict) for row in judged(results, base).findings]
    assert found == [("op/a", "small", "same"), ("op/a", "large", "gone"), ("op/b", "", "gone")]


def test_a_run_that_the_base_has_is_not_compared_with_itself(results):
    edits(results, {}, {"p50": 2.0})
    found = judged(results, results.runs)
    assert (verdicts(found), found.outcome) == (["not rerun"], "nothing compared")


def test_outdated_results_never_pass(results):
    edits(results, {}, {})
    results.add("op/b", [record()])
    found = judged(results, outdated={"op/b": "The code changed."})
    assert (verdicts(found), found.outcome) == (["same", "outdated"], "outdated")
    assert "op/b are out of date" in report.gate_summary(found)


def test_reproductions_and_imported_failures_raise_no_alarm(results):
    edits(results, {}, {})
    results.add("op/a", [record(p50=0.1)], reproduces=results.runs[1].id)
    for changes in ({}, {"p50": 9.0}):
        results.add("imported/slowed", [record(**changes)], origin=IMPORTED)
    results.add("imported/x", [record(status="wrong")], origin=IMPORTED)
    assert verdicts(judged(results)) == ["same"]


def test_the_table_shows_both_sides_and_what_changed(results):
    edits(results, {}, {"p50": 1.25}, noise=0)
    assert report.gate_text(judged(results)).splitlines()[:4] == [
        "op/a · activation · eager · Example CPU, 8 cores · float32 · 8 threads",
        "Since then: cells/op/a.py changed",
        "  Workload           Before             After  Change  Noise  Verdict",
        "  small     1.00 ms (1.00×)  1.25 ms (0.800×)  +25.0%   6.4%  REGRESSION",
    ]


def test_json_holds_unrounded_figures_and_run_ids(results):
    edits(results, {}, {"p50": 1.23456})
    found = json.loads(report.gate_json(judged(results)))
    (row,) = found["rows"]
    assert (found["format"], found["outcome"], found["counts"]) == (1, "failed", {"regression": 1})
    assert [row[side]["run"] for side in ("before", "after")] == [run.id for run in results.runs]
    assert (row["after"]["statistic"], row["after"]["time_ms"]["value"]) == (
        "p50",
        pytest.approx(1.23456),
    )
    assert row["match"] == results.matches[1].id
    assert row["change"]["ratio"] == pytest.approx(1.23456)


def test_names_stay_text_in_markdown_and_in_the_terminal(results):
    name = "<b>|_x_ [a](b) `c`\n\x1b[2J"
    edits(results, {"impl": name, "workload": name}, {"impl": name, "workload": name})
    html = MarkdownIt().enable("table").render(report.gate_markdown(judged(results)))
    assert "<td>&lt;b&gt;|_x_ [a](b) `c` [2J</td>" in html
    assert "<b>" not in html
    assert "\x1b" not in report.gate_text(judged(results))


@pytest.mark.parametrize("p50", [1.0, 1.3])
def test_a_disturbed_match_neither_fails_the_gate_nor_passes_it(results, p50):
    found = edit_workloads(results, p50, p50, disturbed=["w0", "w1"])
    assert (set(verdicts(found)), found.outcome) == ({"inconclusive"}, "unproven")
    assert "Other work disturbed the match." in report.gate_text(found)
    assert "again, on an idle machine." in report.gate_summary(found)


def test_the_calm_workloads_of_a_disturbed_match_still_count(results):
    found = edit_workloads(results, 1.3, 1.3, 1.3, disturbed=["w1"])
    assert verdicts(found) == ["regression", "inconclusive", "regression", "regression"]
    assert [workload(row) for row in found.findings if report.note_of(row)] == ["w1"]


def test_a_verdict_on_a_whole_cell_is_a_line_and_no_table(results):
    edits(results, {})
    found = judged(results, outdated={"op/a": "The code changed."})
    for text in (report.gate_text(found), report.gate_markdown(found)):
        assert "outdated: The code changed." in text.splitlines()
        assert "Workload" not in text
