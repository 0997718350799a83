"""One build: its recipe, the key that it is cached under, and `torch.utils.cpp_extension` on it."""

import hashlib
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from ..caller import locate
from . import remarks, toolchain
from .sources import DEVICE_SUFFIX, file_digest, relative, with_headers

# In a process of its own, the compiler's output can be captured without redirecting the cell's,
# and a library that fails to load, or is about to be moved, leaves no trace in the cell.
_WORKER = """
import gc, json, logging, sys
gc.disable()  # Collecting among torch's objects, now and at exit, would take a second.
from torch.utils.cpp_extension import load
gc.freeze()
logging.disable(logging.INFO)
try:
    load(**json.loads(sys.argv[1]), verbose=True, is_python_module=False)
except (OSError, RuntimeError) as error:
    sys.exit(f"{error}: {error.__cause__}" if isinstance(error.__cause__, OSError) else str(error))
"""
# Torch's dependency files leave out the headers of `-isystem` and of the system's folders, and not
# every linker can write one. With these, the compiler and the linker print what they read.
_LIST_HEADERS, _LIST_LIBRARIES = "-H", "-Wl,-t"
_REMARKS_VERSION = 1
"""A cached build holds what was read from its compilers' remarks."""
_LISTED = re.compile(
    r"(?m)^(?:\.+ (.+)|(?:-l\S+ )?\((/[^)]+)\)\S*|(/[^:\n]+)|\S+\.o"
    r"|Multiple include guards may be useful for:)\n"
)


@dataclass(frozen=True)
class Recipe:
    name: str
    root: Path
    sources: tuple[Path, ...]
    include_dirs: tuple[Path, ...]
    compilers: dict[str, str]
    cflags: tuple[str, ...]
    cuda_cflags: tuple[str, ...]
    ldflags: tuple[str, ...]

    @property
    def flags(self) -> list[str]:
        return [*self.cflags, *self.cuda_cflags, *self.ldflags]

    def files(self) -> list[Path]:
        return with_headers(self.sources, self.include_dirs)

    def key(self) -> str:
        """Holds no absolute path or file time, so a copy of the sources has the same key."""
        device_code = any(path.suffix == DEVICE_SUFFIX for path in self.sources)
        parts = [
            self.name,
            [relative(path, self.root) for path in (*self.sources, *self.include_dirs)],
            {relative(path, self.root): file_digest(path) for path in self.files()},
            [self.cflags, self.cuda_cflags, self.ldflags, _REMARKS_VERSION],
            toolchain.fingerprint(list(self.compilers), self.flags, device_code=device_code),
        ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Build:
    library: Path | None
    """None when the build failed. Failures are not kept."""
    log: str
    loops: Sequence[remarks.Remark] = ()
    cached: bool = False

    @cached_property
    def kernels(self) -> list[remarks.Remark]:
        return remarks.kernels_in(self.log)


def compile_in(folder: Path, recipe: Recipe) -> tuple[Build, list[Path]]:
    """With the headers and libraries that it read."""
    about_loops = remarks.GCC_FLAGS if toolchain.is_gcc() else remarks.CLANG_FLAGS
    about_kernels = remarks.NVCC_FLAGS if torch.version.cuda else []
    arguments = {
        "name": recipe.name,
        "sources": [str(path) for path in recipe.sources],
        "extra_include_paths": [str(path) for path in recipe.include_dirs],
        "extra_cflags": [*recipe.cflags, _LIST_HEADERS, *about_loops],
        "extra_cuda_cflags": [*recipe.cuda_cflags, *about_kernels],
        "extra_ldflags": [*recipe.ldflags, _LIST_LIBRARIES],
        "build_directory": str(folder),
    }
    environment = toolchain.build_environment()
    done = _run([sys.executable, "-c", _WORKER, json.dumps(arguments)], folder, environment)
    log = _portable(_LISTED.sub("", remarks.LOOP_REMARK.sub("", done.stdout)), folder, recipe)
    if done.returncode:
        return Build(None, log), []
    loops = remarks.loops_in(done.stdout, recipe.files(), recipe.cflags)
    read = _files_read(folder, done.stdout, environment)
    return Build(folder / f"{recipe.name}.so", log, loops), read


def compile_kernels(recipe: Recipe, nvcc: str) -> Build:
    """Only to learn what they need, where torch cannot link or run them."""
    from torch.utils.cpp_extension import COMMON_NVCC_FLAGS, include_paths

    named = re.search(r"(\d+)\.(\d\w?)", os.environ.get("TORCH_CUDA_ARCH_LIST", "") + " 9.0")
    has_own = any(re.match(r"--?(?:arch|gencode|gpu-arch)", flag) for flag in recipe.cuda_cflags)
    command = [nvcc, "-std=c++20", *COMMON_NVCC_FLAGS, *recipe.cuda_cflags, *remarks.NVCC_FLAGS]
    command += [f"-arch=sm_{named[1]}{named[2]}"] if named and not has_own else []
    folders = (*recipe.include_dirs, *include_paths(), sysconfig.get_path("include"))
    # A CPU build of torch has the CUDA headers, but for one that CMake generates.
    command += [*(f"-I{folder}" for folder in folders), "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
    sources = [str(path) for path in recipe.sources if path.suffix == DEVICE_SUFFIX]
    with tempfile.TemporaryDirectory() as name:
        done = _run([*command, "-fatbin", *sources], Path(name), toolchain.build_environment())
    return Build(None, _portable(done.stdout, Path(name), recipe))


def _run(command: list[str], folder: Path, env: dict[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )


def _files_read(folder: Path, log: str, environment: dict[str, str]) -> list[Path]:
    listing = _run(["ninja", "-t", "deps"], folder, environment).stdout
    names = {*re.findall(r"(?m)^    (.+)$", listing), *map("".join, _LISTED.findall(log))}
    # The key has the versions of these, and their place differs by environment.
    versioned = (folder, Path(torch.__file__).parent, Path(sysconfig.get_path("include")))
    paths = {locate(folder, name) for name in names}
    return sorted(p for p in paths if p.is_file() and not any(map(p.is_relative_to, versioned)))


def _portable(log: str, folder: Path, recipe: Recipe) -> str:
    """The log is published, and shown again from other folders."""
    own = (recipe.root, *recipe.include_dirs, *(path.parent for path in recipe.sources))
    names = {
        Path.home(): "~",
        Path(torch.__file__).parent: "<torch>",
        Path(sysconfig.get_path("include")): "<python>/include",
        folder: ".",
        **{path: relative(path, recipe.root) for path in own},
    }
    for path in sorted(names, key=lambda path: len(path.parts), reverse=True):
        if path.name:
            start = rf"(?:(?<![\w./>~-])|(?<=-[IL])){re.escape(str(path))}"
            inside = "" if names[path] == "." else f"{names[path]}/"
            log = re.sub(rf"{start}/", inside, log)
            log = re.sub(rf"{start}(?![\w.-])", names[path], log)
    return log
