"""Which compilers a cell ran, and the version of one that a stored run names."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable

from site_builder.execute.machine.programs import ask

_VARIABLES = ("CC", "CXX", "PYTORCH_NVCC")
_NAME = re.compile(
    r"(?:[\w.]+-)*(?:[a-z]*(?:cc|cxx|\+\+)|clang|icp?x|icpc|gfortran|rustc|swiftc)(?:-?[\d.]+)?"
)
_BUILD_TOOLS = {"make", "gmake", "cmake", "ninja", "meson", "bazel", "scons"}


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
    for line in lines:
        if re.search(r"\d+\.\d+", line):
            return line.strip()
    return lines[0].strip() if lines else ""


def _words(command: str) -> list[str]:
    try:
        whole = os.path.expanduser(command)  # noqa: PTH111
        # A compiler's own path may hold a space.
        if shutil.which(whole):
            return [whole]
        return list(map(os.path.expanduser, shlex.split(command)))
    except ValueError:
        return []
