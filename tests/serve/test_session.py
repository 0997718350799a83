import json
import re
import shutil
import time

from site_builder.support import locks
from tests.matches.cells import matches, places, typed_cell
from tests.serve.previews import serving, waits_for
from tests.support import is_alive, row, wait_until, writes_records


def running(preview, says="waiting"):
    """The process id of the cell, from its live output."""
    return int(wait_until(lambda: re.search(rf"{says} (\d+)\n", preview.view()["output"]))[1])


def test_only_what_an_edit_concerns_runs_again(site):
    site.write("data/n.txt", "first")
    site.page("reader", "print(open('../data/n.txt').read().upper())")
    site.page("failing", "raise SystemExit(3)")
    with serving(site) as preview:
        preview.shows("reader", "FIRST")
        wait_until(lambda: "error: failing" in preview.said)
        site.write("data/n.txt", "second")
        preview.shows("reader", "SECOND")
        site.write("cells/new/deep/page.md", "One ![x](../../../pictures/x.svg)")
        wait_until(lambda: "x.svg" in preview.notices())
        site.write("pictures/x.svg", "<svg/>")
        preview.shows("new/deep/page", "_assets/files/pictures/x.svg")
        site.write("pyproject.toml", '[tool.site-builder]\ntitle = "Renamed"')
        preview.shows("reader", "Renamed")
        assert preview.said.count("error: failing") == 1
    assert [len(site.runs(page)) for page in ("reader", "failing")] == [2, 1]
    assert site.mentions(".preview") == []


def test_what_the_preview_measured_on_a_busy_machine_is_measured_again(site):
    busy = site.write("../busy", "")
    warned = row("a", p50=5.0) | {"warnings": [{"code": "busy_device", "message": "Busy."}]}
    either = f"{writes_records(warned)} if BUSY else {writes_records(row('a', p50=1.0))}"
    site.page("a", f"import os\nBUSY = os.path.exists({str(busy)!r})\n{either}")
    site.page("calm", writes_records(row("calm") | {"op": "other"}))
    with serving(site) as preview:
        wait_until(lambda: len(site.runs()) == 2)
        site.write("cells/notes.md", "Some words")
        preview.shows("notes", "Some words")
        preview.settle()
    assert len(site.runs()) == 2
    busy.unlink()
    assert site.build() == ["a"]
    exported = map(json.loads, site.run("export", "--format", "jsonl").splitlines())
    assert [each["lat_ms"]["p50"] for each in exported if each["impl"] == "a"] == [1.0]


def test_settings_that_are_saved_while_pages_are_drawn_are_not_lost(site):
    site.write("cells/notes.md", "Some words")
    with serving(site) as preview:
        preview.shows("notes", "Some words")
        preview.settle()
        # The next drawing has read the settings, and then waits for the lock.
        with locks.hold(site.output):
            site.write("cells/notes.md", "Other words")
            wait_until(lambda: "Waiting for another build" in preview.said)
            site.write("pyproject.toml", '[tool.site-builder]\ntitle = "Renamed"')
            time.sleep(1)  # The watcher gathers edits for up to 0.4 s.
        preview.shows("notes", "Renamed")


def test_an_import_by_another_command_appears(site):
    site.write("cells/notes.md", "Some words")
    theirs = site.write("../theirs.jsonl", json.dumps(row("from_elsewhere")))
    with serving(site) as preview:
        preview.shows("notes", "Some words")
        preview.settle()
        site.run("import", theirs)
        preview.shows("index", "from_elsewhere")
        preview.settle()
        site.run("import", theirs, "--credit", "Example Lab")
        preview.shows("_ops/theirs", "Example Lab")


def test_a_folder_that_is_replaced_is_still_watched(site):
    site.write("cells/a/page.md", "First words")
    with serving(site) as preview:
        preview.shows("a/page", "First words")
        shutil.rmtree(site.root / "cells")
        for text in ("Second words", "Third words"):
            site.write("cells/a/page.md", text)
            preview.shows("a/page", text)
            preview.settle()


def test_pages_and_finished_results_show_while_a_later_cell_runs(site, tmp_path):
    site.page("a", "print('done'.upper())")
    site.page("b", waits_for(tmp_path / "gate"), doc="Slow page")
    with serving(site) as preview:
        process = running(preview)
        assert "DONE" in preview.page("a")
        assert "Slow page" in preview.page("b")
    assert not is_alive(process)
    assert site.runs("b") == []


def test_an_edit_cancels_the_running_cell_only_if_it_outdates_it(site, tmp_path):
    gate = tmp_path / "gate"
    site.page("slow", waits_for(gate))
    with serving(site) as preview:
        first = running(preview)
        site.page("slow", waits_for(gate, "again"))
        second = running(preview, "again")
        assert not is_alive(first)
        site.page("slow", waits_for(gate, "again"), doc="New prose")
        site.page("later", "print('added'.upper())")
        wait_until(lambda: preview.view()["queued"])
        gate.touch()
        preview.shows("later", "ADDED")
        assert "New prose" in preview.page("slow")
        assert preview.said.count("cancelled") == 1
    assert len(site.runs("slow")) == 1
    assert f"again {second}\n" in site.file("slow")


def test_faults_are_shown_until_they_are_fixed(site):
    site.write("cells/page.md", "```python id=a timout=1\nprint('ran'.upper())\n```\n")
    with serving(site) as preview:
        wait_until(lambda: "cells/page.md:1: Unknown attribute `timout`" in preview.notices())
        site.write("pyproject.toml", "[tool.site-builder]\ntitel = 1")
        wait_until(lambda: "pyproject.toml:2: Unknown setting" in preview.notices())
        site.write("cells/page.md", "```python id=a\nprint('ran'.upper())\n```\n")
        (site.root / "pyproject.toml").unlink()
        preview.shows("page", "RAN")
        wait_until(lambda: not preview.notices())


def test_the_terminal_hears_of_a_cell_that_could_not_be_started(site):
    site.page("a")
    site.build("--system-env")
    site.program("python", "exit 1")
    with serving(site, "--system-env") as preview:
        wait_until(lambda: "error: a: --system-env found no working" in preview.said)
        assert "not run a: --system-env found no working" in preview.said


def test_an_unusable_command_ends_at_once(site):
    assert "init" in site.run("serve", "--port", 0, status=2)
    site.page("real")
    assert "`real`" in site.run("serve", "--port", 0, "raal", status=2)


def test_an_old_failure_is_told_once_and_only_after_it_is_tried_again(site):
    site.page("failing", "raise SystemExit(3)")
    site.build(status=1)
    with serving(site) as preview:
        wait_until(lambda: "error: failing" in preview.said)
        site.write("cells/page.md", "New words")
        preview.shows("page", "New words")
        preview.settle()
        assert preview.said.count("error: failing") == 1
        assert preview.said.index("failed  failing") < preview.said.index("error: failing")


def test_pages_show_before_their_match_and_an_edit_cancels_it(site, tmp_path):
    ran, gate, player = tmp_path / "ran", tmp_path / "gate", tmp_path / "player"
    waits_in_a_match = f"""
        import os, pathlib, time
        while os.path.exists({str(ran)!r}) and not os.path.exists({str(gate)!r}):
            pathlib.Path({str(player)!r}, str(os.getpid())).touch()
            time.sleep(0.02)
        open({str(ran)!r}, "w")
        print("done".upper())
        {writes_records(row("fast", p50=1), name="sum.jsonl")}
    """
    player.mkdir()
    site.page("fast", waits_in_a_match)
    site.page("slow", writes_records(row("slow", p50=4), name="sum.jsonl"))
    with serving(site) as preview:
        (first,) = wait_until(lambda: list(player.iterdir()))
        assert "DONE" in preview.page("fast")
        assert preview.view()["activity"].startswith("Match of sum")
        site.write("cells/notes.md", "New words")
        preview.shows("notes", "New words")
        assert not is_alive(int(first.name))
        assert "cancelled the match of sum" in preview.said
        assert site.match_files() == []
        gate.touch()
        preview.shows("_ops/sum", "_matches/")
    assert [len(site.runs()), len(site.match_files())] == [2, 1]


def test_an_edit_meets_its_previous_version_before_its_rivals(site):
    typed_cell(site, "mine", 1.0)
    typed_cell(site, "rival", 3.0)
    site.build("--no-match")
    typed_cell(site, "mine", 2.0)
    with serving(site) as preview:
        wait_until(lambda: len(site.match_files()) == 2)
        preview.settle()
        assert preview.said.index("previous version: slower") < preview.said.index("new contender")
    assert sorted([(c.impl, c.role) for c in match.contenders] for match in matches(site)) == [
        [("mine", "current"), ("mine", "previous")],
        [("mine", "current"), ("rival", "current")],
    ]
    assert places(site, "sum") == {"mine": 1, "rival": 2}
