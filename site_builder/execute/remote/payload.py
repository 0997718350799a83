"""What a machine is sent before its first job: our code, and the packages that it imports."""

import io
import json
import shlex
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Mapping
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path

import site_builder
from site_builder.execute.remote import boot
from site_builder.support.digests import digest_bytes, short_digest
from site_builder.support.files import harness_package
from site_builder.support.uv import uv_program, uv_variables

PACKAGES = ("msgspec", "nvidia-ml-py", "packaging", "psutil", "tomli-w", "uv")
_MAKING = threading.Lock()
_LOADER = """
import json, sys
print("\\n@%s boot" % "site-builder", flush=True)
exec(json.loads(sys.stdin.buffer.readline()))
"""
# A shell may read ahead, so nothing follows this until Python asks for it.
# A terminal would echo it, so it holds the mark of `channels.py` only in parts.
SCRIPT = f"""
if [ -t 0 ]; then printf '\\n@%s terminal\\n' site-builder; exit; fi
for least in 10 6; do
  for python in "$@" python3 python python3.14 python3.13 python3.12 python3.11 python3.10; do
    if "$python" -ISc "import sys; sys.exit(sys.version_info < (3, $least))" 2>/dev/null; then
      exec "$python" -ISc {shlex.quote(_LOADER)}
    fi
  done
done
printf '\\n@%s no-python\\n' site-builder; exit
""".encode()


def boot_line() -> bytes:
    pins = _pins()
    code = short_digest({name: digest_bytes(data) for name, data in _code().items()}, 16)
    call = f"main('code-{code}', 'packages-{short_digest(pins, 16)}', {pins})"
    return json.dumps(Path(boot.__file__).read_text("utf-8") + call).encode() + b"\n"


def archive(wanted: str, tag: str) -> bytes:
    """Of `code`, or of packages by `copy` or `download`. Empty if they cannot be had that way."""
    with _MAKING:  # A cluster's nodes ask at the same time, and share one copy.
        return _archive(wanted, tag)


@cache
def _archive(wanted: str, tag: str) -> bytes:
    if wanted == "code":
        return _zipped(_code())
    if wanted == "download":
        return _downloaded(tag)
    return _zipped(_own_packages()) if tag == boot.platform_tag() else b""


def _pins() -> list[str]:
    return [*(f"{name}=={version(name)}" for name in PACKAGES), "tomli<3; python_version<'3.11'"]


@cache
def _code() -> dict[str, bytes]:
    files = {
        path.relative_to(top.parent).as_posix(): path.read_bytes()
        for top in (Path(site_builder.__file__).parent, harness_package())
        for path in top.rglob("*.py")
    }
    metadata = f"Metadata-Version: 2.1\nName: site-builder\nVersion: {version('site-builder')}\n"
    return files | {"site_builder.dist-info/METADATA": metadata.encode()}


def _own_packages() -> dict[str, bytes]:
    paths = {"bin/uv": Path(uv_program())}
    for name in PACKAGES:
        for file in distribution(name).files or ():
            if ".." not in file.parts and file.suffix != ".pyc":
                paths[str(file)] = Path(file.locate())
    return {name: path.read_bytes() for name, path in paths.items() if path.is_file()}


def _downloaded(tag: str) -> bytes:
    """Wheels alone, so that nothing is built or run here."""
    python, _, platform = tag.partition("-")
    with tempfile.TemporaryDirectory() as folder:
        choices = [f"--python-version={python}", f"--python-platform={platform}", "--no-deps"]
        choices += ["--only-binary=:all:", f"--python={sys.executable}", f"--target={folder}"]
        command = [uv_program(), "pip", "install", *choices, *_pins()]
        if subprocess.run(command, cwd=folder, env=uv_variables(), capture_output=True).returncode:
            return b""
        paths = (path for path in Path(folder).rglob("*") if path.is_file())
        return _zipped({str(path.relative_to(folder)): path.read_bytes() for path in paths})


def _zipped(files: Mapping[str, bytes]) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)
    return data.getvalue()
