"""What a node is sent before its first job: our code, and the packages that it imports."""

import io
import threading
import zipfile
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import ray

import site_builder
from site_builder.execute.environments import short_name
from site_builder.execute.ray.runtime import PACKAGES, platform_tag
from site_builder.support.digests import digest_bytes
from site_builder.support.files import harness_package
from site_builder.support.uv import uv_program


class Payload:
    def __init__(self) -> None:
        code = _code()
        self.code = _archive(code)
        self.pins = [f"{name}=={version(name)}" for name in PACKAGES]
        digests = {name: digest_bytes(data) for name, data in code.items()}
        self.code_name = f"code-{short_name(digests)}"
        self.packages_name = f"packages-{short_name(self.pins)}"
        self._platform = platform_tag()
        self._lock = threading.Lock()
        self._packages: Any = None

    def packages_for(self, platform: str) -> Any:
        """This machine's copies, put in Ray's store once, or None if they cannot suit."""
        if platform != self._platform:
            return None
        with self._lock:
            if self._packages is None:
                self._packages = ray.put(_archive(_packages()))
            return self._packages


def _code() -> dict[str, bytes]:
    files = {
        path.relative_to(top.parent).as_posix(): path.read_bytes()
        for top in (Path(site_builder.__file__).parent, harness_package())
        for path in top.rglob("*.py")
    }
    metadata = f"Metadata-Version: 2.1\nName: site-builder\nVersion: {version('site-builder')}\n"
    return files | {"site_builder.dist-info/METADATA": metadata.encode()}


def _packages() -> dict[str, bytes]:
    paths = {}
    for name in PACKAGES:
        for file in distribution(name).files or ():
            if ".." not in file.parts and file.suffix != ".pyc":
                paths[str(file)] = Path(file.locate())
    paths["bin/uv"] = Path(uv_program())
    return {name: path.read_bytes() for name, path in paths.items() if path.is_file()}


def _archive(files: dict[str, bytes]) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()
