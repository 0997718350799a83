"""`imports-1/results` is what `273dcbf` made of `imports-1/files`. It misread each of them."""

import shutil
from pathlib import Path

import pytest

from tests.formats.desk import Desk

OLD = Path(__file__).parent / "imports-1"


@pytest.fixture
def desks(tmp_path, monkeypatch):
    """One with the old store, and one that has imported the files afresh."""
    monkeypatch.setenv("SITE_BUILDER_CACHE_DIR", str(tmp_path / "cache"))
    old, fresh = Desk(tmp_path / "old"), Desk(tmp_path / "fresh")
    shutil.copytree(OLD / "results", old.store.root)
    fresh.run("import", OLD / "files", "--credit", "Example Lab")
    return old, fresh


def test_the_old_store_opens_and_its_namesakes_are_not_averaged(desks):
    old, _ = desks
    assert len(old.runs()) == 8
    times = [row["latency_ms"] for row in old.table() if row["op"] in ("mm", "base")]
    assert sorted(times) == ["1.0", "1.0", "5.0", "9.0", "9.0"]


def test_importing_again_replaces_what_was_misread_and_keeps_the_rest(desks):
    old, fresh = desks
    (right,) = [run for run in old.runs() if run.page.endswith("test_right")]
    assert old.run("import", OLD / "files").stdout.count("replaced 1 ") == 7
    assert old.table() == fresh.table()
    assert [run.id for run in old.runs()] == [run.id for run in fresh.runs()]
    assert right in old.runs()
    old.run("build", "--no-run")

    stored = old.files()
    old.run("import", OLD / "files", OLD / "results")
    assert old.files() == stored


def test_a_store_that_was_corrected_corrects_its_copies(desks, tmp_path):
    old, _ = desks
    copy = Desk(tmp_path / "copy")
    shutil.copytree(OLD / "results", copy.store.root)
    old.run("import", OLD / "files")
    copy.run("import", old.store.root)
    assert [run.id for run in copy.runs()] == [run.id for run in old.runs()]
