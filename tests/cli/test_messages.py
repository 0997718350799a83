"""What the terminal says after a run, and after an ordinary slip."""

import re

import pytest

from site_builder.model.match import Heat
from site_builder.report.recap import match_recap
from tests.factories import contender, made_up_match
from tests.support import row, writes_records

WARNING = {"code": "busy", "message": "Other work ran.", "remedy": "Stop it."}


def log_named(site):
    (path,) = re.findall(r"^ +see (.+)$", site.said, re.MULTILINE)
    return (site.root / path).read_text()


def test_a_build_prints_what_each_implementation_measured(site):
    small = row("a", "small", 0.02) | {"speedup": {"value": 1.5}}
    large = row("a", "large", 3.0) | {"speedup": {"value": 2.0}, "warnings": [WARNING]}
    site.page("page", writes_records(small, large, row("b"), name="op.jsonl"))
    site.build()
    assert [line.strip() for line in site.said.splitlines() if " on op: " in line] == [
        "a on op: p50 20.0 µs to 3.00 ms, speedup 1.50× to 2.00× "
        "(2 workloads, 1 with warnings: busy)",
        "b on op: p50 1.00 ms (1 workload)",
    ]


def test_a_build_names_the_forward_pass_among_others_and_needs_no_code_for_a_warning(site):
    backward = row("a") | {"pass": "backward", "warnings": ["Odd."]}
    site.page("page", writes_records(row("a"), backward, name="op.jsonl"))
    site.build("--no-match")
    assert [line.strip() for line in site.said.splitlines() if " on op" in line] == [
        "a on op, forward pass: p50 1.00 ms (1 workload)",
        "a on op, backward pass: p50 1.00 ms (1 workload, 1 with warnings)",
    ]


@pytest.mark.parametrize(
    ("times", "verdict", "rows"),
    [
        ((0.5, 0.5, 0.5), "faster", []),
        ((1.0, 1.0, 1.0), "same", []),
        ((0.5, 0.5, 1.5), "faster", ["w0 2.00× faster", "w1 2.00× faster", "w2 0.667× slower"]),
        ((0.5, 1.0, 2.0), "same", ["w0 2.00× faster", "w1 1.00× same", "w2 0.500× slower"]),
    ],
)
def test_a_matchs_verdict_has_a_row_for_each_workload_where_they_disagree(times, verdict, rows):
    heats = tuple(
        Heat(workload=f"w{number}", rounds=({0: time, 1: 1.0},) * 4)
        for number, time in enumerate(times)
    )
    match = made_up_match([contender(), contender("baseline", "baseline")], [heats] * 3)
    line, *each = match_recap(match, 0.02)
    assert line.endswith(f"the speed of baseline: {verdict}")
    assert [re.sub(r"( \(.*\))?:", "", " ".join(row.split())) for row in each] == rows


def test_the_rows_of_a_long_sweep_keep_the_workload_that_goes_against_the_verdict():
    times = [0.5] * 29 + [1.5]
    heats = tuple(Heat(workload=f"w{n}", rounds=({0: t, 1: 1.0},) * 4) for n, t in enumerate(times))
    match = made_up_match([contender(), contender("baseline", "baseline")], [heats] * 3)
    *_, exception, rest = match_recap(match, 0.02)
    assert (exception.split()[0], rest) == ("w29", "  and 20 more workloads")


def test_a_wrong_result_has_no_figure_and_names_its_output(site):
    records = writes_records(row(p50=1.0), row(workload="bad", p50=7.0, ok=False))
    site.page("page", f"{records}\nprint('the details')")
    site.build(status=1)
    assert "p50 1.00 ms (1 workload)" in site.said
    assert log_named(site) == "the details\n"


def test_a_failure_names_the_users_deepest_line_and_the_log(site):
    site.write("cells/_helper.py", "import json\ndef load():\n    json.loads('{')\n")
    site.page("page", "import _helper\n_helper.load()")
    site.build(status=1)
    assert "at cells/_helper.py:3\n" in site.said
    assert "JSONDecodeError" in log_named(site)


def test_a_failed_install_names_uvs_log(site):
    site.page("page", dependencies=["absent"], header="[tool.uv]\nno-index = true")
    site.build(status=1)
    assert "absent" in log_named(site)


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["biuld"], "Did you mean `build`?"),
        (["build", "--device", "gpu"], "Choose from: cpu, cuda"),
        (["build", "--device", "cdua"], "Did you mean `cuda`?"),
    ],
)
def test_a_mistyped_word_gets_a_remedy(site, arguments, remedy):
    assert remedy in site.run(*arguments, status=2)


def test_reproducing_an_operation_repeats_scripts_that_share_a_name(site):
    for folder in "ab":
        site.page(f"{folder}/kernel", writes_records(row(folder), name="op.jsonl"))
    site.build()
    said = site.run("reproduce", "output/_ops/op.html", "--yes")
    assert [run.page for run in site.runs() if run.reproduces] == ["a/kernel", "b/kernel"]
    assert "[2/2]" in said
    assert said.count("to the publisher") == 1


def test_reproducing_a_front_page_or_a_source_says_what_to_name(site):
    site.page("a/kernel", writes_records(row()))
    site.build()
    said = site.run("reproduce", "output/index.html", status=1)
    assert said.rstrip().endswith("output/a/kernel.html")
    assert "built page" in site.run("reproduce", "cells/a/kernel.py", status=1)


def test_a_disagreement_shows_the_warnings_that_may_explain_it(site, tmp_path):
    source = tmp_path / "records"
    site.page("page", f"exec(open({str(source)!r}).read())")
    source.write_text(writes_records(row() | {"warnings": [WARNING]}))
    site.build()
    source.write_text(writes_records(row(ok=False)))
    said = site.run("reproduce", "output/page.html", "--yes", status=1)
    assert "Published, on small: Other work ran. Stop it." in said
