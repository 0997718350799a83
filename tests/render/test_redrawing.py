"""A page is drawn again when, and only when, something that it shows has changed."""

import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

from site_builder.model.site import MANIFEST
from site_builder.render import theme
from site_builder.render.theme import Theme
from tests.factories import record
from tests.render.gallery import CPP, Studio
from tests.render.markup import Markup, link_faults
from tests.support import REPOSITORY


@pytest.fixture
def studio(tmp_path):
    return Studio(tmp_path / "project")


@pytest.fixture
def drawn(monkeypatch):
    """The names of the pages that get drawn."""
    names, render = [], Theme.render

    def render_noted(self, template, context):
        names.append(context["address"])
        return render(self, template, context)

    monkeypatch.setattr(Theme, "render", render_noted)
    return names


def test_one_new_run_redraws_its_own_pages_alone(studio, drawn):
    old = studio.add("a/one")
    studio.add("a/two")
    studio.write()
    drawn.clear()
    studio.write()
    assert drawn == []
    new = studio.add("a/one", code="print(2)\n")
    studio.write()
    assert set(drawn) == {"index.html", "a/one.html", *(f"_runs/{r.id}.html" for r in (old, new))}


def test_editing_prose_draws_no_runs_page_and_a_lost_chart_comes_back(studio, drawn):
    studio.add("a", [record()])
    studio.write()
    drawn.clear()
    studio.edits["a"] = {"prose": "New words."}
    studio.write()
    assert drawn == ["a.html", "_compare/activation.html", "_ops/activation.html", "index.html"]
    whole = studio.contents()
    shutil.rmtree(studio.output / "_assets/charts")
    (studio.output / "a.json").write_text("edited")
    studio.write()
    assert studio.contents() == whole


def test_every_change_gives_the_bytes_of_a_fresh_build(studio):
    def add_notebook():
        studio.notebook("n", "# N\n\n[one](op/one.py) [two](op/two.py) ![p](p.svg)\n")

    steps = [
        lambda: studio.add("op/one", [record("one")], inputs={"cells/op/k.cpp": CPP}),
        add_notebook,
        lambda: studio.add("op/two", [record("two", p50=0.5)]),
        lambda: studio.play(disturbed=["small"]),
        lambda: studio.results.match(*studio.results.runs),
        lambda: studio.file("cells/p.svg", "<svg/>"),
        lambda: studio.edits.update({"op/two": {"title": "Renamed"}}),
        lambda: studio.add("op/one", [record("one")], reproduces=studio.results.runs[0].id),
        lambda: studio.outdated.update({"op/two": "The code changed."}),
        lambda: shutil.rmtree(studio.project.results / "inputs"),
        lambda: studio.removed.add("op/two"),
    ]
    studio.write()
    for number, step in enumerate(steps):
        before = studio.contents()
        step()
        written, updated = studio.write(), studio.contents()
        assert updated != before, number
        assert set(written.files) == set(updated), number
        shutil.rmtree(studio.output)
        assert (studio.write(), studio.contents()) == (written, updated), number
    assert not any("two" in name for name in updated)


def test_the_same_store_gives_the_same_bytes_in_another_place(tmp_path):
    built = []
    for name in ("here", "there"):
        studio = Studio(tmp_path / name)
        studio.add("a/b", [record()], inputs={"cells/a/k.cpp": CPP})
        studio.write()
        built.append(studio.contents())
    assert built[0] == built[1]
    assert not any(str(tmp_path).encode() in content for content in built[0].values())


def test_warnings_and_linked_files_outlive_the_drawing(studio, drawn):
    studio.file("cells/p.svg", "<svg/>")
    studio.notebook("n", "# N\n\n![p](p.svg)\n\n[gone](gone.md)\n")
    first = studio.write()
    drawn.clear()
    studio.file("cells/p.svg", "<svg></svg>")
    assert replace(studio.write(), files=first.files) == first
    assert [(problem.path, problem.line) for problem in first.problems] == [("cells/n.md", 5)]
    assert drawn == []
    assert (studio.output / "p.svg").read_text() == "<svg></svg>"
    assert set(first.sources) == {"cells/p.svg", "cells/gone.md"}


def test_a_new_version_of_the_builder_redraws(studio, drawn, monkeypatch):
    studio.add("a")
    studio.write()
    first = list(drawn)
    monkeypatch.setattr(theme, "code_fingerprint", lambda: "newer")
    studio.write()
    assert drawn == first * 2


def test_a_damaged_cache_is_done_without(studio):
    studio.add("a")
    studio.write()
    whole = studio.contents()
    for path in studio.project.cache.rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:40])
    shutil.rmtree(studio.output)
    studio.write()
    assert studio.contents() == whole


def test_deleting_the_cache_or_the_manifest_changes_no_byte(studio):
    studio.add("a", [record()])
    studio.write()
    whole = studio.contents()
    (studio.output / MANIFEST).unlink()
    studio.write()
    assert studio.contents() == whole
    shutil.rmtree(studio.project.cache)
    studio.write()
    assert studio.contents() == whole


def test_a_page_that_could_not_be_written_is_tried_again(studio):
    studio.add("a")
    obstacle = studio.file("output/a.json/mine", "mine")
    for _ in range(2):
        assert [problem.path for problem in studio.write().problems] == ["output/a.json"]
    shutil.rmtree(obstacle.parent)
    assert studio.write().problems == ()
    assert studio.data("a")["page"] == "a"


def test_libraries_load_only_when_something_needs_them(tmp_path):
    program = (
        "import sys, pathlib; from tests.render.gallery import Studio\n"
        "studio = Studio(pathlib.Path(sys.argv[1])); studio.add('a'); studio.write()\n"
        "print(*sorted({'jinja2', 'pygments', 'rich'} & set(sys.modules)))"
    )
    loaded = []
    for _ in range(2):
        shutil.rmtree(tmp_path / "results", ignore_errors=True)
        command = [sys.executable, "-c", program, tmp_path]
        loaded.append(subprocess.check_output(command, cwd=REPOSITORY, text=True).split())
    assert loaded == [["jinja2", "pygments"], []]


def test_a_page_stays_small_however_many_others_there_are(studio):
    printed = b"0123456789" * 1900
    studio.add("a/0", files={"stdout.txt": printed, "uv.txt": b"ok", "machine.txt": b"CPU"})
    studio.write()
    alone = studio.html("a/0")
    for number in range(1, 20):
        studio.add(f"a/{number}")
    studio.write()
    assert studio.html("a/0") == alone
    assert printed.decode() in Markup(alone).text
    assert len(alone.encode()) - len(printed) <= 10_000
    assert link_faults(studio.output) == []
