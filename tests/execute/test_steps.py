"""Prepare, start and collect, driven by hand as a caller that lets jobs take turns would."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import threading
import time

import psutil
import pytest

from site_builder.execute.local import LocalExecutor
from site_builder.execute.uv import InstallError
from site_builder.model.job import Bundle, Job
from site_builder.support.digests import digest_bytes
from site_builder.support.locks import Cancelled
from site_builder.support.masking import MASK
from tests.support import REPOSITORY, is_alive, wait_until

TOKEN = "hf_0123456789abcdef"
# It prints more than a pipe holds, says who it and its child are, and then echoes.
ECHO = """
import os, socket, subprocess, sys
assert not os.path.exists("heard.txt")
heard = open("heard.txt", "w", buffering=1)
child = subprocess.Popen(["sleep", "600"])
print("filler\\n" * 100_000)
print("token", os.environ.get("MY_TOKEN"), "in", os.getcwd(), file=sys.stderr)
connection = socket.socket(socket.AF_UNIX)
connection.connect(os.environ["SOCKET"])
talk = connection.makefile("rw")
print(os.getpid(), child.pid, file=talk, flush=True)
while (line := talk.readline()) not in ("", "bye\\n"):
    heard.write(line)
    print(line, end="", file=talk, flush=True)
"""


def bundle_of(name, code, timeout=120, **job):
    digest = digest_bytes(code.encode())
    job = Job(page=name, cell=name, script=f"cells/{name}.py", code_digest=digest, **job)
    return Bundle(job=job, code=code, contents={}, timeout=timeout)


def prepare(cache, bundle, cancel=None):
    return LocalExecutor(cache).prepare(bundle, lambda *_: None, cancel or threading.Event())


class Caller:
    """Starts an `ECHO` job, and holds the other end of its socket."""

    def __init__(self, held, prepared, folder=None):
        # A socket's path must be short, and pytest's folders are not.
        address = f"{held.enter_context(tempfile.TemporaryDirectory())}/socket"
        listener = held.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(address)
        listener.listen()
        listener.settimeout(120)
        self.started = held.enter_context(prepared.start({"SOCKET": address}, folder))
        self.process = self.started.process
        connection = held.enter_context(listener.accept()[0])
        self._talk = held.enter_context(connection.makefile("rw"))
        self.pids = [int(pid) for pid in self._talk.readline().split()]

    def say(self, line):
        print(line, file=self._talk, flush=True)
        return self._talk.readline().strip()

    def stopped(self):
        return [psutil.Process(pid).status() == psutil.STATUS_STOPPED for pid in self.pids]

    def pause(self):
        self.process.pause()
        wait_until(lambda: all(self.stopped()))


@pytest.fixture
def held():
    with contextlib.ExitStack() as stack:
        yield stack


def all_end(pids):
    return wait_until(lambda: not any(map(is_alive, pids)))


def test_two_jobs_take_turns_and_one_is_ended_early(held, shared_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    jobs = [held.enter_context(prepare(shared_cache, bundle_of(name, ECHO))) for name in "ab"]
    a, b = Caller(held, jobs[0], tmp_path / "a"), Caller(held, jobs[1])
    for turn, (playing, waiting) in enumerate([(a, b), (b, a), (a, b)]):
        waiting.pause()
        playing.process.resume()
        assert playing.say(turn) == str(turn)
        assert (playing.stopped(), waiting.stopped()) == ([False, False], [True, True])
    assert (a.process.has_ended, b.process.has_ended) == (False, False)

    b.process.end()
    assert b.process.has_ended
    assert all_end(b.pids)
    assert b.started.log().endswith(f"filler\n\ntoken {MASK} in cells\n")
    assert b.started.collect().reason == "The cell was ended before it finished."
    b.process.pause()
    b.process.resume()

    assert a.say("alone") == "alone"
    a.say("bye")
    wait_until(lambda: a.process.has_ended)
    assert all_end(a.pids)
    run = a.started.collect()
    assert (run.outcome, list(run.artifacts)) == ("passed", ["heard.txt"])
    assert (tmp_path / "a/artifacts/heard.txt").read_text() == "0\n2\nalone\n"


def test_each_start_is_fresh_and_leaves_nothing(tmp_path):
    with prepare(tmp_path, bundle_of("a", ECHO)) as prepared:
        before = list(tmp_path.glob("scratch/*"))
        for _ in range(2):
            with contextlib.ExitStack() as launch:
                callers = [Caller(launch, prepared), Caller(launch, prepared)]
                assert [caller.say("hello") for caller in callers] == ["hello", "hello"]
                callers[0].pause()
            assert all_end(callers[0].pids + callers[1].pids)
            assert list(tmp_path.glob("scratch/*")) == before
    assert not list(tmp_path.glob("scratch/*"))


def test_a_pause_is_not_counted_to_the_timeout_and_collect_resumes(shared_cache, tmp_path):
    gate = tmp_path / "gate"
    code = f"import os, time\nwhile not os.path.exists('{gate}'): time.sleep(0.02)"
    with prepare(shared_cache, bundle_of("a", code, timeout=3)) as job, job.start() as started:
        started.process.pause()
        time.sleep(3.5)
        gate.touch()
        assert not started.process.has_ended
        assert started.collect().outcome == "passed"


def test_cancelling_ends_a_paused_job(held, shared_cache):
    cancel = threading.Event()
    caller = Caller(held, held.enter_context(prepare(shared_cache, bundle_of("a", ECHO), cancel)))
    caller.pause()
    cancel.set()
    assert all_end(caller.pids)
    with pytest.raises(Cancelled):
        caller.started.collect()


def test_an_environment_that_cannot_be_made_is_an_error_with_uvs_log(shared_cache):
    bundle = bundle_of("a", "", dependencies=("absent",), uv={"no-index": True})
    with pytest.raises(InstallError, match="absent") as raised, prepare(shared_cache, bundle):
        pass
    assert b"absent" in raised.value.log


def test_a_killed_caller_leaves_no_stopped_process_and_no_scratch(tmp_path):
    code = """
import contextlib, pathlib, sys
from tests.execute.test_steps import ECHO, Caller, bundle_of, prepare
held, cache = contextlib.ExitStack(), pathlib.Path(sys.argv[1])
callers = [Caller(held, held.enter_context(prepare(cache, bundle_of(n, ECHO)))) for n in "ab"]
for caller in callers:
    caller.pause()
print(*callers[0].pids, *callers[1].pids, flush=True)
sys.stdin.read()
"""
    command = [sys.executable, "-c", code, tmp_path / "cache"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=REPOSITORY, **pipes) as caller:
        pids = [int(pid) for pid in caller.stdout.readline().split()]
        states = [psutil.Process(pid).status() for pid in pids]
        caller.kill()
    assert states == [psutil.STATUS_STOPPED] * 4
    assert all_end(pids)
    wait_until(lambda: not list(tmp_path.glob("cache/scratch/*")))
