"""The output folder: only our own files are deleted, whatever happened to the last build."""

import itertools
import json
import os
import signal
import subprocess
import sys

import pytest

from site_builder.model.site import MANIFEST
from site_builder.render.output.cache import RenderCache
from site_builder.render.output.folder import PARTIAL, OutputFolder

# Builds a site, and kills itself just before its nth change to the file system.
DYING = """
import json, os, signal, sys
from pathlib import Path
from site_builder.render.output.cache import RenderCache
from site_builder.render.output.folder import OutputFolder

folder, files, left = Path(sys.argv[1]), json.loads(sys.argv[2]), int(sys.argv[3])

def count(event, arguments):
    global left
    writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    changing = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
    if (writing or changing) and str(arguments[0]).startswith(str(folder)):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
with RenderCache(folder, folder.parent / "cache") as cache:
    output = OutputFolder(folder, cache)
    for name, text in files.items():
        output.write(name, text.encode())
    output.finish()
"""


def build(folder, files):
    with RenderCache(folder, folder.parent / "cache") as cache:
        output = OutputFolder(folder, cache)
        for name, text in files.items():
            output.write(name, text.encode())
        output.finish()
    return output.problems


def tree(folder):
    """Every file's text, and None for each empty folder."""
    paths = (path for path in folder.rglob("*") if path.is_file() or not any(path.iterdir()))
    found = {str(p.relative_to(folder)): p.read_text() if p.is_file() else None for p in paths}
    del found[MANIFEST]
    return found


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "output"


def test_old_files_leave_and_foreign_ones_stay(folder):
    build(folder, {"a/b/old.html": "old", "c/old.html": "old", "kept.html": "kept"})
    foreign = {"CNAME": "example.org", ".git/HEAD": "ref", "c/mine.txt": "mine"}
    (folder / ".git").mkdir()
    for name, text in foreign.items():
        (folder / name).write_text(text)
    build(folder, {"kept.html": "kept"})
    assert tree(folder) == foreign | {"kept.html": "kept"}


def test_an_unchanged_file_is_not_written_again(folder):
    build(folder, {"a": "one"})
    before = [(folder / name).stat().st_ino for name in ("a", MANIFEST)]
    build(folder, {"a": "one"})
    assert [(folder / name).stat().st_ino for name in ("a", MANIFEST)] == before


def test_a_file_edited_with_its_size_and_time_kept_is_restored(folder):
    build(folder, {"a": "one", "b": "two"})
    before = (folder / "a").stat()
    while (folder / "a").stat().st_ctime_ns == before.st_ctime_ns:
        (folder / "a").write_text("ONE")
        os.utime(folder / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "b").unlink()
    build(folder, {"a": "one", "b": "two"})
    assert tree(folder) == {"a": "one", "b": "two"}


def test_a_file_that_the_user_has_replaced_is_no_longer_ours_to_delete(folder):
    build(folder, {"a.html": "ours"})
    (folder / "a.html").write_text("theirs")
    build(folder, {})
    assert tree(folder) == {"a.html": "theirs"}


def test_a_build_killed_before_any_step_leaves_nothing_behind(tmp_path):
    first, last = {"same": "1", "x/gone": "1"}, {"same": "3", "z": "3"}
    second = {"same": "2", "y/deep/new": "2"}
    for step in itertools.count():
        folder = tmp_path / str(step) / "output"
        build(folder, first)
        command = [sys.executable, "-c", DYING, folder, json.dumps(second), str(step)]
        status = subprocess.run(command, check=False).returncode
        assert status in (0, -signal.SIGKILL)
        assert (folder / "same").read_text() in ("1", "2")
        build(folder, last)
        assert tree(folder) == last, step
        if status == 0:
            break
    assert step > 10


def test_a_cut_entry_does_not_hide_the_next(folder):
    build(folder, {})
    with (folder / MANIFEST).open("a") as manifest:
        manifest.write('\n["cut", "12')
    (folder / PARTIAL).write_text("half")
    OutputFolder(folder, RenderCache(folder, folder.parent / "cache")).write("unfinished", b"x")
    build(folder, {})
    assert tree(folder) == {}


@pytest.mark.parametrize("name", ["../outside", "link/outside", ".git/HEAD", "{absolute}"])
def test_a_damaged_manifest_deletes_nothing_outside_the_site(folder, name):
    build(folder, {"a": "same"})
    outside, head = folder.parent / "outside", folder / ".git/HEAD"
    head.parent.mkdir()
    for path in (outside, head):
        path.write_text("same")
    (folder / "link").symlink_to(folder.parent)
    renamed = json.dumps(name.format(absolute=outside))
    (folder / MANIFEST).write_text((folder / MANIFEST).read_text().replace('"a"', renamed))
    build(folder, {})
    assert outside.exists()
    assert head.exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data.replace(b'"a"', b'"CNAME"'),
        lambda data: b"\xff\0" + data[5:],
        lambda data: b"[" * 100_000,
        lambda data: b'{"files": ["CNAME"]}\n["CNAME"]\n["CNAME", 1]\n["\xff", ""]',
    ],
)
def test_a_damaged_manifest_deletes_no_foreign_file(folder, damage):
    build(folder, {"a": "one"})
    (folder / "CNAME").write_text("example.org")
    (folder / MANIFEST).write_bytes(damage((folder / MANIFEST).read_bytes()))
    build(folder, {"a": "two"})
    assert tree(folder) == {"a": "two", "CNAME": "example.org"}


def test_a_manifest_saved_with_a_mark_and_crlf_still_counts(folder):
    build(folder, {"a": "one", "b": "two"})
    saved = b"\xef\xbb\xbf" + (folder / MANIFEST).read_bytes().replace(b"\n", b"\r\n")
    (folder / MANIFEST).write_bytes(saved)
    build(folder, {})
    assert tree(folder) == {}


def test_entries_with_further_items_still_count(folder):
    build(folder, {"a": "one", "b": "two"})
    longer = (folder / MANIFEST).read_text().replace('"]', '","key",["a.json"],"{}"]')
    (folder / MANIFEST).write_text(longer)
    build(folder, {"b": "two"})
    assert tree(folder) == {"b": "two"}


def test_a_name_may_turn_from_file_to_folder_and_back(folder):
    for files in ({"a/b": "1"}, {"a/b/c": "2"}, {"a/b": "3"}):
        assert build(folder, files) == []
        assert tree(folder) == files


def test_what_cannot_be_written_is_named_and_the_rest_is_written(folder):
    (folder / "taken").mkdir(parents=True)
    (folder / "taken/mine").write_text("mine")
    files = {"taken": "1", "x" * 300: "1", f"{'y' * 300}/z": "1", "fine": "1"}
    assert [problem.path for problem in build(folder, files)] == [f"output/{n}" for n in files][:3]
    build(folder, {"fine": "1"})
    assert tree(folder) == {"taken/mine": "mine", "fine": "1"}


def test_a_link_in_place_of_a_file_is_replaced_and_not_followed(folder):
    build(folder, {"a": "one"})
    (folder.parent / "target").write_text("theirs")
    (folder / "a").unlink()
    (folder / "a").symlink_to(folder.parent / "target")
    build(folder, {"a": "two"})
    assert (tree(folder), (folder.parent / "target").read_text()) == ({"a": "two"}, "theirs")
