"""A project whose cells run elsewhere, and can be held there."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support import Sandbox, wait_until

_GATED = """
import os, pathlib, subprocess, time
signals = pathlib.Path({signals!r})
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
node, gpu = pathlib.Path.home().name, os.environ.get("CUDA_VISIBLE_DEVICES", "")
(signals / f"{{time.time_ns()}},{{node}},{{gpu}},{{os.getpid()}},{{child.pid}}.arrived").touch()
while not (signals / "open").exists():
    time.sleep(0.05)
print(node)
"""


class Arrival(NamedTuple):
    node: str
    gpu: str
    processes: tuple[int, int]


class RemoteProject(Sandbox):
    def __init__(self, folder, shared):
        super().__init__(folder / "project", folder / "cache")
        self.signals = Path(tempfile.mkdtemp(dir=shared))
        """A folder that cells can see too, for a test to talk to them."""
        self.signals.chmod(0o777)

    def start_logged(self, *arguments, **popen):
        """Its output so far is in `log`."""
        self.log = self.root.parent / "build.log"
        with self.log.open("w") as log:
            return self.start(*arguments, stdout=log, **popen)

    def finish(self, process, status=0):
        process.wait()
        self.said = self.log.read_text()
        assert "Traceback" not in self.said, self.said
        assert process.returncode == status, self.said

    def gated(self, code=""):
        """Code that tells `arrivals` where it runs, and then waits for `open_gate`."""
        return _GATED.format(signals=str(self.signals)) + code

    def arrivals(self, count):
        """Wait for that many gated cells, and give all so far, in order."""
        wait_until(lambda: len(list(self.signals.glob("*.arrived"))) >= count)
        names = (path.stem.split(",") for path in sorted(self.signals.glob("*.arrived")))
        return [Arrival(node, gpu, (int(pid), int(child))) for _, node, gpu, pid, child in names]

    def open_gate(self):
        (self.signals / "open").touch()
