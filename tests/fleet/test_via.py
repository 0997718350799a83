"""`--via`, through a real sshd and a real Slurm. The cells type their records."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from site_builder.support import locks
from site_builder.support.masking import MASK
from tests.fleet.project import RemoteProject
from tests.support import is_alive, row, wait_until, writes_records


@pytest.fixture
def site(tmp_path):
    with tempfile.TemporaryDirectory(dir="/tmp") as shared:
        Path(shared).chmod(0o755)
        project = RemoteProject(tmp_path, shared)
        yield project
        project.open_gate()


def benchmark(site, impl, p50=1.0, op="add", code="", **settings):
    records = writes_records(row(impl, p50=p50) | {"op": op})
    return site.page(f"{op}_{impl}", f"{code}\n{records}", **settings)


def commit(site):
    site.git("init", "-q")
    site.git("add", "cells")
    site.git("commit", "-qm", "A version")


def client_of(build, name):
    return next(p for p in psutil.Process(build.pid).children() if p.name() == name)


def assert_nothing_is_left(machine, processes):
    wait_until(lambda: not any(is_alive(each.pid) for each in processes))
    wait_until(lambda: locks.is_free(machine.cache) and not list(machine.cache.glob("scratch/*")))


def processes_there(arrival):
    """The one that serves the connection, and all below it."""
    top = psutil.Process(arrival.processes[0]).parent().parent()
    return [top, *top.children(recursive=True)]


@pytest.mark.parametrize("name", ["sshd", "slurm"])
def test_every_command_measures_there_through_one_connection(site, request, name):
    machine = request.getfixturevalue(name)
    connections = machine.logins if name == "sshd" else machine.jobs
    via, before = ("--via", f"{machine.via} env OMP_NUM_THREADS=5"), connections()
    there = "import os; assert os.environ['OMP_NUM_THREADS'] == '5'"
    benchmark(site, "fast", code=there)
    benchmark(site, "slow", 9.0, code=there)

    assert site.build(*via) == ["add_fast", "add_slow"]
    assert connections() == before + 1
    [match] = site.store.load_matches()[0]
    assert match.machine == site.last("add_fast").machine
    assert match.machine.variables["OMP_NUM_THREADS"] == "5"
    assert match.launches[0][0].rounds == ({0: 1.0, 1: 9.0},)
    assert {state for state, _ in site.status(*via).values()} == {"current"}

    commit(site)
    benchmark(site, "fast", 3.0, code=there)
    assert "REGRESSION" in site.run("diff", "HEAD", *via, status=1)
    assert "fast" in site.run("run", "cells/add_fast.py", *via)
    site.run("reproduce", "output/add_slow.html", "--yes", *via)
    assert site.last("add_slow").reproduces
    assert connections() == before + 5


def test_bisect_takes_the_setting_and_reproduce_does_not(site, sshd):
    for p50 in (1.0, 3.0):
        benchmark(site, "a", p50)
        commit(site)
    site.write("pyproject.toml", f"[tool.site-builder]\nvia = {json.dumps(sshd.via)}\n")
    before = sshd.logins()
    assert site.git("rev-parse", "--short", "HEAD") in site.run("bisect", "HEAD~..HEAD", "add_a")
    assert sshd.logins() == before + 1
    site.build("--via", "")
    site.build("--no-run")
    site.run("reproduce", "output/add_a.html", "--yes")
    assert sshd.logins() == before + 1


def test_a_cell_is_the_other_users_and_gets_only_what_it_declares(site, sshd):
    site.env |= {"DECLARED": "one", "UNDECLARED": "x", "MY_TOKEN": "own-secret-0123456789"}
    names = '"HOME", "USER", "DECLARED", "UNDECLARED", "HF_TOKEN", "MY_TOKEN"'
    code = f"import os; print(*map(os.environ.get, [{names}]))"
    benchmark(site, "a", code=code, env=["DECLARED", "MY_TOKEN"])
    benchmark(site, "b", code=f"{code}\nassert 'DECLARED' not in os.environ")
    site.build("--via", sshd.via)
    assert site.file("add_a") == f"~ {sshd.user} one None {MASK} {MASK}\n"
    assert site.file("add_b") == f"~ {sshd.user} None None {MASK} None\n"
    assert [match.dropouts for match in site.store.load_matches()[0]] == [()]
    assert not site.mentions("secret-0123456789")

    site.env |= {"DECLARED": "two", "UNDECLARED": "y"}
    assert site.build("--via", sshd.via, "--no-match") == ["add_a"]


def test_inputs_and_files_there_are_tracked_and_private_ones_are_deleted(site, sshd):
    public, private, sent = os.urandom(1 << 20), b"for no one else", site.root.parent / "sent"
    site.write("cells/public.bin", public)
    site.write("cells/private.txt", private)
    (sshd.home / "data.txt").write_text("first")
    code = """
        import os
        print(len(open("public.bin", "rb").read()), len(open("private.txt").read()))
        print(open(os.path.expanduser("~/data.txt")).read())
    """
    site.page("a", code, private=["private.txt"])
    site.build("--via", sshd.via)
    assert site.file("a") == f"{len(public)} {len(private)}\nfirst\n"
    small = (p for p in sshd.home.rglob("*") if p.is_file() and p.stat().st_size < 100)
    assert not [path for path in small if private in path.read_bytes()]
    assert site.build("--via", sshd.via) == []

    (sshd.home / "data.txt").write_text("second")
    assert site.build("--via", f"tee {sent} | {sshd.via}") == ["a"]
    assert 0 < sent.stat().st_size < len(public) / 10


@pytest.mark.parametrize("form", ["installed", "on its path"])
def test_a_package_that_only_the_machine_has_never_passes_for_unchanged(site, sshd, form):
    site.package("lib", "ours", "VALUE = 1")
    theirs = shutil.copytree(site.root / "lib/src", site.signals / "packages")
    edited = site.root / "lib/src/ours/__init__.py"
    if form == "installed":
        (theirs / "ours-1.0.dist-info").mkdir()
        (theirs / "ours-1.0.dist-info/METADATA").write_text("Name: ours\nVersion: 1.0\n")
        edited = site.write("lib/kernel.cu", "")
    benchmark(site, "a", code="import ours")
    there = ("--system-env", "--via", f"{sshd.via} env PYTHONPATH={theirs}")
    site.git("init", "-q")
    site.git("add", "lib")
    commit(site)
    site.write("lib/README.md", "Words")
    site.write("notes.py", "")
    site.git("add", "lib", "notes.py")
    assert "No job differs" in site.run("diff", "HEAD", *there)

    edited.write_text("VALUE = 2")
    assert "both sides would use" in site.run("diff", "HEAD", *there, status=2)
    site.git("commit", "-qam", "An edit")
    assert "both sides would use" in site.run("bisect", "HEAD~..HEAD", "add_a", *there, status=2)

    site.build(*there)
    assert site.status(*there)["add_a"] == ("current", "")
    (theirs / "ours/__init__.py").write_text("VALUE = 3")
    assert site.status(*there)["add_a"] == ("stale", "…/__init__.py changed")
    assert site.build(*there) == ["add_a"]


def test_a_variable_of_the_machine_that_leads_to_the_working_tree_is_found(site):
    data = site.write("size.txt", "1")
    site.page("a", "import os; open(os.environ['WORKSPACE'] + '/size' + '.txt')")
    site.git("init", "-q")
    site.git("add", "size.txt")
    commit(site)
    data.write_text("2")
    said = site.run("diff", "HEAD", "--via", f"env WORKSPACE={site.root}", status=2)
    assert "reads size.txt, which differs" in said


def test_a_cell_that_could_not_be_installed_is_tried_again(site):
    site.page("a", "", ["absent"], "[tool.uv]\nno-index = true")
    for _ in range(2):
        assert site.build("--via", "env", status=1) == ["a"]


def test_matches_are_played_in_rotation(site, sshd):
    log = site.signals / "order"
    for op in ("add", "mul"):
        for impl, p50 in (("a", 1.0), ("b", 9.0)):
            benchmark(site, impl, p50, op, f"open({str(log)!r}, 'a').write({op[0]!r})")
    site.build("--via", sshd.via, "--system-env")
    assert log.read_text().startswith("aamm" + "aamm" * 2)


def test_several_machines_and_parallel_cells_work_at_the_same_time(site, sshd, slurm):
    for name in "ab":
        site.page(name, site.gated(), parallel=True)
    machines = ("--via", sshd.via, "--via", f"{slurm.via} OMP_NUM_THREADS=5")
    build = site.start_logged("build", "--jobs", 2, *machines)
    site.arrivals(4)
    assert not locks.is_free(sshd.cache)
    site.open_gate()
    site.finish(build)
    assert len({(run.page, repr(run.machine)) for run in site.runs()}) == 4


@pytest.mark.parametrize("event", ["cut", "ctrl-c", "time limit"])
def test_an_early_end_keeps_what_has_finished_and_leaves_nothing(site, request, event):
    machine = request.getfixturevalue("slurm" if event == "time limit" else "sshd")
    site.page("a")
    site.page("b", site.gated())
    build = site.start_logged("build", "--via", machine.via, start_new_session=True)
    processes = [*processes_there(site.arrivals(1)[0]), *psutil.Process(build.pid).children()]
    if event == "cut":
        client_of(build, "ssh").kill()
    elif event == "ctrl-c":
        os.killpg(build.pid, signal.SIGINT)
    else:
        # Slurm ends a cancelled job as it does one that is out of time, but need not be waited for.
        machine.ask("scancel", "--user=root")
    site.finish(build, 130 if event == "ctrl-c" else 1)

    assert event == "ctrl-c" or "the connection was lost" in site.said
    assert_nothing_is_left(machine, processes)
    assert [run.page for run in site.runs()] == ["a"]
    site.page("b")
    assert site.build("--via", machine.via) == ["b"]


def test_a_cut_gives_diff_no_verdict(site, sshd):
    benchmark(site, "a")
    commit(site)
    benchmark(site, "a", code=site.gated())
    diff = site.start_logged("diff", "HEAD", "--via", sshd.via)
    site.arrivals(1)
    client_of(diff, "ssh").kill()
    site.finish(diff, 2)
    assert "the connection was lost" in site.said


def test_a_wait_in_the_queue_is_shown_and_can_be_given_up(site, slurm):
    site.page("a")
    build = site.start_logged("build", "--via", f"{slurm.srun} --hold")
    wait_until(lambda: "queued and waiting for resources" in site.log.read_text())
    build.terminate()
    site.finish(build, 128 + signal.SIGTERM)
    wait_until(lambda: not slurm.ask("squeue", "-h"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("{ssh} -l nobody-at-all box", "Permission denied"),
        ("{ssh} -n box", "Docker and kubectl need -i"),
        ("{ssh} -tt box", "gives it a terminal"),
        ("{ssh} box env PATH=/nowhere /bin/sh -s", "it has no Python"),
        ("{ssh} box env SITE_BUILDER_CACHE_DIR=/dev/null/cache", "it cannot write to"),
        ("{ssh} box 'ulimit -f 1; SITE_BUILDER_CACHE_DIR=~/small'", "Make room there"),
        ("no-such-program", "no-such-program"),
    ],
)
def test_a_machine_that_cannot_be_used_is_refused_with_the_remedy(site, sshd, command, message):
    site.page("a")
    assert site.build("--via", command.format(ssh=sshd.ssh), status=2) == []
    assert message in site.said


@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_a_machine_with_another_python_needs_no_network(site, version):
    installed = Path(sys.base_prefix).parent.glob(f"{version}.*/bin/python3")
    python = next(installed, None) or shutil.which(f"python{version}")
    if not python or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip(f"Python {version} is not installed")
    (site.signals / "python3").symlink_to(python)
    own = f"HOME={site.signals} SITE_BUILDER_LOCK_DIR={site.signals} PATH={site.signals}"
    benchmark(site, "a")
    benchmark(site, "b", 9.0)
    via = f"env -i {own} PIP_NO_INDEX=1 UV_OFFLINE=1 /bin/sh -s"
    site.build("--system-env", "--via", via)
    assert site.last("add_a").python.startswith(version)
    assert [match.dropouts for match in site.store.load_matches()[0]] == [()]
