"""A real sshd on the loopback, and a real one-node Slurm in a namespace that has only loopback."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from site_builder.execute import watchdog
from site_builder.execute.watchdog import WATCHDOG
from tests.fleet.namespace import NoNamespace, namespace

_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
_VISITOR = 61234
_START_SECONDS = 60
_AS_VISITOR = 'mount --bind "$1" /etc/passwd && shift && exec "$@"'
# As many logins do, it talks before the command runs, and leaves its line unfinished.
_CHATTY_SHELL = '#!/bin/sh\necho Welcome; printf "no newline"; echo noise >&2\nexec /bin/sh "$@"\n'
_SSHD = """
ListenAddress 127.0.0.1:{port}
HostKey {root}/host
AuthorizedKeysFile {root}/key.pub
Banner {root}/banner
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
KexAlgorithms curve25519-sha256
ForceCommand {root}/shell -c "$SSH_ORIGINAL_COMMAND"
SetEnv HOME={root}/home SITE_BUILDER_LOCK_DIR={root}/home/machine UV_PYTHON_DOWNLOADS=never {more}
"""
_SSH = """
Host *
    HostName 127.0.0.1
    Port {port}
    User {user}
    IdentityFile {root}/key
    IdentitiesOnly yes
    IdentityAgent none
    BatchMode yes
    StrictHostKeyChecking accept-new
    UserKnownHostsFile {root}/known
"""
_SLURM = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={root}/munge
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,sched_min_interval=0
NodeName=localhost NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=localhost Default=YES State=UP
"""


class CannotStart(Exception):
    """The message is the reason."""


class _Daemons(contextlib.ExitStack):
    def __enter__(self):
        super().__enter__()
        try:
            # Another user must reach it, and sockets need short paths.
            self.root = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            self.root.chmod(0o755)
            self._log, self._processes = self.root / "log", []
            self._set_up()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self, *command, **variables):
        mark = os.urandom(8).hex()
        with self._log.open("a") as log:
            process = subprocess.Popen(
                command,
                env={"PATH": _PATH, watchdog.MARK: mark, **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        WATCHDOG.guard(mark, process.pid)
        self.callback(WATCHDOG.forget, mark)
        self.callback(process.wait)
        self.callback(watchdog.end_tree, process.pid, mark)
        self._processes.append(process)

    def _await(self, is_ready):
        deadline = time.monotonic() + _START_SECONDS
        while not is_ready():
            if time.monotonic() > deadline or any(p.poll() is not None for p in self._processes):
                raise CannotStart(" ".join(self._log.read_text().splitlines()[-3:]))
            time.sleep(0.05)

    def shell(self, script):
        """What the script prints there."""
        command = [*shlex.split(self.via), "sh"]
        done = subprocess.run(command, input=script, capture_output=True, text=True, timeout=60)
        return done.stdout

    def _require_python(self):
        if "True" not in self.shell("python3 -c 'import sys; print(sys.version_info >= (3, 10))'"):
            said = " ".join(self._log.read_text().splitlines()[-3:])
            raise CannotStart(f"It gives no shell with Python 3.10 or later. {said}")


def _program(name):
    if not (path := shutil.which(name, path=_PATH)):
        raise CannotStart(f"`{name}` is not installed.")
    return path


def _succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


class Sshd(_Daemons):
    """It serves another home. Root makes that another user's, whom only this daemon knows."""

    def __init__(self, **variables):
        super().__init__()
        self._variables = " ".join(f"{name}={value}" for name, value in variables.items())

    def _set_up(self):
        root, sshd = self.root, _program("sshd")
        self.home, self.cache = root / "home", root / "home/.cache/site-builder"
        self.home.mkdir()
        for key in ("host", "key"):
            keygen = [_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", root / key]
            subprocess.run(keygen, check=True)
        (root / "banner").write_text("Authorised users only.\n")
        (root / "shell").write_text(_CHATTY_SHELL)
        (root / "shell").chmod(0o755)
        self.user, wrapper = getpass.getuser(), []
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
            if _succeeds("unshare", "--mount", "mount", "--bind", root / "banner", "/etc/passwd"):
                self.user = "visitor"
                entry = f"visitor:*:{_VISITOR}:{_VISITOR}::{self.home}:/bin/sh\n"
                (root / "passwd").write_text(Path("/etc/passwd").read_text() + entry)
                os.chown(self.home, _VISITOR, _VISITOR)
                wrapper = ["unshare", "--mount", "sh", "-c", _AS_VISITOR, "sh", root / "passwd"]
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        (root / "sshd").write_text(_SSHD.format(root=root, port=port, more=self._variables))
        (root / "ssh").write_text(_SSH.format(root=root, port=port, user=self.user))
        self.ssh = f"{_program('ssh')} -F {root}/ssh"
        self.via = f"{self.ssh} box"
        self._start(*wrapper, sshd, "-D", "-e", "-f", root / "sshd")
        self._await(lambda: "Server listening" in self._log.read_text())
        self._require_python()

    def logins(self):
        return self._log.read_text().count("Accepted publickey")


class Slurm(_Daemons):
    def _set_up(self):
        root = self.root
        programs = {name: _program(name) for name in ("munged", "slurmctld", "slurmd", "srun")}
        if os.geteuid() != 0:
            raise CannotStart("slurmd must be root to set a job's groups.")
        try:
            enter = self.enter_context(namespace())
        except NoNamespace as error:
            raise CannotStart(
                f"Slurm listens everywhere, and no namespace can be made: {error}"
            ) from None
        # Slurm resolves no name on a machine whose only address is 127.0.0.1.
        subprocess.run(
            [*enter, _program("ip"), "addr", "add", "127.0.0.2/8", "dev", "lo"], check=True
        )
        (root / "key").touch(0o600)
        (root / "key").write_bytes(os.urandom(64))
        (root / "slurm.conf").write_text(_SLURM.format(root=root))
        files = [f"--{name}-file={root}/{name}" for name in ("key", "pid", "seed")]
        self._start(*enter, programs["munged"], "-F", "-f", f"--socket={root}/munge", *files)
        self._await((root / "munge").exists)
        self._client = [*enter, "env", f"SLURM_CONF={root}/slurm.conf"]
        self._start(*self._client, programs["slurmctld"], "-D")
        self._await(lambda: "Running as primary" in self._log.read_text())
        self._start(*self._client, programs["slurmd"], "-D", "-N", "localhost")
        self._await(lambda: self.ask("sinfo", "-h", "-o", "%t") == "idle")
        self.cache = root / "cache"
        own = f"SITE_BUILDER_CACHE_DIR={self.cache} SITE_BUILDER_LOCK_DIR={root}/machine"
        self.srun = shlex.join([*self._client, programs["srun"]])
        self.via = f"{self.srun} env {own}"
        self.callback(self.ask, "scancel", "--user=root", "--signal=KILL")
        self._require_python()

    def ask(self, *command):
        done = subprocess.run([*self._client, *command], capture_output=True, text=True)
        return done.stdout.strip()

    def jobs(self):
        """How many it has ever been given."""
        return self._log.read_text().count("_slurm_rpc_allocate_resources")
