"""What keeps a stored run whole: flushing it, and guarding it from git."""

import os
from pathlib import Path

from tests.factories import Results, record


def test_every_file_is_flushed_before_its_run_or_match_appears(tmp_path, monkeypatch):
    """No power is cut here: the order of the calls stands for that."""
    flushed, moved, replace = set(), [], Path.replace

    def checked_replace(source, target):
        if ".partial" in source.parts[:-1]:
            assert {path.stat().st_ino for path in (source, *source.rglob("*"))} <= flushed
            moved.append(target.parent.name)
            flushed.clear()
        return replace(source, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Path, "replace", checked_replace)
    results = Results(tmp_path / "results")
    results.add("a", [record(baseline=2.0)], inputs={"cells/k.cpp": b"int x;"})
    results.play()
    assert moved == ["inputs", "runs", "matches"]
    assert (tmp_path / "results/matches").stat().st_ino in flushed


def test_a_store_copied_without_its_dotfiles_gets_them_back(site):
    site.git("init")
    site.write(".gitignore", "*.txt\n")
    site.page("a")
    site.build()
    for name in (".gitignore", ".gitattributes"):
        (site.root / "results" / name).unlink()
    assert site.build() == []
    site.git("add", "results")
    assert f"{site.last('a').id}/stdout.txt" in site.git("ls-files")
    assert (site.root / "results/.gitattributes").exists()
