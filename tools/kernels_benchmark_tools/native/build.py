"""Runs `torch.utils.cpp_extension` on a recipe."""

import json
import re
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import torch

from ..caller import locate
from . import toolchain
from .recipe import Recipe
from .sources import relative

# In a process of its own, the compiler's output can be captured without redirecting the cell's,
# and a library that fails to load, or is about to be moved, leaves no trace in the cell.
_WORKER = """
import json, logging, sys
from torch.utils.cpp_extension import load
logging.disable(logging.INFO)
try:
    load(**json.loads(sys.argv[1]), verbose=True, is_python_module=False)
except (OSError, RuntimeError) as error:
    sys.exit(f"{error}: {error.__cause__}" if isinstance(error.__cause__, OSError) else str(error))
"""


@dataclass(frozen=True)
class Compilation:
    ok: bool
    log: str
    headers: list[Path]
    """The files that the compiler says it read, the toolchain's aside."""


def compile_in(folder: Path, recipe: Recipe) -> Compilation:
    """Leaves `<name>.so` in the folder when it succeeds."""
    arguments = {
        "name": recipe.name,
        "sources": [str(path) for path in recipe.sources],
        "extra_include_paths": [str(path) for path in recipe.include_dirs],
        "extra_cflags": recipe.cflags,
        "extra_cuda_cflags": recipe.cuda_cflags,
        "extra_ldflags": recipe.ldflags,
        "build_directory": str(folder),
    }
    environment = toolchain.build_environment()
    done = _run([sys.executable, "-c", _WORKER, json.dumps(arguments)], folder, environment)
    headers = _headers_read(folder, environment) if done.returncode == 0 else []
    return Compilation(done.returncode == 0, _portable(done.stdout, folder, recipe), headers)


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


def _headers_read(folder: Path, environment: dict[str, str]) -> list[Path]:
    """Finds what a scan for #include cannot: a computed include, or one through `-I` in a flag."""
    listing = _run(["ninja", "-t", "deps"], folder, environment).stdout
    paths = {locate(folder, name) for name in re.findall(r"^    (.+)$", listing, re.MULTILINE)}
    # nvcc lists these too. The key has their versions, and their place differs by environment.
    versioned = (Path(torch.__file__).parent, Path(sysconfig.get_path("include")))
    return sorted(p for p in paths if not any(p.is_relative_to(tree) for tree in versioned))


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
