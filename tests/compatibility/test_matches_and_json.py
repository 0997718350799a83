"""`matches-1/` is a store with the first format of matches. Never edit or rewrite it.

It has a sweep in two passes, a kernel with configurations, and an edit that played its previous
version. `models-1/` is the same for version 0.2.0, with a captured model.

`json-keys.txt` lists what programs may read from our JSON. Add to it; never take from it.
"""

import json
from pathlib import Path

import msgspec
import pytest

from site_builder.report.recap import match_recap
from tests.compatibility.test_stored import contents, holds
from tests.factories import record
from tests.revisions.history import PAGE, History
from tests.support import script, writes_records

HERE = Path(__file__).parent
STORE, MODELS = HERE / "matches-1/results", HERE / "models-1/results"
COLUMNS = (
    "op impl workload dtype device status checked statistic latency_ms ci95_low_ms ci95_high_ms"
    " p10_ms p50_ms p90_ms mean_ms std_ms min_ms max_ms iqr_ms samples timer wall_ms baseline"
    " speedup speedup_low speedup_high verdict absmax reason warnings axes hardware threads torch"
    " cohort op_digest date page cell run source credit license pass config prepare_ms peak_bytes"
    " baseline_peak_bytes match"
)
AUTHORS_KEYS = {"axes", "at", "config", "counters", "facts", "packages", "files", "counts", "tags"}


@pytest.fixture
def old(site):
    site.run("import", STORE, MODELS)
    assert "warning" not in site.run("build", "--no-run")
    return site


def key_paths(value, path):
    if isinstance(value, list):
        return {path}.union(*(key_paths(each, path) for each in value))
    if not isinstance(value, dict) or path.rpartition(".")[2] in AUTHORS_KEYS:
        return {path}
    return {path}.union(*(key_paths(each, f"{path}.{key}") for key, each in value.items()))


def lost_keys(documents):
    """Of the lines that are about these kinds of document."""
    found = {path for kind, document in documents for path in key_paths(document, kind)}
    kinds = {kind for kind, _ in documents}
    lines = (line.split() for line in (HERE / "json-keys.txt").read_text().splitlines())
    pinned = [f"{at}.{key}" for at, *keys in lines if at.split(".")[0] in kinds for key in keys]
    assert {path.split(".")[0] for path in pinned} == kinds
    return [path for path in pinned if path not in found]


def site_documents(site):
    pages = [path.with_suffix(".json") for path in site.output.rglob("*.html")]
    documents = [json.loads(path.read_text()) for path in (*pages, site.output / "_api/index.json")]
    return [(f"site:{document['kind']}", document) for document in documents]


def command_documents(site):
    repo = History(site)
    for p50 in (1.0, 1.0, 1.2):
        repo.measure(p50)
        repo.commit(f"Takes {p50}")
        site.build("--no-match")
    status = repo.json("status")
    site.write("alone.py", script(writes_records(record(baseline=2.0))))
    site.build()
    return [
        ("status", status),
        ("run", repo.json("run", "alone.py")),
        ("compare", repo.json("compare", status=1)),
        ("diff", repo.json("diff", "HEAD~..HEAD", status=1)),
        ("bisect", repo.json("bisect", "HEAD~2..HEAD", PAGE)),
    ]


def test_every_run_and_match_opens_with_every_field(old):
    assert contents(old.root / "results/runs") == contents(STORE / "runs") | contents(
        MODELS / "runs"
    )
    (runs, _), (matches, problems) = old.store.load(), old.store.load_matches()
    assert (len(runs), len(matches), problems) == (5, 6, [])
    files = [old.store.folder(run.id) / "run.json" for run in runs]
    files += [old.store.match_path(match.id) for match in matches]
    for opened, file in zip([*runs, *matches], files, strict=True):
        assert holds(json.loads(msgspec.json.encode(opened)), json.loads(file.read_text()))


def test_its_matches_give_the_same_ranks_and_steps(old):
    found = json.loads((old.output / "_ops/gate.json").read_text())
    figures = {
        (table["pass"], entry["impl"]): (entry["rank"]["place"], entry["speedup"]["value"])
        for table in found["tables"]
        for entry in table["entries"]
    }
    assert figures == {
        ("forward", "plain"): (2, pytest.approx(0.845, abs=1e-3)),
        ("forward", "chunked"): (3, pytest.approx(0.765, abs=1e-3)),
        ("backward", "plain"): (2, pytest.approx(0.951, abs=1e-3)),
    }
    steps = sorted((1 / step["ratio"]["value"], step["verdict"]) for step in found["steps"])
    assert steps == [(pytest.approx(speed, abs=1e-3), "slower") for speed in (0.841, 0.938)]


def test_a_models_saving_is_the_same_on_its_page_and_in_the_terminal(old):
    (scenario,) = json.loads((old.output / "_models/small.json").read_text())["scenarios"]
    (kernel,) = scenario["kernels"]
    assert (kernel["verdict"], kernel["calls"]) == ("slower", 2)
    assert kernel["saved_ms"]["value"] == pytest.approx(-0.0930, abs=1e-4)
    assert kernel["step_ms"]["value"] == pytest.approx(0.0469, abs=1e-4)
    (match,) = (each for each in old.store.load_matches()[0] if each.id == kernel["match"])
    assert (
        match_recap(match, 0.02)[-1] == "  batch step: saves −198.3% (−222.9% to −175.6%): slower"
    )


def test_the_sites_json_keeps_its_keys(old):
    assert lost_keys(site_documents(old)) == []


def test_the_csv_keeps_its_columns(old):
    assert (
        old.run("export", "--format", "csv").lstrip("\ufeff").startswith(",".join(COLUMNS.split()))
    )


def test_the_commands_json_keeps_its_keys(site):
    assert lost_keys(command_documents(site)) == []
