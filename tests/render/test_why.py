"""Reasons. The kernels are really run, profiled and compiled; their times and threads are set."""

import re
import runpy
import shutil
from functools import partial
from pathlib import Path

import pytest

from site_builder.analysis.comparison import compare
from site_builder.analysis.entries import Entries
from site_builder.analysis.matches import Matches, met_on
from site_builder.analysis.reasons import explained_losses
from site_builder.report.reasons import sentence as sentence_of
from tests.factories import CPU, GPU, Results, record, swept, timing
from tests.render.gallery import Studio
from tests.render.markup import Markup, link_faults
from tests.support import REPOSITORY

PLANTED = REPOSITORY / "benchmarks/planted"
# Each one's fixed cost and its cost for 128 rows, in milliseconds, and its threads.
COSTS = {
    "good": (0.0005, 0.1, 2),
    "twin": (0.0005, 0.1, 2),
    "scalar": (0.0005, 40, 2),
    "serial": (0.0005, 0.19, 1),
    "temporary": (0.0005, 0.22, 2),
    "overhead": (0.305, 0.1, 2),
    "compiled": (0.03, 0.1, 2),
    "broken": (0.06, 0.2, 2),
}
SMALL = [{"name": f"rows{n}", "rows": n, "cols": 1024} for n in (2, 16, 128)]


def said(html):
    return [Markup(each).text for each in re.findall(r'<p class="reason">.*?</p>', html)]


def between(studio, *labels, operation="activation"):
    """Each workload's reason, as the side-by-side view's script would find it."""
    page = studio.data(f"_compare/{operation}")
    wanted = (
        p for p in page["pairs"] if {page["sides"][n]["label"] for n in p["sides"]} == {*labels}
    )
    return [each["why"] for each in next(wanted)["workloads"]]


@pytest.fixture(scope="module")
def planted(tmp_path_factory, request):
    torch = pytest.importorskip("torch")
    from tests.harness.support import read, run

    folder = tmp_path_factory.mktemp("planted")
    studio = Studio(folder / "site")
    inputs = {
        f"cells/{name}": (PLANTED / name).read_bytes() for name in ("_kernels.py", "cubic.cpp")
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCH_EXTENSIONS_DIR", str(folder / "cache"))
        patch.chdir(folder)
        request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
        torch.set_num_threads(1)
        module = runpy.run_path(str(PLANTED / "_kernels.py"))
        for name, (fixed, largest, threads) in COSTS.items():
            options = {"backend": "eager"} if name in ("compiled", "broken") else {}
            kernel = module["KERNELS"][name](**options)
            run(module["cubic"], kernel, name=name, workloads=SMALL, device="cpu")
            records = read("cubic")[-3:]
            for each in records:
                share = each["wl"]["rows"] / 128
                each |= {"lat_ms": timing(fixed + largest * share), "threads_used": threads}
                each["baseline"]["lat_ms"] = timing(0.002 + 0.5 * share)
                each |= {"warnings": [], "baseline_threads_used": 2}
            studio.add(name, records, inputs=inputs)
    studio.play()
    assert studio.write().problems == ()
    return studio


@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "rival", "reason"),
    [
        ("scalar", "good", "has a loop that was not vectorised (at `cubic.cpp:11`)"),
        ("temporary", "good", "allocates 1.05 MB for its output and temporaries"),
        ("overhead", "good", "has a fixed cost of about 30"),
        ("serial", "good", "works on 1 thread"),
        ("broken", "compiled", "has 1 graph break (at `_kernels.py:53`)"),
    ],
)
def test_a_planted_reason_is_given(planted, name, rival, reason):
    assert any(
        f"because it {reason}" in each
        for each in filter(None, between(planted, name, rival, operation="cubic"))
    )
    (sentence,) = said(planted.html(name))
    assert f"{name} takes" in sentence
    assert f"probably because it {reason.replace('`', '')}" in sentence


@pytest.mark.torch
def test_two_copies_have_no_reason_and_all_evidence_can_be_reached(planted):
    assert between(planted, "good", "twin", operation="cubic") == [None] * 3
    assert link_faults(planted.output) == []
    scalar = Markup(planted.html("scalar"))
    assert any(re.fullmatch(r"#file-\w+-L11", link) for link in scalar.links)
    assert "A loop was not vectorised: it calls a function" in scalar.text
    # Without a script, the baseline's operators stand beside the fastest's.
    page = Markup(planted.html("_compare/cubic"))
    rows = {row["Operator"]: row for row in page.table("Operator", "baseline", "Difference")}
    assert rows["aten::mul"]["baseline"].endswith("in 3 calls")
    assert planted.html("_compare/cubic").count('class="profile"') == 3 * (len(COSTS) + 1)
    assert str(REPOSITORY) not in planted.html("_compare/cubic")


@pytest.mark.torch
@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on PATH")
def test_a_spill_is_told_from_compilation_alone(tmp_path, monkeypatch):
    import torch

    from kernels_benchmark_tools import load_native

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(SystemExit):
        load_native("spill", PLANTED / "spill.cu")
    files = {"artifacts/spill.build.json": Path("spill.build.json").read_bytes()}
    studio = Studio(tmp_path / "site")
    studio.add("spill", files=files, outcome="skipped")
    studio.write()
    (sentence,) = said(studio.html("spill"))
    assert re.match(r"Compiled for sm_90, this code spills \d+ B of each thread’s regis", sentence)
    assert "32 registers on sm_90" in studio.html("spill")
    assert link_faults(studio.output) == []


def call(*steps, **more):
    """Each step is a name, its calls and its microseconds, and perhaps further fields."""
    listed = [{"name": n, "calls": c, "us": us, **dict(*rest)} for n, c, us, *rest in steps]
    return {"us": sum(each["us"] for each in listed), "steps": listed, "spans": [], **more}


def loops(*states):
    return [{"file": "k.cpp", "line": n, "state": state} for n, state in enumerate(states, 1)]


def native(*states):
    return {"call": call(("k::run", 1, 900), loops=loops(*states))}


def on_card(spilled):
    kernel = {"kernel": True, "registers": 255, "spilled_bytes": spilled}
    return {"call": call(("k", 1, 900, kernel)), "gpu": "Example GPU"}


GAVE_UP = {"warnings": [{"code": "eager_fallback"}]}
MUL = {"call": call(("aten::mul", 1, 1000))}


@pytest.mark.parametrize(
    ("times", "slow", "fast", "reason"),
    [
        (2, {}, {}, None),
        (1.03, {"threads_used": 1}, {"threads_used": 2}, None),
        (50, {"threads_used": 1}, {"threads_used": 2}, None),
        (50, {"allocated_bytes": 2e6}, {"allocated_bytes": 1e6}, None),
        (3, native("scalar"), native("scalar"), None),
        (3, native("by hand", "scalar"), MUL, None),
        (3, native("scalar"), MUL, "has a loop that was not vectorised"),
        (3, on_card(8), on_card(0), None),
        (3, on_card(512), on_card(400), None),
        (3, on_card(512), on_card(0), "spills 512 B"),
        (2, {"call": call(("aten::mul", 1, 2000))}, MUL, None),
        (2, {"call": call(("aten::mul", 1, 1000), ("aten::sort", 1, 100))}, MUL, None),
        (2, {"call": call(("aten::mul", 1, 1000), ("aten::sort", 1, 990))}, MUL, "spends 990 µs"),
        (2, MUL | GAVE_UP, {"call": call(("graph", 1, 900), graphs=1)}, "was left uncompiled"),
        (2, MUL | GAVE_UP, MUL, None),
        (2, {"call": call(("aten::mul", 400, 2000))}, MUL, "calls 400 operators"),
    ],
)
def test_a_difference_must_be_able_to_account_for_the_loss(tmp_path, times, slow, fast, reason):
    results, machine = Results(tmp_path), GPU if "gpu" in slow else CPU
    results.add("slow", [record("slow", p50=times, **slow)], machine=machine)
    results.add("fast", [record("fast", **fast)], machine=machine)
    results.play()
    entries = Entries(lambda run: results.records()[run.id])
    met = met_on(*(entries.of([run])[0] for run in results.runs), Matches(results.matches))
    losses = explained_losses([compare([one], [other]) for one, other in met])
    given = sentence_of(losses[0], "a", "b") if losses else None
    assert f"because it {reason}" in given if reason else given is None


def test_a_regression_is_explained_against_the_previous_version(tmp_path):
    from site_builder.analysis.gate import gate
    from site_builder.report.gate import gate_markdown, gate_text

    studio = Studio(tmp_path)
    for threads, time in ((2, 0.25), (1, 0.5)):
        studio.add("a", swept("a", [time] * 3, threads_used=threads), code=f"n = {threads}\n")
        studio.play()
    studio.write()
    because = "probably because it works on 1 thread, while"
    assert f"as long as the previous version, {because}" in said(studio.html("a"))[0]
    records = studio.results.records()
    found = gate(studio.site(), lambda run: records[run.id], studio.results.matches)
    for text in (gate_text(found), gate_markdown(found)):
        assert text.index(f"{because} the old one works on 2") > text.index("REGRESSION")
