"""A process is slow, or a file is edited, at the worst moment."""

import fcntl
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, nullcontext
from types import SimpleNamespace

import psutil
import pytest

from site_builder.commands.build import BuildOptions, build
from site_builder.commands.serve import session
from site_builder.commands.serve.state import PreviewState
from site_builder.execute import process, watchdog
from site_builder.execute.interface import Observer
from site_builder.execute.machine import programs
from site_builder.execute.referee.contenders import ContenderProcess, DroppedOut
from site_builder.execute.remote.executor import RemoteExecutor
from site_builder.execute.remote.node import ViaNode
from site_builder.execute.uv import InstallError
from site_builder.model.conditions import UNSET
from site_builder.render.page_writer import PageWriter
from site_builder.render.workers import Workers
from site_builder.settings import load_project
from site_builder.store.cached import revision_store
from site_builder.support import locks
from site_builder.support.masking import Masker
from tests.execute.test_steps import bundle_of, prepare
from tests.support import is_alive, row, wait_until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's own calls")


@pytest.fixture
def project(site, monkeypatch):
    for name in ("SITE_BUILDER_CACHE_DIR", "SITE_BUILDER_LOCK_DIR"):
        monkeypatch.setenv(name, site.env[name])
    site.write("cells/notes.md", "[The shapes](shapes.txt)")
    site.write("cells/shapes.txt", "old")
    return load_project(site.root / "cells")


def test_a_cell_that_is_slow_to_print_its_stack_still_names_its_line(shared_cache):
    code = """import signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print("ready")
while not signal.sigpending(): time.sleep(0.01)
time.sleep(0.7); signal.pthread_sigmask(signal.SIG_SETMASK, []); time.sleep(600)
"""
    with prepare(shared_cache, bundle_of("a", code)) as job, job.start(watch=True) as started:
        wait_until(lambda: "ready" in started.log())
        started.process.timeout = 0
        assert "at line 5 of cells/a.py" in started.collect().reason


@on_linux
def test_a_slow_reader_loses_none_of_the_last_output(tmp_path, monkeypatch):
    def ended(*given):
        """Its pipe is as large as on a machine with pages of 64 KiB."""
        popen = programs.start_apart(*given)
        fcntl.fcntl(popen.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
        popen.wait()
        return popen

    kept = []
    monkeypatch.setattr(process, "time", SimpleNamespace(monotonic=lambda: 10.0 * len(kept)))
    command = [sys.executable, "-c", "print('word\\n' * 100_000, end='')"]
    outputs = {"masker": Masker(), "stdout": kept.append, "stderr": kept.append}
    limits = {"timeout": 60, "cancel": threading.Event(), "spawn": ended}
    with process.Process(command, cwd=tmp_path, env={}, **outputs, **limits) as running:
        running.wait()
    assert len(b"".join(kept)) == 500_000


def test_a_daemon_that_forks_while_processes_are_listed_is_ended(monkeypatch):
    code = "import os, time; input(); child = os.fork(); print(child) if child else time.sleep(600)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    mark, pids, daemons = os.urandom(12).hex(), psutil.pids, []

    def outdated_at_once():
        listed = pids()
        if not daemons:
            parent.stdin.close()
            daemons.append(int(parent.stdout.readline()))
            parent.wait()
        return listed

    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, env={watchdog.MARK: mark}, **pipes) as parent:
        parent.stdin.write(b"\n")
        monkeypatch.setattr(psutil, "pids", outdated_at_once)
        watchdog.end_tree(None, mark)
    try:
        wait_until(lambda: not is_alive(daemons[0]), 30)
    finally:
        watchdog.end_tree(None, mark)


def test_an_environment_whose_python_gave_no_answer_is_not_kept(tmp_path, monkeypatch):
    with monkeypatch.context() as slow, pytest.raises(InstallError, match="gave no answer in 0 s"):
        slow.setattr(
            "site_builder.execute.provision.ask", lambda _: programs.ask(["sleep", "9"], 0)
        )
        with prepare(tmp_path, bundle_of("a", "")):
            pass
    with prepare(tmp_path, bundle_of("a", "")) as job:
        assert job.environment.version == sys.version.split()[0]


@on_linux
def test_a_thread_that_is_slow_to_end_does_not_prevent_a_fork():
    code = """
import ctypes, signal
from kernels_benchmark_tools import forks
libc, lock, thread = ctypes.CDLL(None), ctypes.pointer(ctypes.c_int()), ctypes.c_ulong()
libc.pthread_spin_init(lock, 0), libc.pthread_spin_lock(lock)
libc.pthread_create(ctypes.byref(thread), None, libc.pthread_spin_lock, lock)
signal.signal(signal.SIGALRM, lambda *_: libc.pthread_spin_unlock(lock))
signal.setitimer(signal.ITIMER_REAL, 0.2)
print(forks.can_fork())
"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b"True\n"


def test_a_linked_file_that_is_edited_while_the_site_is_drawn_is_copied_again(
    site, project, monkeypatch
):
    copy = PageWriter.copy_linked_files

    def copy_and_edit(self):
        sources = copy(self)
        site.write("cells/shapes.txt", "new")
        return sources

    with monkeypatch.context() as patch:
        patch.setattr(PageWriter, "copy_linked_files", copy_and_edit)
        build(project, BuildOptions())
    build(project, BuildOptions())
    assert [path.read_text() for path in site.output.rglob("shapes.txt")] == ["new"]


def test_a_file_that_is_added_to_a_folder_which_a_running_cell_has_listed_leaves_it_stale(
    site, tmp_path
):
    shapes, listed, added = site.write("shapes/1", "").parent, tmp_path / "listed", tmp_path / "go"
    code = f"""
    import os, time
    os.listdir({str(shapes)!r}), time.sleep(0.05), os.mkdir({str(listed)!r})  # A coarse clock.
    while not os.path.exists({str(added)!r}):
        time.sleep(0.02)
    """
    site.page("a", code)
    with site.start("build") as running:
        wait_until(listed.exists)
        site.write("shapes/2", "")
        added.touch()
        said = running.communicate()[0]
    assert site.status()["a"][0] == "stale"
    assert "shapes changed while it ran" in said


def test_the_preview_draws_an_import_that_follows_its_build_at_once(site, project, monkeypatch):
    theirs = site.write("../theirs.jsonl", json.dumps(row("from_elsewhere")))

    def build_and_import(project, options, *others):
        result = build(project, options, *others)
        if "from_elsewhere" in site.html("index"):
            raise KeyboardInterrupt
        if not options.no_run:
            site.run("import", theirs)
        return result

    monkeypatch.setattr(session, "build", build_and_import)
    server, terminal = SimpleNamespace(state=PreviewState()), lambda _: nullcontext(Observer())
    with pytest.raises(KeyboardInterrupt):
        session.PreviewSession(lambda: project, BuildOptions(), server, terminal, {}).run()


@pytest.mark.parametrize("command", [("run", "cells/a.py"), ("diff", "HEAD")])
def test_a_command_that_waits_for_its_output_does_not_hold_the_machine(site, tmp_path, command):
    """A build takes its output and then the machine, so each would wait for the other."""
    site.page("a")
    site.git("init"), site.git("add", "."), site.git("commit", "-m", "First")
    machine = site.root / site.env["SITE_BUILDER_LOCK_DIR"]
    machine.mkdir(exist_ok=True)
    with locks.hold(tmp_path / "pages"), site.start(*command, "-o", tmp_path / "pages") as waiting:
        try:
            assert any("Waiting for another build" in line for line in waiting.stdout)
            assert locks.is_free(machine)
        finally:
            waiting.terminate()
            waiting.communicate()


def test_a_referee_that_was_suspended_does_not_take_a_contender_to_hang():
    @contextmanager
    def running():
        time.sleep(0.3)
        yield

    ours, theirs = socket.socketpair()
    contender = ContenderProcess.__new__(ContenderProcess)
    alive = SimpleNamespace(running=running, has_ended=False, end=lambda: None)
    contender.number, contender._started = 0, SimpleNamespace(process=alive, log=str)
    contender._connection, contender._prepared = ours, SimpleNamespace(cancel=threading.Event())
    with ours, theirs:
        ours.settimeout(0.01)
        theirs.sendall(b'{"held": true}\n')
        assert contender.ask(0.25, do="prepare").held
        with pytest.raises(DroppedOut, match="gave no answer"):
            contender.ask(0.25, do="prepare")


def test_an_interrupt_does_not_reach_a_process_that_is_starting_to_draw(project):
    with Workers(project) as workers:
        drafts = workers.draw([("a.html", abs)])
        for child in multiprocessing.active_children():
            os.kill(child.pid, signal.SIGINT)
        with pytest.raises(TypeError, match="abs"):
            next(drafts)


def test_prune_spares_the_store_of_a_diff_that_measures_elsewhere(site, project):
    store = revision_store(project).root
    with locks.hold(store):
        site.run("prune")
        assert store.exists()
    site.run("prune")
    assert not store.exists()


def test_a_worker_that_has_ended_while_idle_is_replaced(project, tmp_path):
    with closing(ViaNode("env", Observer())) as node:
        before = set(psutil.Process().children(recursive=True))
        executor = RemoteExecutor([node], 1, goes_on=True)
        started = set(psutil.Process().children(recursive=True)) - before
        (worker,) = (each for each in started if each.cmdline()[-1] == "worker")
        worker.kill()
        absent = {f"file:{tmp_path}/absent": UNSET}
        assert executor.observe(executor.machines[0], absent) == absent
