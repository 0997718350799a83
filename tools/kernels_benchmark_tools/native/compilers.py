"""The compilers that this process has used, for `env.compilers`."""

import os
import re
import shlex
import shutil
import subprocess
import sys

_used: dict[str, str] = {}


def use_compiler(command: str) -> str | None:
    """Note that results depend on `command`. Returns its version line, or None if it won't run."""
    if command not in _used and (lines := ask(command, "--version").strip().splitlines()):
        # The first line of nvcc's holds no version.
        _used[command] = next((line for line in lines if re.search(r"\d+\.\d+", line)), lines[0])
    return _used.get(command)


def used_compilers() -> dict[str, str]:
    """Each compiler used so far, with the first line of its `--version` that holds a version."""
    if command := _inductor_compiler():
        use_compiler(command)
    return dict(_used)


def ask(command: str, *arguments: str) -> str:
    """What a compiler prints, or nothing if it fails."""
    try:
        words = [command] if shutil.which(command) else shlex.split(command)
        done = subprocess.run(
            [*words, *arguments], capture_output=True, timeout=60, check=True, errors="replace"
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return ""
    return done.stdout or done.stderr


def _inductor_compiler() -> str | None:
    """The C++ compiler of `torch.compile`, once it has loaded a C++ kernel, cached or not."""
    codecache = sys.modules.get("torch._inductor.codecache")
    caches = ("CppCodeCache", "CppPythonBindingsCodeCache", "CppWrapperCodeCache")
    if not any(getattr(getattr(codecache, name, None), "cache", None) for name in caches):
        return None
    choices = sys.modules["torch._inductor.config"].cpp.cxx
    choices = [choices] if isinstance(choices, str) else choices
    return next((c for c in choices if c and shutil.which(c)), os.environ.get("CXX"))
