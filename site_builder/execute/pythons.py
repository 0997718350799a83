"""Which Python a job gets: the builder's, one that uv finds, or the one on PATH."""

import os
import shutil

import msgspec

from site_builder.execute.machine.programs import ask
from site_builder.model.requirements import name_of
from site_builder.support.uv import uv_program, uv_variables

_DESCRIBE = """
import json, os, platform, sys
from importlib.metadata import distributions
from urllib.parse import unquote, urlsplit
from zlib import crc32
sys.path[:] = filter(None, sys.path)
found = {d.metadata["Name"]: d.version for d in reversed(list(distributions()))}
found.pop(None, None)
paths = [d for d in distributions() if '"file:' in (d.read_text("direct_url.json") or "")]
lists = ((d.read_text("RECORD") or "").splitlines() for d in paths)
local = sorted(crc32(ascii([line for line in each if "=" in line]).encode()) for each in lists)
folders = [unquote(urlsplit(json.loads(d.read_text("direct_url.json"))["url"]).path) for d in paths]
folders += [f for f in sys.path if f != os.path.dirname(os.__file__)]
folders = sorted(set(map(os.path.realpath, folders)))
python = dict(python=sys.executable, version=platform.python_version())
print(json.dumps(dict(python, packages=found, local=local, folders=folders)))
"""


class SystemPython(msgspec.Struct, frozen=True):
    python: str
    version: str
    packages: dict[str, str]
    local: list[int]
    """A checksum of each package that came from a folder, whose version tells little."""
    folders: list[str]
    """Where those came from, and where it looks for all but its standard library."""

    def holds(self, subject: str) -> bool:
        """A package by its name, one of its `folders`, or a file by its path below one."""
        if subject in self.packages or subject in self.folders:
            return True
        return any(os.path.lexists(f"{folder}/{subject}") for folder in self.folders)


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
