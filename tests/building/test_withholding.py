"""What git ignores, or a cell keeps private, is in neither the store nor the site."""

import json
import shutil

import pytest
from msgspec.structs import replace

from tests.factories import record
from tests.serve.previews import serving
from tests.support import row, writes_records

WRITES_TOKEN = "open('token.json', 'w').write('made' + '-up')"
READS_TOKEN = "import os; print(len(open(os.environ['UVNOTE_INPUT_A'] + '/token.json').read()))"


@pytest.fixture
def site(site):
    site.write(".gitignore", "/results\n/output\n")
    site.git("init", "-q")
    return site


def ignore(site, *patterns):
    site.write(".git/info/exclude", "\n".join(patterns))


def test_an_ignored_page_is_built_only_when_it_is_named(site):
    ignore(site, "draft.py", "drafts/", "fenced.py", "_target.py")
    site.page("op/open")
    site.page("op/draft", "print('unreleased one')")
    site.page("drafts/deep/b", "print('unreleased two')")
    site.page("fenced", "print('unreleased three')")
    site.write("cells/book.md", "```python id=x file=fenced.py\n```\n")
    (site.root / "cells/link.py").symlink_to(site.page("_target", "print('unreleased four')"))
    site.write("cells/notes.md", "See [the draft](op/draft.py).")
    assert site.build() == ["op/open"]
    for name in ("op/draft.py", "drafts", "fenced.py", "link.py"):
        assert f"cells/{name}: Git ignores it" in site.said
    assert "git ignores it. Track it" in site.said
    assert site.build("op") == site.build("cells") == []
    assert not site.mentions("unreleased")
    assert site.build("cells/op/draft.py", "drafts") == ["drafts/deep/b", "op/draft"]
    assert "unreleased one" in site.html("op/draft")
    site.build()
    assert not site.mentions("unreleased")


def test_a_preview_of_an_ignored_page_leaves_nothing_behind(site):
    ignore(site, "draft.py")
    site.page("draft", "print('unreleased'.upper())")
    with serving(site, "draft") as preview:
        preview.shows("draft", "UNRELEASED")
        preview.settle()
    assert not site.mentions("unreleased") and not site.mentions("UNRELEASED")
    assert len(site.store.withheld.load()[0]) == 1


def test_a_page_that_is_ignored_later_takes_its_history_with_it_and_brings_it_back(site):
    site.page("open", writes_records(row("open")))
    for version in "12":
        site.write("cells/_helper.py", f"NAME = 'unreleased {version}'")
        site.page("draft", f"import _helper\n{writes_records(row('unreleased'))}")
        site.build()
    before = site.runs("draft"), site.match_files()
    assert any("unreleased" in path.read_text() for path in before[1])
    ignore(site, "draft.py")
    site.build()
    assert not site.mentions("unreleased") and not site.mentions("draft")
    assert "unreleased" not in site.run("export", "--format", "jsonl")
    assert "withheld" not in site.git("status", "--porcelain", "-uall")
    site.run("prune")
    ignore(site)
    site.build()
    assert site.runs("draft") == before[0] and set(site.match_files()) >= set(before[1])
    assert site.mentions("unreleased 1")


@pytest.mark.parametrize("is_checked_out", [True, False])
def test_a_copy_of_an_ignored_page_does_not_inherit_its_code(site, is_checked_out):
    draft = site.page("draft", f"print('unreleased')\n{writes_records(record())}")
    site.build("--no-match")
    if not is_checked_out:
        draft.unlink()
    ignore(site, "draft.py")
    site.page("final", writes_records(record()))
    site.build("--no-match")
    assert not site.mentions("unreleased")


def test_ignored_artifacts_are_withheld_unless_they_are_the_result(site):
    ignore(site, "*.json", "*.jsonl", "*.svg", "*.csv", "traces/")
    files = {
        "traces/run.json": "{}",
        "traces/token.json": "made-up",
        "../token.json": "made-up",
        "log.jsonl": "made-up",
        "scan.svg": "<svg>made-up</svg>",
        "figure-1.svg": "<svg>Matplotlib v3, https://matplotlib.org/</svg>",
        "table.csv": "a,b",
        "drawn.svg": "<svg/>",
        "notes.txt": "plain",
    }
    site.write("cells/_files.py", f"FILES = {files!r}".replace("made-up", "made' + '-up"))
    code = "import os, _files\nos.mkdir('traces')\n"
    code += "for name, text in _files.FILES.items(): open(name, 'w').write(text)\n"
    code += writes_records(row() | {"trace": "traces/run.json"})
    site.page("a", code, doc="A title\n\n![artifact:drawn.svg]", outputs="*.csv")
    site.build("--no-match")
    public = {name for name, file in site.last("a").artifacts.items() if not file.private}
    shown = {"figure-1.svg", "drawn.svg"}
    assert public == {"traces/run.json", "table.csv", "notes.txt", "results.jsonl", *shown}
    assert "and 3 more were withheld" in site.said and "`outputs`" in site.said
    assert not site.mentions("made-up")


def test_an_artifact_and_a_link_to_it_return_once_git_no_longer_ignores_it(site):
    site.page("a", f"{WRITES_TOKEN}\nimport os; os.symlink('token.json', 'latest')")
    site.build()
    folder = site.store.folder(site.last("a").id)
    stored = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    ignore(site, "token.json")
    site.store.withheld.root.write_text("It cannot take the copy.")
    site.run("build", status=2)
    site.store.withheld.root.unlink()
    assert site.build() == [] and not site.mentions("made-up")
    ignore(site)
    assert site.build() == []
    assert {path: path.read_bytes() for path in stored} == stored
    assert any(path.is_relative_to(site.output) for path in site.mentions("made-up"))


def test_a_strangers_run_cannot_claim_a_withheld_artifact(site):
    ignore(site, "token.json")
    site.page("a", WRITES_TOKEN)
    site.build()
    run = site.last("a")
    files = {name.replace("token", "mine"): file for name, file in run.files.items()}
    site.store.rewrite(replace(run, files=files))
    site.build()
    assert not site.mentions("made-up")


def test_the_folder_that_ci_caches_has_only_what_git_tracks(site, tmp_path):
    site.env["SITE_BUILDER_CACHE_DIR"] = str(tmp_path / "cache")
    sources = '[tool.uv.sources]\nours = {path = "../ours"}\ntheirs = {path = "../theirs"}'
    for name in ("ours", "theirs"):
        site.package(name, name, f"'the code of {name}'")
    site.git("add", "ours")
    site.page("a", writes_records(record()), ["ours", "theirs"], sources)
    site.build("--no-match")
    files = (path for path in (tmp_path / "cache/own-runs").rglob("*") if path.is_file())
    cached = b"".join(path.read_bytes() for path in files)
    assert b"the code of ours" in cached and b"the code of theirs" not in cached
    for name in ("ours", "theirs"):
        site.package(name, name, "'edited'")
    site.build()
    assert "Passed: 1 same" in site.run("compare")


@pytest.mark.parametrize("is_late", [False, True])
def test_a_withheld_artifact_still_reaches_the_cell_that_needs_it(site, tmp_path, is_late):
    site.page("a", WRITES_TOKEN)
    site.page("b", READS_TOKEN, needs="a.py")
    if is_late:
        site.build()
        assert site.mentions("made-up")
        shutil.copytree(site.root / "results", tmp_path / "copy")
    ignore(site, "token.json")
    assert site.build() == ([] if is_late else ["a", "b"])
    assert "`token.json` was withheld" in site.said
    assert site.file("b") == "7\n" and not site.mentions("made-up")
    if is_late:
        site.run("import", tmp_path / "copy")
    site.run("prune")
    site.page("b", f"{READS_TOKEN}; 2", needs="a.py")
    assert site.build() == ["b"]
    shutil.rmtree(site.store.withheld.root)
    assert site.build() == ["a"]
    assert not site.mentions("made-up")
    site.page("a", WRITES_TOKEN, outputs="token.json")
    assert site.build() == ["a"]
    assert site.mentions("made-up")


@pytest.mark.parametrize("how", ["private", "ignored", "moved"])
def test_every_version_of_a_file_that_becomes_private_leaves_the_store(site, how):
    site.page("a", "import os; os.path.exists('w.txt')")
    for version in "1" if how == "moved" else "12":
        file = site.write("cells/w.txt", f"tensor-{version}")
        site.build()
    if how == "ignored":
        ignore(site, "w.txt")
    else:
        name = file.rename(file.with_name("v.txt")).name if how == "moved" else "w.txt"
        site.page("a", "import os; os.path.exists('w.txt')", private=name)
    site.build()
    assert not site.mentions("tensor-")
    ignore(site)
    site.write("cells/w.txt", "tensor-3")
    site.page("a", "import os; os.path.exists('w.txt')")
    site.build()
    assert site.mentions("tensor-1")


def test_a_folder_of_inputs_does_not_publish_what_git_ignores_in_it(site):
    ignore(site, "token.json", "*.npy", "corpus/")
    for name in ("data/token.json", "data/sizes.txt", "named.npy", "corpus/a.txt"):
        site.write(f"cells/{name}", name)
    site.page("a", inputs=["data", "named.npy", "corpus/*"])
    site.build()
    assert list(site.last("a").job.private_files()) == ["cells/data/token.json"]
    assert "It reads cells/data/token.json" in site.said


def test_a_linked_file_leaves_the_site_once_git_ignores_it(site):
    site.write("cells/notes.md", "[Settings](settings.json)")
    site.write("cells/settings.json", json.dumps("made-up"))
    site.build()
    assert site.mentions("made-up")
    ignore(site, "settings.json")
    site.build()
    assert not site.mentions("made-up")


def test_the_pages_of_a_diff_withhold_what_git_ignores_today(site):
    for version in "12":
        site.page("a", f"{WRITES_TOKEN}; {version}")
        site.page("draft", f"print('unreleased {version}')")
        site.git("add", "-A")
        site.git("commit", "-qm", version)
    site.call("diff", "HEAD~..HEAD", "-o", "output")
    assert site.mentions("made-up") and site.mentions("unreleased")
    site.git("rm", "-q", "--cached", "cells/draft.py")
    ignore(site, "token.json", "draft.py")
    for options in ([], ["--rerun"]):
        site.call("diff", "HEAD~..HEAD", "-o", "output", *options)
        assert "token.json" in site.html("a")
        assert not site.mentions("made-up") and not site.mentions("unreleased")


def test_generated_code_is_as_private_as_its_sources(site):
    ignore(site, "traces/")
    site.write("cells/_kernel.py", "FORMULA = 'x * 1.7071'\n")
    code = "import os, _kernel\nos.mkdir('traces')\n"
    code += "open('traces/a.generated.txt', 'w').write('generated ' + _kernel.FORMULA)\n"
    site.page("a", code)
    site.build()
    assert site.mentions("generated x * 1.7071")
    site.page("a", code, private=["_kernel.py"])
    site.build()
    assert "withheld, because an input is private" in site.said
    assert site.mentions("1.7071") == []
