"""A real Ray cluster on this machine, in a network namespace that has only loopback.

Its nodes run a Python that holds Ray and nothing else, and can see neither this repository nor
the projects. Their GPUs are simulated: stand-ins for `nvidia-smi` and NVML, and Ray's `--num-gpus`.
"""

import contextlib
import os
import secrets
import shutil
import subprocess
import sysconfig
import tempfile
import venv
from importlib.metadata import distribution
from pathlib import Path

import psutil
from packaging.requirements import Requirement

from site_builder.execute import watchdog
from site_builder.execute.installed import borrow_bytecode
from site_builder.execute.watchdog import WATCHDOG
from tests.fleet.namespace import namespace
from tests.fleet.project import RemoteProject
from tests.simulated_nvml import Card, write_driver
from tests.support import REPOSITORY, wait_until

# With any other address, even 127.0.0.2, Ray listens on every interface.
LOOPBACK = "127.0.0.1"
ADDRESS = f"{LOOPBACK}:6379"
_HIDE = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'


class Node:
    def __init__(self, folder, process, mark):
        self.name, self.cache = folder.name, folder / "cache"
        self._process, self._mark = process, mark
        self._log = folder / "ray.log"

    def forget_worker(self):
        """The next build must install it there."""
        (self.cache / "worker").unlink()

    def wait(self):
        wait_until(lambda: "--block" in self._log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, self._log.read_text()

    def processes(self):
        return psutil.Process(self._process.pid).children(recursive=True)

    def kill(self):
        """As a power cut would: nothing on the node gets to say goodbye."""
        if self._process.returncode is not None:
            return
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.suspend()
        watchdog.end_tree(self._process.pid, self._mark)
        self._process.wait()
        WATCHDOG.forget(self._mark)


class Cluster:
    """A head that runs no cells. `add` gives it workers."""

    def __init__(self):
        self._nodes = []

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.enter = stack.enter_context(namespace())
            # Ray's sockets go below it, and their paths must be short.
            self.root = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            stack.callback(self._stop)
            self._start_head()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _stop(self):
        for node in reversed(self._nodes):
            node.kill()

    def remove_workers(self):
        for node in self._nodes[1:]:
            node.kill()

    def _start_head(self):
        (self.root / "projects").mkdir()
        (self.root / "worker").mkdir()
        (self.root / "token").write_text(secrets.token_hex(32))
        self._python = _python_with_only_ray(self.root / "venv")
        self.variables = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(self.root / "token"),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_TMPDIR": str(self.root),
        }
        options = ["--head", "--port=6379", "--include-dashboard=false", "--disable-usage-stats"]
        # A dead node is noticed in seconds, but a loaded machine is not taken for one.
        checks = {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "0"}
        self._start([*options, "--no-monitor", "--num-cpus=0", "--num-gpus=0"], checks)

    def add(self, count=1, card="", cards=1, **variables):
        """Start workers. Keywords go in their environment; `NODE` there is each one's name."""
        options = [f"--address={ADDRESS}", "--num-cpus=1", f"--num-gpus={cards if card else 0}"]
        program = f"#!/bin/sh\necho 'Report of {card}'\n" if card else "#!/bin/sh\nexit 9\n"
        listed = [Card(card, mib=81920)] * cards
        # One at a time: nodes that start together on one machine can choose the same sockets.
        return [self._start(options, variables, program, listed) for _ in range(count)]

    def _start(self, options, variables, nvidia_smi="", cards=()):
        number = len(self._nodes)
        folder, mark = self.root / f"node{number}", os.urandom(8).hex()
        (folder / "bin").mkdir(parents=True)
        # Installing the worker takes seconds, so the nodes share one copy.
        (folder / "cache").mkdir()
        (folder / "cache/worker").symlink_to(self.root / "worker")
        (folder / "bin/nvidia-smi").write_text(nvidia_smi)
        (folder / "bin/nvidia-smi").chmod(0o755)
        # Without this file Ray asks three clouds' metadata services, even with statistics off.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        own = {
            "PATH": f"{folder}/bin:{self._python.parent}:/usr/bin:/bin",
            "HOME": str(folder),
            "PYTHONPATH": write_driver(folder / "driver", cards, "580.1"),
            "SITE_BUILDER_CACHE_DIR": str(folder / "cache"),
            "SITE_BUILDER_LOCK_DIR": str(folder / "machine"),
            "NODE": folder.name,
            "PYTHONUNBUFFERED": "1",
            "RAY_worker_niceness": "0",
            watchdog.MARK: mark,
        }
        command = [
            *(*self.enter, "unshare", "--mount", "sh", "-c", _HIDE, "sh"),
            *(REPOSITORY, self.root / "projects"),
            *(self._python, "-m", "ray.scripts.scripts", "start", "--block", *options),
            f"--node-ip-address={LOOPBACK}",
            f"--node-name={folder.name}",
            f"--min-worker-port={20000 + 200 * number}",
            f"--max-worker-port={20199 + 200 * number}",
            '--resources={"TPU": 0}',  # Finding a TPU would make Ray ask a cloud about it.
            "--object-store-memory=100000000",
            "--include-log-monitor=false",
        ]
        with (folder / "ray.log").open("w") as log:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=self.variables | own | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        WATCHDOG.guard(mark, process.pid)
        self._nodes.append(Node(folder, process, mark))
        self._nodes[-1].wait()
        return self._nodes[-1]

    def project(self):
        return Project(self, Path(tempfile.mkdtemp(dir=self.root / "projects")))


class Project(RemoteProject):
    """Its commands run inside the cluster's namespace."""

    def __init__(self, cluster, folder):
        super().__init__(folder, cluster.root)
        inherited = {n: v for n, v in self.env.items() if not n.startswith("RAY_")}
        self.env = inherited | cluster.variables
        self.wrapper = cluster.enter

    def build_on_ray(self, *arguments, status=0):
        return self.build("--ray", ADDRESS, *arguments, status=status)

    def start_on_ray(self, *arguments):
        return self.start_logged("build", "--ray", ADDRESS, *arguments)


def _python_with_only_ray(folder):
    venv.create(folder, symlinks=True)
    link_packages("ray", next(folder.glob("lib/*/site-packages")))
    return folder / "bin/python"


def link_packages(requirement, packages):
    """Put one of our own packages in that folder, with all that it needs."""
    for name in _with_requirements(requirement):
        for file in distribution(name).files:
            if ".." not in file.parts and file.locate().exists():
                (packages / file).parent.mkdir(parents=True, exist_ok=True)
                try:
                    (packages / file).hardlink_to(file.locate())
                except OSError:
                    shutil.copy2(file.locate(), packages / file)
    borrow_bytecode(packages, [Path(sysconfig.get_path("purelib"))])


def _with_requirements(name):
    wanted = map(Requirement, distribution(name).requires or ())
    needed = [r.name for r in wanted if not r.marker or r.marker.evaluate({"extra": ""})]
    return {distribution(name).name}.union(*map(_with_requirements, needed))
