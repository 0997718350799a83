"""Asking a program a question, when it may be absent, broken or stuck: a compiler or a Python."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from site_builder.model.requirements import name_of
from site_builder.support.uv import uv_program, uv_variables

PATIENCE_SECONDS = 60
"""Cards that are asleep take seconds each to wake, and without an answer they count as absent."""
_VARIABLES = ("CC", "CXX", "PYTORCH_NVCC")
_NAME = re.compile(
    r"(?:[\w.]+-)*(?:[a-z]*(?:cc|cxx|\+\+)|clang|icp?x|icpc|gfortran|rustc|swiftc)(?:-?[\d.]+)?"
)
_BUILD_TOOLS = {"make", "gmake", "cmake", "ninja", "meson", "bazel", "scons"}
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


class ProgramOutput(NamedTuple):
    text: str
    fault: str = ""
    """Why there is no answer, to follow the program's name."""


def start_apart(
    command: Sequence[str | Path], cwd: Path | None, env: Mapping[str, str] | None
) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that all which it starts can be ended with it."""
    return subprocess.Popen(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )


def ask(
    command: Sequence[str], patience: float = PATIENCE_SECONDS, env: Mapping[str, str] | None = None
) -> ProgramOutput:
    try:
        process = start_apart(command, None, env)
    except FileNotFoundError:
        return ProgramOutput("", "was not found")
    except (OSError, ValueError) as error:
        return ProgramOutput("", f"could not start: {getattr(error, 'strerror', error)}")
    try:
        out, err = (data.decode(errors="replace") for data in process.communicate(None, patience))
    except subprocess.TimeoutExpired:
        return ProgramOutput("", f"gave no answer in {patience:g} s")
    finally:
        if process.returncode is None:
            # A program that is stuck in a driver cannot be killed, so do not wait long for it.
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGKILL)
                process.communicate(None, 1)
    if process.returncode:
        said = " ".join((err or out).split())[:500]
        detail = f": {said}" if said else ""
        return ProgramOutput("", f"failed with status {process.returncode}{detail}")
    return ProgramOutput(out)


def default_compilers() -> set[str]:
    return {os.environ.get("CC") or "cc", os.environ.get("CXX") or "c++"}


def compilers_run_by(words: Iterable[str]) -> set[str]:
    """From the words of commands. A build tool starts its compilers unseen."""
    names = {word: word.rpartition("/")[2] for word in words}
    found = {word for word, name in names.items() if _NAME.fullmatch(name) and shutil.which(word)}
    if not _BUILD_TOOLS.isdisjoint(names.values()):
        found |= {*default_compilers(), *filter(shutil.which, ("g++", "nvcc"))}
    if "cargo" in names.values():
        found.add("rustc")
    return found


def compiler_version(command: str) -> str:
    """The first line of `--version` that holds a version number, as the harness records it.

    The run may be a stranger's. So a command runs whole only if the user's own variable gives it.
    Of any other, only a word that is named like a compiler runs, with no argument of theirs.
    """
    words = _words(command)
    if not any(words == _words(os.environ.get(name, "")) for name in _VARIABLES):
        compilers = [word for word in words if _NAME.fullmatch(word.rpartition("/")[2])]
        words = compilers[:1]
    if not words:
        return ""
    lines = ask([*words, "--version"]).text.strip().splitlines()
    numbered = [line for line in lines if re.search(r"\d+\.\d+", line)]
    return next(iter(numbered or lines), "").strip()


def _words(command: str) -> list[str]:
    try:
        whole = os.path.expanduser(command)  # noqa: PTH111
        # A compiler's own path may hold a space.
        if shutil.which(whole):
            return [whole]
        return list(map(os.path.expanduser, shlex.split(command)))
    except ValueError:
        return []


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
