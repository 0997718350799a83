"""What a build accepts from a worker. No other machine is needed."""

import contextlib
import os
import socket
import subprocess
import sys
import threading

import pytest
from msgspec.structs import replace

from site_builder import settings
from site_builder.execute.conditions import Conditions
from site_builder.execute.interface import Observer
from site_builder.execute.remote import boot, channels
from site_builder.execute.remote.exchange import receive_matches, receive_run
from site_builder.execute.remote.node import ViaNode
from site_builder.execute.remote.payload import PACKAGES
from site_builder.execute.remote.wire import Lacking, MatchNews, NodeFailure, RunEnded, Wire, Work
from site_builder.model.job import Bundle, File, Job
from site_builder.model.machine import Machine
from site_builder.model.match import MATCH_FORMAT, Contender, ContenderJob, DueMatch, Heat, Match
from site_builder.model.run import RUN_FORMAT, TEXT_FILES, Run
from site_builder.store import encode_run
from site_builder.store.own_runs import is_own, mark_own
from site_builder.support.digests import digest_bytes

JOB = Job(page="a", cell="a", script="cells/a.py", code_digest=digest_bytes(b""))
BUNDLE = Bundle(job=JOB, code="", contents={}, timeout=1)
RUN = Run(
    format=RUN_FORMAT,
    id="20260101T000000Z-0123456789ab",
    page="a",
    cell="a",
    started="2026-01-01T00:00:00.000000Z",
    outcome="passed",
    machine=Machine(),
)
PLAYER = Contender(role="current", impl="a", run=RUN.id, page="a", cell="a", line=1)
DUE = DueMatch(
    op="add",
    jobs=(
        ContenderJob(
            contender=PLAYER,
            impl_name="a",
            bundle=BUNDLE,
            packages={},
            seconds=1,
            tasks={},
            takes_turns=True,
            has_baseline=True,
        ),
    ),
    workloads=("w",),
    baseline=replace(PLAYER, role="baseline"),
    machine=Machine(cpu="asked"),
)
MATCH = Match(
    format=MATCH_FORMAT,
    op="other",
    started=RUN.started,
    duration=1,
    machine=Machine(cpu="claimed"),
    method="turns",
    contenders=(),
    launches=((Heat(workload="w", rounds=({0: 1.0, 1: 2.0},)),),),
)


@pytest.fixture
def ends():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield Wire(ours), Wire(theirs)


def receive(ends, draft, name, sent=b"data", **changes):
    ours, theirs = ends
    files = dict.fromkeys([name, *TEXT_FILES], File(digest_bytes(b"data"), 4))
    theirs.send(RunEnded(encode_run(replace(RUN, files=files, **changes))))
    for _ in files:
        theirs.send_file(sent)
    return receive_run(ours, BUNDLE, draft, print)


def test_a_sound_run_fills_the_draft(ends, tmp_path):
    assert receive(ends, tmp_path, "artifacts/a/b").job == JOB
    assert (tmp_path / "artifacts/a/b").read_bytes() == b"data"


@pytest.mark.parametrize(
    "name", ["../out", "artifacts/../../out", "{top}/out", "run.json", "", ".git/config"]
)
def test_a_name_cannot_leave_the_draft(ends, tmp_path, name):
    with pytest.raises(NodeFailure, match="refused"):
        receive(ends, tmp_path / "draft", name.format(top=tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "changes", [{"sent": b"dat"}, {"sent": b"data and more"}, {"page": "b"}, {"id": "../x"}]
)
def test_a_damaged_file_or_a_stray_run_is_a_loss(ends, tmp_path, changes):
    with pytest.raises(NodeFailure):
        receive(ends, tmp_path, "stdout.txt", **changes)


@pytest.mark.parametrize("data", [b"\0\0\0\4\x80\x04N.", b"\xff\xff\xff\xff", None])
def test_only_the_expected_message_is_taken(ends, data):
    ours, theirs = ends
    theirs.channel.sendall(data) if data else theirs.send(Lacking([]))
    with pytest.raises(NodeFailure, match="refused"):
        ours.receive(RunEnded)


def receive_match(ends, match, number=0):
    ends[1].send(MatchNews(number, "ended", match=match))
    [(_, played)] = receive_matches(ends[0], [DUE], lambda *_: False, Observer())
    return played


def test_a_match_is_of_those_who_were_sent(ends):
    played = receive_match(ends, MATCH)
    assert (played.op, played.machine, played.contenders) == ("add", DUE.machine, DUE.contenders)
    assert played.launches == MATCH.launches


@pytest.mark.parametrize(
    ("changes", "number"),
    [
        ({}, 1),
        ({"started": "../x"}, 0),
        ({"launches": ((Heat(workload="w", rounds=({7: 1.0},)),),)}, 0),
        ({"launches": ((Heat(workload="w", rounds=({0: -1.0},)),),)}, 0),
    ],
)
def test_a_match_that_no_import_would_take_is_a_loss(ends, changes, number):
    with pytest.raises(NodeFailure, match="refused"):
        receive_match(ends, replace(MATCH, **changes), number)


def test_a_run_from_another_machine_is_never_replayed_on_this_one(tmp_path):
    mark_own(tmp_path, RUN, here=False)
    assert is_own(tmp_path, RUN, here=False)
    assert not is_own(tmp_path, RUN)


def test_a_connection_that_falls_silent_ends_its_channels(monkeypatch):
    monkeypatch.setattr(channels, "SILENT_SECONDS", 0.1)
    ours, silent = socket.socketpair()
    connection = channels.Channels(ours.fileno(), ours.fileno())
    with ours, silent, connection.open() as channel:
        connection.carry()
        connection.close()
        assert channel.recv(1) == b""


@pytest.mark.parametrize("name", ["SITE_BUILDER_CACHE_DIR", "XDG_CACHE_HOME", "HOME"])
def test_a_node_locks_the_folder_that_a_local_build_would(tmp_path, monkeypatch, name):
    monkeypatch.delenv("SITE_BUILDER_CACHE_DIR", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv(name, str(tmp_path))
    assert boot.cache_folder() == settings.cache_folder()


def test_a_worker_imports_only_what_it_is_sent_and_what_python_3_10_has():
    modules = ("remote.worker", "steps", "referee.matches")
    code = f"""
import sys
sys.modules["typing_extensions"] = None  # msgspec uses it only if it is there.
before = set(sys.modules)
import {", ".join(f"site_builder.execute.{name}" for name in modules)}
print(*{{name.partition(".")[0] for name in set(sys.modules) - before}})
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    sent = {"site_builder", "kernels_benchmark_tools", *(n.replace("-", "_") for n in PACKAGES)}
    standard = sys.stdlib_module_names - {"tomllib"}
    assert {name for name in loaded - standard - sent if name[0] != "_"} == set()


def test_what_no_build_has_used_for_a_month_is_removed(tmp_path):
    (tmp_path / "code").mkdir()
    for name in ("code/a.py", "input", "used"):
        (tmp_path / name).touch()
    for name in ("code", "input"):
        os.utime(tmp_path / name, (0, 0))
    boot.remove_unused(tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / "used"]


def test_a_worker_whose_last_word_was_not_read_is_asked_nothing_more(tmp_path, monkeypatch):
    monkeypatch.setenv("SITE_BUILDER_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SITE_BUILDER_LOCK_DIR", str(tmp_path))
    cancel = threading.Event()
    with contextlib.closing(ViaNode("env", Observer())) as node:
        node.prepare(cancel)
        with node.start(Work(), "node", lambda: None, cancel):
            cancel.set()
        absent = f"file:{tmp_path}/absent"
        assert node.observe([absent], []) == Conditions(tmp_path).observe([absent])
