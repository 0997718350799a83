import functools
import http.server
import json
import threading

import pytest

from tests.support import Sandbox, make_wheel, row, script, writes_records

TIMED = """
import json, os, widget, _helper
p50 = float(os.environ.get("SLOW", 1)) * _helper.MS
samples = [p50 * (1 + n / 1000) for n in range(-10, 11)]
times = {"p50": p50, "raw_times": samples}
record = {"impl": "mine", "wl": {"name": "w"}, "ok": True, "lat_ms": times}
json.dump(record, open("op.jsonl", "w"))
print(widget.VERSION)
"""


@pytest.fixture
def published(site, tmp_path):
    make_wheel(tmp_path / "wheels", "widget", "1")
    site.write("cells/op/_helper.py", "MS = 2.0\n")
    site.page(
        "op/a", TIMED, ["widget"], f'[tool.uv]\nno-index = true\nfind-links = ["{tmp_path}/wheels"]'
    )
    site.build()
    return site


@pytest.fixture
def reader(tmp_path):
    return Sandbox(tmp_path / "reader", tmp_path / "reader-cache")


@pytest.fixture
def address(published):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=published.root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/output/op/a.html"
        server.shutdown()


def evidence(site):
    return json.dumps(json.loads((site.output / "op/a.json").read_text()))


def test_a_served_page_is_reproduced_with_its_versions_and_then_reads_replicated(
    published, reader, address, tmp_path
):
    make_wheel(tmp_path / "wheels", "widget", "2")
    said = reader.run("reproduce", address, input="y\n")
    assert said.index("import json, os, widget") < said.index("widget==1") < said.index("Run it?")
    assert reader.file("op/a") == "1\n"
    assert reader.last("op/a").reproduces == published.last("op/a").id
    assert '"replicated"' not in evidence(published)
    published.run("import", reader.root / "results")
    assert published.build() == []
    assert '"replicated"' in evidence(published)


def test_a_repeat_that_disagrees_exits_1_and_raises_nothing(published, reader):
    reader.env["SLOW"] = "5"
    assert "isagrees" in reader.run("reproduce", published.output / "op/a.html", "--yes", status=1)
    published.run("import", reader.root / "results")
    published.build()
    assert '"replicated"' not in evidence(published)


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_nothing_runs_without_a_yes(published, reader, answer):
    said = reader.run("reproduce", published.output / "op/a.html", input=answer, status=2)
    assert "Nothing was run" in said
    assert not list(reader.root.iterdir())


def test_a_changed_input_is_refused(published, reader):
    (stored,) = (published.output / "_runs/inputs").iterdir()
    stored.write_text("MS = 1.0\n")
    assert "does not match the digest" in reader.run(
        "reproduce", published.output / "op/a.html", "--yes", status=1
    )
    assert reader.runs() == []


@pytest.mark.parametrize("field", ["script", "inputs", "local_sources", "needs"])
def test_a_downloaded_name_cannot_write_outside(published, reader, tmp_path, field):
    path = published.output / f"_runs/{published.last('op/a').id}/run.json"
    run = json.loads(path.read_text())
    (file,) = run["job"]["inputs"].values()
    escape = "../" * 30 + str(tmp_path / "escaped")[1:]
    run["job"][field] = {
        "script": escape,
        "inputs": {escape: file},
        "local_sources": [{"name": "x", "path": str(tmp_path / "escaped"), "files": {".": file}}],
        "needs": [{"page": "a", "cell": "b", "artifacts": {escape: file}}],
    }[field]
    path.write_text(json.dumps(run))
    assert "leads outside" in reader.run(
        "reproduce", published.output / "op/a.html", "--yes", status=1
    )
    assert not (tmp_path / "escaped").exists()


def test_a_version_that_is_gone_is_named(published, reader, tmp_path):
    next((tmp_path / "wheels").iterdir()).unlink()
    make_wheel(tmp_path / "wheels", "widget", "2")
    page = published.output / "op/a.html"
    said = reader.run("reproduce", page, "--yes", status=1)
    assert "widget==1" in said.partition("could not be reproduced")[2]
    assert (
        "widget"
        in reader.run("reproduce", page, "--yes", "--override", "widget==2").partition("passed")[2]
    )


def test_a_withheld_input_is_named(site, reader):
    site.write("cells/w.pt", "x")
    site.page("a", f"print({row()})", private=["w.pt"])
    site.build()
    assert "cells/w.pt was withheld" in reader.run("reproduce", site.output / "a.html", status=1)


def test_the_harness_does_not_bury_the_inputs_that_a_reader_must_review(site):
    site.package("tools", "kernels_benchmark_tools", "")
    site.write("cells/sizes.txt", "1")
    source = '[tool.uv.sources]\nkernels-benchmark-tools = { path = "../tools" }'
    site.page("a", "open('sizes.txt')", ["kernels-benchmark-tools"], source, inputs=["../tools"])
    site.build()
    said = site.run("reproduce", site.output / "a.html", input="n\n", status=2)
    assert "Inputs       cells/sizes.txt\nLocal code   kernels-benchmark-tools (2 files)" in said


def test_a_run_of_some_workloads_is_repeated_on_those(site, reader, tmp_path):
    site.write("bench.py", script(writes_records(row())))
    site.run("run", "bench.py", "--workload", "small", "-o", tmp_path / "pages")
    reader.run("reproduce", tmp_path / "pages/bench.html", "--yes")
    assert reader.last("bench").job.options.workloads == ("small",)
