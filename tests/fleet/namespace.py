"""A network namespace that has only loopback."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

_AS_ROOT = os.geteuid() == 0


class NoNamespace(Exception):
    """This machine cannot make the namespaces, so no daemon may start."""


@contextlib.contextmanager
def namespace():
    """Gives the words that run a command inside it."""
    user = [] if _AS_ROOT else ["--map-root-user"]
    prepare = "ip link set lo up && unshare --mount mount -t tmpfs none /tmp && echo up && exec cat"
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        raise NoNamespace("`unshare` or `nsenter` is missing")
    with subprocess.Popen(
        ["unshare", *user, "--net", "sh", "-c", prepare],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"},
    ) as holder:
        if (said := holder.stdout.readline().strip()) != "up":
            raise NoNamespace(said)
        routes = Path(f"/proc/{holder.pid}/net/route").read_text().splitlines()[1:]
        assert not routes, f"The namespace leads somewhere: {routes}"
        user = [] if _AS_ROOT else ["--user", "--preserve-credentials"]
        yield [shutil.which("nsenter"), f"--target={holder.pid}", *user, "--net"]
