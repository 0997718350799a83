"""Installing on a node what its workers import. It travels by value: standard library only."""

import contextlib
import io
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import zipfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("msgspec", "nvidia-ml-py", "packaging", "psutil", "tomli-w", "uv")
INSTALL_SECONDS = 600
_UNUSED_SECONDS = 30 * 24 * 3600
_TRY = """
import subprocess, sys
sys.path.insert(0, sys.argv[1])
import msgspec, packaging.specifiers, psutil, pynvml, tomli_w, uv
subprocess.run([sys.argv[1] + "/bin/uv", "--version"], check=True)
"""


def platform_tag() -> str:
    """Compiled packages carry over between two Pythons only where this is equal.

    Ask before any thread starts: in Python 3.11, `sysconfig` gives None while another loads it.
    """
    return f"{sysconfig.get_config_var('SOABI')}-{sysconfig.get_platform()}"


def cache_folder(variables: dict[str, str]) -> Path:
    """As `settings.cache_folder`, whose library a node lacks until it has this folder."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    caches = variables.get("XDG_CACHE_HOME", "").strip() or usual
    chosen = variables.get("SITE_BUILDER_CACHE_DIR") or f"{caches}/site-builder"
    return Path(chosen).expanduser().resolve()


class WorkerRuntime:
    """Folders that are named by their content, and appear whole or not at all."""

    def __init__(self, top: Path, variables: dict[str, str]) -> None:
        self._top, self._variables = top, variables
        self.platform = platform_tag()

    def folder(self, name: str) -> Path:
        return self._top / f"{name}-{self.platform}"

    def has(self, name: str) -> bool:
        try:
            os.utime(self.folder(name))
        except FileNotFoundError:
            return False
        return True

    def add_code(self, name: str, archive: bytes) -> None:
        with self._making(name) as folder:
            _unpack(archive, folder)

    def add_packages(self, name: str, pins: list[str], archive: bytes | None) -> None:
        """Take the driver's copies if they work here, since that needs no index."""
        with self._making(name) as folder:
            if archive:
                _unpack(archive, folder)
                if not self._fault_in(folder):
                    return
                shutil.rmtree(folder)
            command = [*self._installer(), "--no-deps", "--target", str(folder), *pins]
            fault = self._fault_of(command) or self._fault_in(folder)
            if fault:
                raise RuntimeError(
                    f"it cannot use this machine's copies of {', '.join(pins)}, and could not "
                    f"install them from a package index. The installer said: {fault}"
                )

    @contextlib.contextmanager
    def _making(self, name: str) -> Iterator[Path]:
        self._top.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._top) as partial:
            yield Path(partial, "new")
            try:
                Path(partial, "new").rename(self.folder(name))
            except OSError:
                if not self.has(name):  # Another build may have been quicker.
                    raise
        for other in self._top.iterdir():
            with contextlib.suppress(OSError):
                if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                    shutil.rmtree(other)

    def _installer(self) -> list[str]:
        if uv := shutil.which("uv", path=self._variables.get("PATH")):
            return [uv, "pip", "install", "--quiet", "--python", sys.executable]
        bundled = Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl")
        wheel = None if find_spec("pip") else next(bundled, None)
        pip = [str(wheel / "pip")] if wheel else ["-m", "pip"]
        choices = ["--quiet", "--disable-pip-version-check", "--no-input", "--retries=1"]
        return [sys.executable, *pip, "install", *choices]

    def _fault_in(self, folder: Path) -> str:
        return self._fault_of([sys.executable, "-PS", "-c", _TRY, str(folder)])

    def _fault_of(self, command: list[str]) -> str:
        done = subprocess.run(
            command,
            env=self._variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=INSTALL_SECONDS,
        )
        if done.returncode == 0:
            return ""
        said = " ".join(done.stderr.strip().splitlines()[-2:])
        return said or f"status {done.returncode}"


def _unpack(archive: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        files.extractall(folder)
    for program in folder.glob("bin/*"):
        program.chmod(0o755)
