"""`format-1/` is a project with a store as version 0.1.0 wrote it. Never edit or rewrite it.

It has a run of the harness with a wrong row, two rounds of a record that a cell typed out, a
reproduction of one of them, a cell that needs another, a failed cell and an import.
"""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from site_builder.store.records import read_run_records

FIXTURE = Path(__file__).parent / "format-1"


@pytest.fixture
def old(site):
    shutil.copytree(FIXTURE, site.root, dirs_exist_ok=True)
    site.package("tools", "kernels_benchmark_tools", "")
    return site


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def holds(whole, part):
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    if not isinstance(part, dict):
        return whole == part
    return all(key in whole and holds(whole[key], value) for key, value in part.items())


def test_every_run_opens_with_every_field(old):
    runs, problems = old.store.load()
    assert (len(runs), problems) == (7, [])
    for run in runs:
        stored = json.loads((old.store.folder(run.id) / "run.json").read_text())
        assert holds(json.loads(msgspec.json.encode(run)), stored)


def test_the_harness_records_keep_their_numbers(old):
    right, wrong = read_run_records(old.store, old.last("measured"))
    assert (right.status, right.lat_ms.p50, len(right.lat_ms.raw_times)) == (
        "passed",
        0.0219595,
        12,
    )
    assert round(right.speedup.value, 3) == 0.836
    assert right.profile
    assert (wrong.status, wrong.lat_ms) == ("wrong", None)


def test_its_results_still_stand_and_its_addresses_still_lead_somewhere(old):
    assert "warning" not in old.run("build", "--no-run", status=1)
    assert contents(old.root / "results") == contents(FIXTURE / "results")

    def measurements(slug):
        cells = json.loads((old.output / f"{slug}.json").read_text())["cells"]
        return [measurement for cell in cells for measurement in cell["machines"]]

    (typed,) = measurements("typed")
    assert (typed["outdated"], typed["evidence"], len(typed["runs"])) == (None, "replicated", 2)
    assert typed["results"][0]["workloads"][0]["time_ms"]["value"] == pytest.approx(2.0)
    notes = [(found["outcome"], found["outdated"]) for found in measurements("notes")]
    assert notes == [("passed", None), ("failed", None)]
    pages = ["index", "measured", "_ops/relu", "_ops/sums", "_assets/methodology"]
    pages += ["imported/kernels-benchmarks/foreign/elsewhere"]
    pages += [f"_runs/{run.id}" for run in old.runs()]
    names = [f"{page}.{suffix}" for page in pages for suffix in ("html", "json")]
    names += ["_api/index.json", f"_runs/{old.last('measured').id}/stdout.txt"]
    assert [name for name in names if not (old.output / name).is_file()] == []


def test_it_can_be_imported_and_its_job_run_again(old, tmp_path):
    old.run("import", FIXTURE / "results", "--results", tmp_path / "merged")
    assert contents(tmp_path / "merged/runs") == contents(FIXTURE / "results/runs")
    old.run("build", "--no-run", status=1)
    assert "2.00 ms" in old.run("reproduce", old.output / "typed.html", "--yes")
