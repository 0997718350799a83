"""What the driver accepts from a worker. No cluster is needed."""

import io
import os
import subprocess
import sys
import zipfile

import msgspec
import pytest

from site_builder import settings
from site_builder.execute.ray import runtime
from site_builder.execute.ray.exchange import receive_run
from site_builder.execute.ray.wire import JobFinished, NodeFailure, Wire
from site_builder.model.job import Bundle, File, Job
from site_builder.model.machine import Machine
from site_builder.model.run import RUN_FORMAT, Run
from site_builder.store import encode_run
from site_builder.support.digests import digest_bytes

JOB = Job(page="a", cell="a", script="cells/a.py", code_digest=digest_bytes(b""))
RUN = Run(
    format=RUN_FORMAT,
    id="20260101T000000Z-0123456789ab",
    page="a",
    cell="a",
    started="2026-01-01T00:00:00.000000Z",
    outcome="passed",
    machine=Machine(),
)


def receive(draft, name, sent=b"data", **changes):
    line = io.BytesIO()
    wire = Wire(line, line)
    files = {name: File(digest_bytes(b"data"), 4)}
    wire.send(JobFinished(encode_run(msgspec.structs.replace(RUN, files=files, **changes))))
    wire.send_file(sent)
    line.seek(0)
    return receive_run(wire, Bundle(job=JOB, code="", contents={}, timeout=1), draft, print)


def test_a_sound_run_fills_the_draft(tmp_path):
    assert receive(tmp_path, "artifacts/a/b").job == JOB
    assert (tmp_path / "artifacts/a/b").read_bytes() == b"data"


@pytest.mark.parametrize("name", ["../out", "artifacts/../../out", "{top}/out", "run.json", ""])
def test_a_name_cannot_leave_the_draft(tmp_path, name):
    with pytest.raises(NodeFailure, match="refused"):
        receive(tmp_path / "draft", name.format(top=tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("changes", [{"sent": b"dat"}, {"page": "b"}, {"id": "../x"}])
def test_a_damaged_file_or_a_stray_run_is_a_loss(tmp_path, changes):
    with pytest.raises(NodeFailure):
        receive(tmp_path, "stdout.txt", **changes)


@pytest.mark.parametrize("name", ["SITE_BUILDER_CACHE_DIR", "XDG_CACHE_HOME", "HOME"])
def test_a_node_locks_the_folder_that_a_local_build_would(tmp_path, monkeypatch, name):
    monkeypatch.delenv("SITE_BUILDER_CACHE_DIR", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv(name, str(tmp_path))
    assert runtime.cache_folder(dict(os.environ)) == settings.cache_folder()


def test_code_that_no_build_has_used_for_a_month_is_removed(tmp_path):
    node, code = runtime.WorkerRuntime(tmp_path, {}), io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr("a.py", "")
    for name in ("used", "unused"):
        node.add_code(name, code.getvalue())
    for name in ("used", "unused"):
        os.utime(node.folder(name), (0, 0))
    assert node.has("used")
    node.add_code("new", code.getvalue())
    assert sorted(tmp_path.iterdir()) == [node.folder("new"), node.folder("used")]


_SEVERAL_NODES = """
import sys
from concurrent.futures import ThreadPoolExecutor
from site_builder.execute.ray import payload
payload.ray.put, payload._packages = len, dict
sent = payload.Payload()
sys.setswitchinterval(1e-6)
with ThreadPoolExecutor(8) as pool:
    assert all(pool.map(sent.packages_for, sys.argv[1:] * 8))
"""


def test_nodes_that_are_prepared_at_once_all_get_this_machines_packages():
    """In a fresh process, where nothing has loaded `sysconfig` yet."""
    pytest.importorskip("ray")
    subprocess.run([sys.executable, "-c", _SEVERAL_NODES, runtime.platform_tag()], check=True)
