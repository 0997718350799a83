"""Names that clash, what is published of a run, and the odd cases of a page."""

import random
import re

import pytest
from msgspec.structs import replace

from site_builder.model.job import RunOptions
from site_builder.model.page import Cell, CellKey, CellSettings
from site_builder.model.run import Commit
from site_builder.model.site import CellState
from site_builder.render.output import folder as output_folder
from site_builder.support.digests import digest_bytes, hex_of
from tests.factories import GPU, IMPORTED, jsonl, minimal, record
from tests.render.gallery import COMMIT, CPP, Studio
from tests.render.markup import Markup, html_pages, link_faults


@pytest.fixture
def studio(tmp_path, monkeypatch):
    return Studio(tmp_path, published_runs=2)


def built(studio, slug):
    assert studio.write().problems == ()
    assert link_faults(studio.output) == []
    return Markup(studio.html(slug))


def change_job(studio, **fields):
    run = studio.results.runs[-1]
    studio.results.runs[-1] = replace(run, job=replace(run.job, **fields))


def test_an_empty_site_says_how_to_start(studio):
    assert "There are no pages yet" in built(studio, "index").text


def test_the_front_page_says_where_the_baseline_leads(studio):
    studio.add("quick", [record("quick", p50=0.5, op="won")])
    studio.add("slow", [record("slow", p50=2.0, op="lost")])
    studio.play()
    leaders = {row["Operation"]: row["Leader"] for row in built(studio, "index").table("Leader")}
    assert leaders == {"won": "quick won", "lost": "baseline won"}
    tables = [op["tables"][0] for op in studio.data("_api/index")["operations"]]
    assert [(len(t["leaders"]), t["baseline_leads"]) for t in tables] == [(0, True), (1, False)]


def test_pages_named_like_ours_lose_nothing(studio):
    studio.add("index", [record("first")], title="Welcome")
    studio.add("methodology", title="My method")
    studio.notebook("a/index", "# About a\n")
    studio.add("a/b")
    front = built(studio, "index")
    assert front.text.index("Welcome") < front.text.index("Fastest for each operation")
    assert {"methodology.html", "_assets/methodology.html", "a/index.html"} <= set(front.links)
    assert studio.data("index")["runs"] == [studio.results.runs[0].id]
    assert "My method" in studio.html("methodology")
    assert "About a" in studio.html("a/index")
    assert "b.html" in Markup(studio.html("a/index")).links


def test_every_operation_has_a_page_of_its_own(studio):
    names = ["relu", "ReLU", "RELU", "a/b", "a-b", "../up", ".", "é", "x" * 400, "Mine"]
    for number, name in enumerate(names):
        files = {"artifacts/r.jsonl": jsonl([record(op=name)])}
        studio.add(f"p{number}", files=files, results=tuple(files))
    built(studio, "index")
    files = {op["operation"]: op["data"] for op in studio.data("_api/index")["operations"]}
    assert len({file.casefold() for file in files.values()}) == len(names)
    assert (files["relu"], files["Mine"]) == ("_ops/relu.json", "_ops/Mine.json")
    assert [studio.data(files[name][:-5])["operation"] for name in names] == names


def test_raw_files_are_published_for_recent_runs_and_numbers_for_all(studio):
    runs = [
        studio.add("a", [record()], code=f"x = {n}\n", inputs={"cells/k.h": b"%d" % n})
        for n in range(3)
    ]
    oldest = built(studio, f"_runs/{runs[0].id}")
    assert oldest.table("p50")[0]["p50"] == "1.00 ms"
    assert "#1" not in oldest.text
    assert "Only its numbers are published" in oldest.text
    assert [run["raw"] for run in studio.data("_api/index")["runs"]] == [False, True, True]
    files, store = studio.contents(), studio.results.store
    for run, names in ((runs[0], runs[0].results), (runs[1], runs[1].files)):
        top = f"_runs/{run.id}/"
        published = {n.removeprefix(top): data for n, data in files.items() if n.startswith(top)}
        assert published == {n: store.path(run, n).read_bytes() for n in ("run.json", *names)}
    assert {data for n, data in files.items() if n.startswith("_runs/inputs/")} == {b"1", b"2"}


def test_a_steps_diff_outlasts_reruns(studio):
    codes = ["x = 1\n"] * 3 + ["x = 2\n"] * 6
    runs = [studio.add("a", [record()], code=code, rerun=True) for code in codes]
    assert "-x = 1 +x = 2" in built(studio, f"_runs/{runs[3].id}").text


def test_a_crash_stays_in_the_history(studio):
    studio.add("a", [record()])
    crash = studio.add("a", outcome="failed", reason="uv could not make the environment.")
    studio.add("a", outcome="failed", machine=GPU, reason="Elsewhere.")
    studio.add("a", [record()])
    history = built(studio, "a").table("What changed")
    assert [row["p50"] for row in history] == ["1.00 ms", "failed", "1.00 ms"]
    assert history[1]["What changed"] == crash.reason


@pytest.mark.parametrize(
    ("status", "heading"), [("error", "ended in an error"), ("wrong", "is wrong")]
)
def test_an_exception_is_not_headed_wrong(studio, status, heading):
    run = studio.add("a", [record(status=status)], reason="So.")
    for name in ("a", f"_runs/{run.id}"):
        assert f"{heading}. So." in built(studio, name).text
    assert f"Needs attention# {status} A" in built(studio, "index").text
    assert f">{status}<" in (studio.output / "_badges/a.svg").read_text()


def test_an_input_made_private_leaves_the_site(studio):
    run = studio.add("a", inputs={"cells/k.cpp": CPP})
    assert "float silu" in built(studio, "a").text
    change_job(studio, inputs={"cells/k.cpp": replace(run.job.inputs["cells/k.cpp"], private=True)})
    assert "private, withheld" in built(studio, "a").text
    assert not any(b"silu" in content for content in studio.contents().values())


def test_a_damaged_input_is_named_and_never_shown(studio):
    studio.add("a", inputs={"cells/k.cpp": CPP})
    studio.results.store.input_path(digest_bytes(CPP)).write_bytes(b"tampered")
    (problem,) = studio.write().problems
    assert problem.path == f"results/inputs/{hex_of(digest_bytes(CPP))}"
    assert not any(b"tampered" in content for content in studio.contents().values())
    assert link_faults(studio.output) == []
    studio.results.store.add_input(digest_bytes(CPP), CPP)
    assert "float silu" in built(studio, "a").text


def test_the_page_shows_the_code_that_ran(studio):
    studio.add("a", code="ran = 1\n")
    cell = Cell(id="a", code="edited = 2\n", script="cells/a.py", base="cells")
    studio.edits["a"], studio.outdated["a"] = {"cells": (cell,)}, "The code changed."
    text = built(studio, "a").text
    assert "ran = 1" in text
    assert "edited = 2" not in text
    assert "the source has changed since" in text


def test_a_skipped_page_still_shows_another_machines_run(studio):
    studio.add("a", [record(gpu="Example GPU")], machine=GPU, files={"stdout.txt": b"on the card"})
    studio.add("a", outcome="skipped", reason="There is no nvcc.", exit_status=77)
    page = built(studio, "a")
    assert "not measured here" in page.text
    assert "There is no nvcc." in page.text
    assert "on the card" in page.text
    assert page.table("p50")[0]["p50"] == "1.00 ms"
    assert studio.data("a")["status"] == "passed"


def test_stderr_alone_does_not_look_like_failure(studio):
    studio.add("a", files={"stderr.txt": b"Installed 3 hooks\n"})
    assert "Standard error 1 line, 18 B Installed 3 hooks" in built(studio, "a").text
    for mark in ("fail", "notice", "badge", "GPU"):
        assert mark not in studio.html("a")


def test_long_output_shows_its_ends_and_links_the_rest(studio):
    run = studio.add("a", files={"stdout.txt": b"first\n" + b"middle\n" * 500_000 + b"last\n"})
    page = built(studio, "a")
    assert len(studio.html("a")) < 1_000_000
    assert page.text.index("first") < page.text.index("left out") < page.text.index("last")
    assert f"_runs/{run.id}/stdout.txt" in page.links


def test_overrides_and_the_system_environment_are_stated(studio):
    studio.add("a", [record()])
    change_job(studio, options=RunOptions(overrides=("torch==2.13.0",), system_env=True))
    above_the_table = built(studio, "a").text.partition("Workload")[0]
    assert "override torch==2.13.0" in above_the_table
    assert "--system-env" in above_the_table


@pytest.mark.parametrize(
    "address", ["javascript:alert(1)", "data:text/html,x", "//host/x", "http://["]
)
def test_only_web_addresses_become_links(studio, address):
    origin = replace(IMPORTED, url=address, source=address)
    studio.add("a", [minimal()], origin=origin, commit=Commit(sha="1234567", url=address))
    studio.unrun("b", CellState(absence="not run"), settings=CellSettings(source=address))
    for slug in ("a", "b"):
        page = built(studio, slug)
        assert address in page.text
        assert not any(address in link for link in page.links)


def test_the_least_record_gets_a_table_with_no_empty_column(studio):
    studio.add("a", [minimal(p50=0.004)])
    row = built(studio, "a").table("p50")[0]
    assert (row["p50"], row["Check"]) == ("4.00 µs", "not checked")
    assert "–" not in row.values()


def test_a_looser_tolerance_is_shown_beside_the_result(studio):
    studio.add("a", [record(corr={"tolerance": 0.05})])
    assert built(studio, "a").table("Check")[0]["Check"] == "passed tolerance 0.05"


def test_long_prose_follows_the_results(studio):
    studio.add("a", [record()])
    studio.edits["a"] = {"prose": "Opening.\n\n" + "Many words. " * 200 + "\n\nClosing."}
    text = built(studio, "a").text
    assert text.index("Opening.") < text.index("Workload") < text.index("Closing.")


def test_artifact_addresses_of_uvnote_work_where_one_cell_makes_them(studio):
    for slug, names in (("f/one", ("same.txt", "own.txt")), ("f/two", ("same.txt",))):
        studio.notebook(slug, "```python id=c\nprint('hello')\n```\n")
        studio.add(slug, cell="c", files={f"artifacts/{name}": slug.encode() for name in names})
    built(studio, "index")
    assert [name for name in studio.contents() if name.startswith("f/art")] == [
        "f/artifacts/c/own.txt"
    ]
    for slug in ("f/one", "f/two"):
        link = next(link for link in Markup(studio.html(slug)).links if link.endswith("same.txt"))
        assert (studio.output / "f" / link).read_text() == slug


def test_a_notebook_folds_cells_and_names_its_repository(studio):
    fence = "```python id=c collapse-code\nprint('hello')\n```\n"
    studio.notebook("n", f"---\non_github: own/er\n---\n{fence}")
    studio.states[CellKey("n", "c")] = CellState(absence="not run")
    built(studio, "n")
    assert "open" not in re.search('<details id="code-c"[^>]*>', studio.html("n"))[0]
    assert "https://github.com/own/er/blob/HEAD/cells/n.md?plain=1#L5" in studio.html("n")


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_runs_is_drawn_with_sound_links(studio, seed):
    dice = random.Random(seed)

    def some_record(op, workload):
        impl, ms = dice.choice("ab"), dice.choice([1e-7, 1.0, 2.0, 1e9])
        if dice.random() < 0.25:
            return minimal(impl, workload, ms) | {"op": op}
        status = dice.choice(["passed", "passed", "wrong", "error", "skipped"])
        baseline, gpu = dice.choice([None, 1.0]), dice.choice(["", "", "Example GPU"])
        return record(impl, workload, ms, op=op, status=status, baseline=baseline, gpu=gpu)

    for _ in range(10):
        op, slug = dice.choice("xy"), dice.choice(["index", "p", "f/p", "f/q", "f/g/index"])
        records = [some_record(op, name) for name in dice.sample("uvw", dice.randrange(4))]
        earlier = [run.id for run in studio.results.runs if run.page == slug]
        odd = [{}, {}, {}, {"outcome": "failed"}, {"outcome": "skipped"}, {"machine": GPU}]
        odd += [{"reproduces": dice.choice(earlier)}] if earlier else []
        fields = {"origin": IMPORTED} if slug == "f/q" else dice.choice(odd)
        studio.add(slug, records, code=f"x = {dice.randrange(2)}\n", **fields)
        if dice.random() < 0.7:
            out = dice.choice([{}, {}, {"a": "log"}])
            studio.play(
                disturbed=dice.choice(["", "", "u"]), out=out, launches=dice.choice([2, 3, 3])
            )
    studio.outdated[dice.choice(["p", "f/p", "none"])] = "The code changed."
    built(studio, "index")
    for name in html_pages(studio.output):
        text = Markup(studio.html(name.removesuffix(".html"))).text
        assert not re.search(r"\b(None|nan|inf|Undefined)\b", text), name


def test_a_notebooks_long_introduction_stays_above_its_results(studio):
    paragraphs = "\n\n".join(f"Paragraph {n}. {'word ' * 80}" for n in range(6))
    studio.notebook("n", f"# N\n\n{paragraphs}\n\n```python id=c\nprint('hello')\n```\n")
    studio.add("n", [record()], cell="c")
    built(studio, "n")
    assert studio.html("n").index("Paragraph 5") < studio.html("n").index('id="results-1-1"')


def test_the_profilers_label_around_the_calls_is_no_row(studio):
    events = [
        {"name": "eager", "calls": 3, "self_cpu_us": 12_300.0, "cpu_us": 12_318.0},
        {"name": "aten::silu", "calls": 3, "self_cpu_us": 18.0, "cpu_us": 18.0},
    ]
    studio.add("a", [record("eager", profile=events)])
    text = built(studio, "a").text
    assert "aten::silu" in text and "12.3 ms" not in text


@pytest.mark.parametrize("dirty", [False, True])
def test_a_link_to_github_says_when_the_tree_was_dirty(studio, dirty):
    studio.add("a", commit=replace(COMMIT, dirty=dirty))
    assert ("GitHub, without its uncommitted changes" in built(studio, "a").text) == dirty


def test_rounds_do_not_push_the_last_versions_code_off_the_site(studio):
    oldest, previous = (studio.add("a", [record()], code=f"x = {n}\n") for n in (0, 1))
    for _ in range(3):
        studio.add("a", [record()], code="x = 2\n")
    built(studio, "a")
    for run, is_published in ((previous, True), (oldest, False)):
        assert (studio.output / f"_runs/{run.id}/script.py").exists() == is_published
        evidence = studio.data(f"_runs/{run.id}")["evidence"]
        assert evidence == ("reproducible" if is_published else "reported")


def test_what_a_host_would_refuse_gets_a_warning(tmp_path):
    def warnings(**sizes):
        return list(output_folder.size_warnings(tmp_path, sizes))

    assert warnings(trace=100 * 2**20) == []
    (found,) = warnings(trace=100 * 2**20 + 1)
    assert "/trace" in str(found) and "100 MiB" in str(found) and not found.error
    (found,) = warnings(**{f"trace{n}": 10**8 + n for n in range(10)})
    assert "trace9" in str(found) and "1 GB" in str(found)


def test_a_build_reports_an_artifact_over_the_limit(studio, monkeypatch):
    monkeypatch.setattr(output_folder, "FILE_BYTES", 10**6)
    studio.add("a", files={"artifacts/big.bin": bytes(2 * 10**6)})
    for _ in range(2):
        (found,) = studio.write().problems
        assert "artifacts/big.bin" in str(found)


def test_a_failure_comes_before_the_pages_prose(studio):
    studio.add("a", outcome="failed", reason="No such tile.")
    studio.edits["a"] = {"prose": "Why it is fast."}
    text = built(studio, "a").text
    assert text.index("No such tile.") < text.index("Why it is fast.")
