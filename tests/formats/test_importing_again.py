"""Imports whose name, credit, size or host is not the usual one."""

import json

import pytest

from tests.factories import minimal
from tests.formats.desk import Desk, serve
from tests.support import Sandbox

INJECTED = b'<script>window.huggingface={variables:{"SPACE_CREATOR_USER_ID":"1"}};</script>'


def test_importing_again_with_another_credit_corrects_it_on_the_site(desk):
    name = desk.write("sum.jsonl", [minimal()])

    def pages():
        desk.run("build", "--no-run")
        shown = (path.read_text() for path in (desk.root / "output").rglob("*.html"))
        return "".join(shown)

    desk.run("import", name, "--credit", "Exmaple Lab", "--license", "MIT")
    assert "Exmaple Lab" in pages()
    assert "corrected the credit of 1" in desk.run("import", name, "--credit", "Example Lab").stdout
    assert "corrected" not in desk.run("import", name).stdout
    (run,) = desk.store.load()[0]
    assert (run.origin.credit, run.origin.license) == ("Example Lab", "MIT")
    assert "Example Lab" in pages()
    assert "Exmaple Lab" not in pages()


@pytest.mark.parametrize(
    ("stem", "operation"),
    [
        ("attention_causal", "attention_causal"),
        ("leaky_relu", "leaky_relu"),
        ("attention", "attention"),
        ("Attention (1)", "attention"),
        ("attention_2026-01-31", "attention"),
    ],
)
def test_a_file_without_an_operation_is_filed_under_its_own_name(desk, stem, operation):
    desk.take(f"{stem}.jsonl", [minimal()])
    (run,) = desk.store.load()[0]
    assert json.loads(desk.store.path(run, run.results[0]).read_text())["op"] == operation


@pytest.mark.parametrize("frame", ["[{}]", '{{"context": {{}}, "benchmarks": [{}]}}'])
def test_millions_of_empty_entries_are_refused(desk, frame):
    name = desk.write("empty.json", frame.format(",".join(["{}"] * 2_000_000)))
    assert "over the limit of 500,000 entries" in desk.refusal(name)


def test_a_site_is_imported_and_reproduced_from_a_host_that_injects_a_script(desk, tmp_path):
    site = Sandbox(tmp_path / "space", tmp_path / "cache")
    site.page("a", "open('plot.html', 'w').write('<html><head></head><body>A plot</body></html>')")
    site.build()
    for path in site.output.rglob("*.html"):
        path.write_bytes(path.read_bytes().replace(b"<head>", b"<head>" + INJECTED, 1))
    reader = Sandbox(desk.root.parent / "reader", site.env["SITE_BUILDER_CACHE_DIR"])
    with serve(site.output) as address:
        desk.run("import", address)
        reader.run("reproduce", f"{address}/a.html", "--yes")
        (artifact,) = site.output.glob("_runs/*/artifacts/plot.html")
        artifact.write_bytes(artifact.read_bytes().replace(b"A plot", b"A plan"))
        assert "does not match the digest" in Desk(tmp_path / "other").refusal(address)
    assert desk.store.load() == site.store.load()


def test_names_that_look_alike_are_one_implementation(desk):
    names = ["café", "cafe\u0301"]
    desk.take("sum.jsonl", [minimal(impl, f"case {n}") for n, impl in enumerate(names)])
    assert [record.impl for record in desk.records()] == ["café"] * 2
    assert len(desk.runs()) == 1
