import resource
import signal
import subprocess
import sys

import pytest

from tests.support import is_alive, wait_until


def waits_for(gate, note):
    return f"""
import os, subprocess, time
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
open("{note}~", "w").write(f"{{os.getpid()}} {{child.pid}}")
os.rename("{note}~", "{note}")
while not os.path.exists("{gate}"): time.sleep(0.02)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_finished_runs_leaves_no_cell_and_the_next_build_resumes(
    site, tmp_path, number
):
    gate, note = tmp_path / "gate", tmp_path / "pids"
    site.page("a")
    site.page("b", waits_for(gate, note))
    with site.start("build") as build:
        wait_until(note.exists)
        build.send_signal(number)
        said = build.communicate()[0]
    assert "Traceback" not in said
    assert build.returncode == (-number if number == signal.SIGKILL else 128 + number)
    wait_until(lambda: not any(is_alive(int(pid)) for pid in note.read_text().split()))
    assert [run.page for run in site.runs()] == ["a"]
    gate.touch()
    assert site.build() == ["b"]
    assert not list((site.root / "results/.partial").glob("*"))


def test_a_second_build_waits_and_says_so(site, tmp_path):
    gate, note = tmp_path / "gate", tmp_path / "pids"
    site.page("a", waits_for(gate, note))
    site.write("../other/cells/b.py", site.page("_b").read_text())
    with site.start("build") as first:
        wait_until(note.exists)
        with site.start("build") as same, site.start("build", cwd=tmp_path / "other") as other:
            said = [same.stdout.readline(), other.stdout.readline()]
            gate.touch()
            assert (first.wait(), same.wait(), other.wait()) == (0, 0, 0)
    assert all("Waiting for another build" in line for line in said)
    assert len(site.runs()) == 1


def test_a_write_that_fails_for_want_of_room_loses_nothing(site):
    """A limit on file size stands in for a full disk: the write fails at the same point."""
    site.page("a")
    site.page("b", "print('x' * 3_000_000)")
    limit = (1 << 20, 1 << 20)
    with site.start(
        "build", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    ) as build:
        said = build.communicate()[0]
    assert (build.returncode, "Traceback" in said) == (1, False)
    assert "Free some space" in said
    assert site.build() == ["b"]


def test_an_edit_during_a_build_does_not_reach_its_later_cells(site, tmp_path):
    data = site.write("cells/data.txt", "planned")
    site.page("a", f"open('{data}', 'w').write('edited')")
    site.page("b", "print(open('data.txt').read())")
    site.build()
    assert site.file("b") == "planned\n"
    assert site.status()["b"] == ("stale", "cells/data.txt changed")


def test_a_signal_that_lands_in_a_finaliser_still_ends_the_command():
    code = """
import signal, time, weakref, click
from site_builder import cli

@click.command()
def waits():
    weakref.finalize(lambda: None, signal.raise_signal, signal.SIGTERM)
    time.sleep(60)

cli.main.get_command = lambda *_: waits
cli.main(["status"])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (128 + signal.SIGTERM, False)
