"""Which Python a job gets: the builder's, one that uv finds, or the one on PATH."""

import os
import platform
import re
import shutil
import sys
from pathlib import Path

import msgspec

from site_builder.execute.machine.programs import ask
from site_builder.model.requirements import name_of

_PATH_VARIABLES = (
    *("UV_FIND_LINKS", "UV_CACHE_DIR", "UV_CONFIG_FILE"),
    *("UV_CONSTRAINT", "UV_OVERRIDE", "UV_BUILD_CONSTRAINT"),
)
_RESOLUTION = re.compile(
    r"UV_(?:(?:DEFAULT_|EXTRA_|NO_)?INDEX(?:_URL|_STRATEGY)?|FIND_LINKS|CONFIG_FILE|CONSTRAINT"
    r"|OVERRIDE|EXCLUDE_NEWER|PRERELEASE|RESOLUTION|TORCH_BACKEND)"
)
# Each would make uv ignore the job's own settings, or install somewhere else.
_DROPPED = (
    *("UV_NO_CONFIG", "UV_NO_SOURCES", "UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_WORKING_DIR"),
    *("UV_PROJECT", "VIRTUAL_ENV", "PYTHONPATH", "PYTHONHOME"),
)
_DESCRIBE = """
import json, platform, sys
from importlib.metadata import distributions
from zlib import crc32
sys.path[:] = filter(None, sys.path)
found = {d.metadata["Name"]: d.version for d in reversed(list(distributions()))}
found.pop(None, None)
paths = [d for d in distributions() if '"file:' in (d.read_text("direct_url.json") or "")]
lists = ((d.read_text("RECORD") or "").splitlines() for d in paths)
local = sorted(crc32(ascii([line for line in each if "=" in line]).encode()) for each in lists)
version = platform.python_version()
print(json.dumps(dict(python=sys.executable, version=version, packages=found, local=local)))
"""


class SystemPython(msgspec.Struct, frozen=True):
    python: str
    version: str
    packages: dict[str, str]
    local: list[int]
    """A checksum of each package that came from a folder, whose version tells little."""


def uv_program() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        return shutil.which("uv") or "uv"


def uv_variables() -> dict[str, str]:
    """The user's variables, for a uv that runs in another folder."""
    variables = {name: value for name, value in os.environ.items() if name not in _DROPPED}
    for name in variables.keys() & _PATH_VARIABLES:
        if variables[name] and os.path.exists(variables[name]):  # noqa: PTH110
            variables[name] = str(Path(variables[name]).absolute())
    return variables


def resolution_variables() -> dict[str, str]:
    return {name: value for name, value in uv_variables().items() if _RESOLUTION.fullmatch(name)}


def python_request(requires_python: str) -> str:
    """What to give uv's `--python`."""
    if not requires_python:
        return sys.executable
    from packaging.specifiers import SpecifierSet

    allowed = SpecifierSet(requires_python).contains(platform.python_version(), prereleases=True)
    return sys.executable if allowed else requires_python


def other_python_version(requires_python: str) -> str:
    """The version that uv would choose now, where the builder's does not serve."""
    command = [uv_program(), "python", "find", "--system", "--no-project", "--show-version"]
    return ask([*command, "--", requires_python], env=uv_variables()).text.strip()


def system_python() -> SystemPython | None:
    program = shutil.which("python") or shutil.which("python3")
    if program is None:
        return None
    answer = ask([program, "-c", _DESCRIBE], patience=120).text.strip()
    last_line = answer.rpartition("\n")[2]
    try:
        found = msgspec.json.decode(last_line, type=SystemPython)
    except msgspec.DecodeError:
        return None
    packages = sorted((name_of(name), version) for name, version in found.packages.items())
    return msgspec.structs.replace(found, packages=dict(packages))
