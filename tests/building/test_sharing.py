"""What several projects or users of one machine have in common."""

import os
import subprocess
import sys
import time

import pytest

from tests.support import Sandbox, wait_until

_AS_ANOTHER_USER = """
import os, sys
from pathlib import Path
from site_builder.support import locks
os.setuid(65534)
with locks.hold_machine(Path(sys.argv[1]), lambda: print("waiting", flush=True)):
    print("measuring")
"""


def test_builds_with_different_caches_do_not_measure_at_once(tmp_path):
    first, second = (Sandbox(tmp_path / name, tmp_path / f"{name}-cache") for name in "ab")
    second.env["SITE_BUILDER_LOCK_DIR"] = first.env["SITE_BUILDER_LOCK_DIR"]
    began, may_end = tmp_path / "began", tmp_path / "may-end"
    waits = f"while not os.path.exists('{may_end}'): time.sleep(0.02)"
    first.page("a", f"import os, time\nopen('{began}', 'w')\n{waits}")
    second.page("b", f"import os\nassert os.path.exists('{may_end}')")
    with first.start("build") as running:
        wait_until(began.exists)
        with second.start("build") as queued:
            said = queued.stdout.readline()
            may_end.touch()
            assert "aiting" in said
            assert queued.wait() == running.wait() == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_waits_for_the_machine_and_then_has_it(tmp_path, monkeypatch):
    from site_builder.support import locks

    monkeypatch.delenv("SITE_BUILDER_LOCK_DIR", raising=False)
    # Any folder that it may open does for its cache.
    command = [sys.executable, "-c", _AS_ANOTHER_USER, "/var/tmp"]
    with locks.hold_machine(tmp_path / "cache", lambda: None):
        other = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert other.stdout.readline() == "waiting\n"
    assert other.communicate()[0] == "measuring\n"


def test_prune_trims_native_builds_that_nothing_has_used_for_long(site, tmp_path):
    site.env |= {"XDG_CACHE_HOME": str(tmp_path / "caches"), "TORCH_EXTENSIONS_DIR": ""}
    site.page("a")
    native = tmp_path / "caches/kernels-benchmark-tools/native"
    for name, days in (("old", 40), ("recent", 5), ("new", 0)):
        (native / name / "built-1").mkdir(parents=True)
        (native / name / "lock").touch()
        (native / name / "built-1/kernel.so").write_bytes(bytes(3 << 20))
        os.utime(native / name, (time.time() - days * 86400,) * 2)
    assert "1 native build and" in site.run("prune", "--dry-run")
    assert "2 native builds and" in site.run("prune", "--dry-run", "--older-than", 2)
    assert len(list(native.iterdir())) == 3
    site.run("prune")
    assert sorted(path.name for path in native.iterdir()) == ["new", "recent"]
