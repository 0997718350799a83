"""The compilers for a build, and all that decides what they produce."""

import os
import platform
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from ..errors import skip
from .compilers import ask, use_compiler

# Variables that change what the compilers, or torch's rules for calling them, produce.
_STEERING = (
    "CC",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "C_INCLUDE_PATH",
    "LIBRARY_PATH",
    "MACOSX_DEPLOYMENT_TARGET",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "PYTORCH_ROCM_ARCH",
    "SDKROOT",
    "TORCH_CUDA_ARCH_LIST",
)


def host_compiler() -> str:
    return os.environ.get("CXX") or "c++"


def find_compilers(*, device_code: bool) -> dict[str, str]:
    """Each compiler's command and version line. A missing one skips the cell."""
    remedies = {host_compiler(): "Install g++ or clang++, or name a C++ compiler in CXX."}
    if device_code:
        remedies[_device_compiler()] = "Install the GPU's toolkit, or set CUDA_HOME or ROCM_HOME."
    versions = {}
    for command, remedy in remedies.items():
        version = use_compiler(command)
        if not version:
            skip(f"Cannot run `{command}`. {remedy}")
        versions[command] = version
    return versions


def _device_compiler() -> str:
    """The nvcc or hipcc that torch will call."""
    from torch.utils import cpp_extension

    if torch.version.hip:
        home, name = cpp_extension.ROCM_HOME, "hipcc"
    else:
        home, name = cpp_extension.CUDA_HOME, "nvcc"
    usual = str(Path(home, "bin", name)) if home else name
    return os.environ.get("PYTORCH_NVCC") or usual


def default_flags() -> list[str]:
    """Torch adds neither: code would run unoptimised, and `at::parallel_for` on one thread.

    Only GCC is sure to have OpenMP, and it is the runtime that torch's Linux wheels use.
    """
    return ["-O3", "-fopenmp"] if is_gcc() and torch._C.has_openmp else ["-O3"]


def is_gcc() -> bool:
    return "Free Software Foundation" in ask(host_compiler(), "--version")


def build_environment() -> dict[str, str]:
    """The variables for a build, with ninja on PATH. Skips the cell if nothing can be built."""
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    if not shutil.which("ninja", path=path):
        skip('Building native sources needs ninja. Add "ninja" to the dependencies.')
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        skip("This Python has no C headers. Install them (python3-dev), or use a Python from uv.")
    # The builder learns what a build read from its manifest, which a cached build has too.
    return {**os.environ, "PATH": path, "CXX": host_compiler(), "SITE_BUILDER_READS": ""}


def fingerprint(compilers: Sequence[str], flags: Sequence[str], *, device_code: bool) -> object:
    """What, beyond its files and flags, a built library depends on."""
    return {
        "compilers": {command: ask(command, "--version") for command in compilers},
        "torch": [torch.__version__, torch.version.git_version, torch.compiled_with_cxx11_abi()],
        "python": [sysconfig.get_config_var("SOABI"), sysconfig.get_platform()],
        "libc": platform.libc_ver(),
        "variables": {name: os.environ.get(name) for name in _STEERING},
        "cpu": _native_target(flags),
        "cards": _architectures() if device_code else None,
    }


def fixed_folders(compilers: Iterable[str], flags: Sequence[str]) -> list[Path]:
    """Where files lie that stay in place when the sources are copied."""
    settings = " ".join([*flags, *(os.environ.get(name, "") for name in _STEERING)])
    named = [Path(path) for path in re.findall(r"/[^\s:,]+", settings)]
    toolkits = [Path(found).parent.parent for found in map(shutil.which, compilers) if found]
    system = map(Path, ("/usr", "/lib", "/lib64"))
    return [*system, *named, *(folder for folder in toolkits if folder.name)]


def _native_target(flags: Sequence[str]) -> list[str]:
    """What `-march=native` means here, as the macros that the compiler defines for it."""
    native = re.findall(r"-m(?:arch|tune|cpu)=native", " ".join(flags))
    if not native:
        return []
    return sorted(ask(host_compiler(), *native, "-dM", "-E", "-xc++", os.devnull).splitlines())


def _architectures() -> list[str]:
    """Torch builds device code for the visible cards."""
    found = set()
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        amd_name = card.gcnArchName if torch.version.hip else ""
        found.add(f"{card.major}.{card.minor} {amd_name}")
    return sorted(found)
