"""Installs the worker in a machine's cache, and becomes `channels.py`.

It is sent as text to any Python from 3.6 on, so it uses that standard library alone. It speaks in
the lines of `channels.py`, and reads only the answer to what it has asked.
"""

import base64
import contextlib
import fcntl
import io
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

_UNUSED_SECONDS = 30 * 24 * 3600
_LEAST, _FETCHED = (3, 10), "3.12"
_START = """
import runpy, sys
sys.path[:] = [*sys.argv[1:3], *filter(None, sys.path)]
sys.dont_write_bytecode = False
runpy.run_module("site_builder.execute.remote." + sys.argv[3], run_name="__main__")
"""
_OLD_PYTHON = (
    f"its Python is {platform.python_version()}, and uv could not fetch a newer one ({{}}). "
    "Put Python 3.10 or later on its PATH"
)
_TRY = "import sys; sys.path.insert(0, sys.argv[1]); import msgspec, psutil, pynvml, tomli_w"


class Unusable(Exception):
    """The message is the cause and the remedy."""


def cache_folder() -> Path:
    """As `settings.cache_folder`, whose library this machine lacks."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    caches = os.environ.get("XDG_CACHE_HOME", "").strip() or usual
    chosen = os.environ.get("SITE_BUILDER_CACHE_DIR") or f"{caches}/site-builder"
    return Path(chosen).expanduser().resolve()


def platform_tag() -> str:
    """Python's version and the platform, as uv names them."""
    cpu = platform.machine().replace("arm64", "aarch64")
    linux = "unknown-linux-musl" if Path("/etc/alpine-release").exists() else "manylinux_2_17"
    version = "{}.{}".format(*sys.version_info) if sys.version_info >= _LEAST else _FETCHED
    return f"{version}-{cpu}-{'apple-darwin' if sys.platform == 'darwin' else linux}"


def remove_unused(folder: Path) -> None:
    """Whatever is used is touched."""
    for path in folder.glob("*"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _UNUSED_SECONDS:
                (shutil.rmtree if path.is_dir() else os.unlink)(path)


def _say(label: str, text: str = "") -> None:
    print("\n@site-builder", label, base64.b64encode(text.encode(errors="replace")).decode())
    sys.stdout.flush()


def _receive(label: str, folder: Path) -> bool:
    _say(label, platform_tag())
    archive = base64.b64decode(sys.stdin.buffer.readline().split(b" ")[2])
    if archive:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
        for program in folder.glob("bin/*"):
            program.chmod(0o755)
    return bool(archive)


def _output(*command: object, failure: str = "{}") -> str:
    """`failure` is the message, with a place for the command's last words."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    done = subprocess.run(list(map(str, command)), errors="replace", **pipes)  # type: ignore[call-overload]
    if done.returncode:
        said = " ".join(map(str.strip, done.stderr.splitlines()[-2:]))
        raise Unusable(failure.replace("{}", said or f"status {done.returncode}"))
    return str(done.stdout).strip()


def _python(packages: Path) -> str:
    if sys.version_info >= _LEAST:
        return sys.executable
    run = [packages / "bin/uv", "run", "--no-project", "--python", _FETCHED, "python"]
    return _output(*run, "-Ic", "import sys; print(sys.executable)", failure=_OLD_PYTHON)


def _add_packages(folder: Path, pins: "list[str]") -> None:
    """The other side's own copies or its downloads need no network here, so they come first."""
    for source in ("copy", "download"):
        if _receive(source, folder):
            with contextlib.suppress(Unusable, OSError):
                _output(folder / "bin/uv", "--version")
                if sys.version_info >= _LEAST:
                    _output(sys.executable, "-ISc", _TRY, folder)
                return
        shutil.rmtree(folder, ignore_errors=True)
    uv, wheels = shutil.which("uv"), Path(os.__file__).parent.glob("ensurepip/_bundled/pip-*")
    pip = next(([wheel / "pip"] for wheel in wheels), ["-m", "pip"])
    installer = [sys.executable, *pip, "install", "--retries=1"]
    if uv:
        installer = [uv, "pip", "install", "--python", sys.executable]
    failure = (
        f"it needs {', '.join(pins)} for {platform_tag()}, and neither machine could install them "
        "from a package index ({}). Give either one an index, for one build"
    )
    _output(*installer, "--quiet", "--no-deps", "--target", folder, *pins, failure=failure)


def _install(folder: Path, pins: "list[str]") -> None:
    """A folder is named by its content, and appears whole or not at all."""
    if folder.exists():
        return os.utime(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
        new = Path(partial, "new")
        if pins:
            _wait_for_benchmarks()
            _add_packages(new, pins)
        else:
            _receive("code", new)
        with contextlib.suppress(OSError):  # Another build may have been quicker.
            new.rename(folder)
    remove_unused(folder.parent)


def _wait_for_benchmarks() -> None:
    """The lock of `locks.hold_machine`. It is held until this process becomes another."""
    folder = Path(os.environ.get("SITE_BUILDER_LOCK_DIR") or "/tmp").expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    while True:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        _say("waiting")
        time.sleep(1)


def main(code_name: str, packages_name: str, pins: "list[str]") -> None:
    top = cache_folder() / "worker"
    code, packages = top / code_name, top / f"{packages_name}-{platform_tag()}"
    try:
        _install(code, [])
        _install(packages, pins)
        python = _python(packages)
        os.execv(python, [python, "-Sc", _START, str(code), str(packages), "channels"])
    except Unusable as error:
        _say("failed", str(error))
    except OSError as error:
        remedy = "Make room there, or point SITE_BUILDER_CACHE_DIR there at a folder with some"
        _say("failed", f"it cannot write to {top} ({error.strerror}). {remedy}")
