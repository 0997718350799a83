"""`load_native`: from source files to something that Python can call."""

import importlib.util
import json
import os
import re
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from ..caller import PathName, callers_folder, locate
from ..errors import UsageError, skip
from . import toolchain
from .build import Build, Recipe, compile_kernels
from .cache import obtain
from .sources import DEVICE_SUFFIX, find_sources, relative

loaded: dict[str, Build] = {}
"""The newest of each name."""


class NativeBuildError(UsageError):
    """The sources did not compile, link or load. The message holds the compiler's log."""


def load_native(
    name: str,
    sources: PathName | Iterable[PathName],
    *,
    cflags: str | Iterable[str] = (),
    cuda_cflags: str | Iterable[str] = (),
    ldflags: str | Iterable[str] = (),
    include_dirs: PathName | Iterable[PathName] = (),
) -> Any:
    """Build C++ or CUDA sources, unless the cache has them, and load the result.

    Writes `<name>.build.json` in the working directory, with the compilers, flags and log. A
    missing compiler skips the cell.

    Args:
        name: The extension's name, which the sources see as `TORCH_EXTENSION_NAME`.
        sources: Files to compile, or folders of them, from the folder of the calling script.
        cflags: For the C++ compiler, after the defaults: `-O3`, and with GCC `-fopenmp`.
        cuda_cflags: For nvcc or hipcc, after `-O3`.
        ldflags: For the linker.
        include_dirs: Folders to search for headers, from the folder of the calling script.

    Returns:
        The module that `PYBIND11_MODULE` defines, or else `torch.ops.<name>`, for sources that
        register their operators with `TORCH_LIBRARY(<name>, m)`.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise UsageError(
            f"load_native's first argument is the extension's name, and {name!r} is not a C "
            'identifier. Write, for example, load_native("swiglu", ["swiglu.cpp"]).'
        )
    root = callers_folder()
    files = find_sources(root, _several(sources))
    device_code = any(path.suffix == DEVICE_SUFFIX for path in files)
    cannot_link = device_code and not (torch.version.cuda or torch.version.hip)
    compilers = {} if cannot_link else toolchain.find_compilers(device_code=device_code)
    host_flags = (*toolchain.default_flags(), *_several(cflags))
    openmp = ["-fopenmp"] if "-fopenmp" in host_flags else []
    recipe = Recipe(
        name=name,
        root=root,
        sources=files,
        include_dirs=tuple(locate(root, folder) for folder in _several(include_dirs)),
        compilers=compilers,
        cflags=host_flags,
        cuda_cflags=("-O3", *_several(cuda_cflags)) if device_code else (),
        ldflags=(*openmp, *_several(ldflags)),
    )
    start = time.monotonic()
    if cannot_link:
        if (nvcc := shutil.which("nvcc")) and (build := compile_kernels(recipe, nvcc)).kernels:
            _write_artifact(recipe, build, time.monotonic() - start)
        skip(f"A .cu source needs a CUDA or ROCm build of torch, and this is {torch.__version__}.")
    build = obtain(recipe)
    _write_artifact(recipe, build, time.monotonic() - start)
    if build.library is None:
        raise NativeBuildError(f"{name} did not build:\n{build.log.rstrip()}")
    loaded[name] = build
    return _load(name, build.library)


def _several(value: PathName | Iterable[PathName]) -> list[str]:
    if isinstance(value, str | os.PathLike):
        return [os.fspath(value)]
    return [os.fspath(item) for item in value]


def _write_artifact(recipe: Recipe, build: Build, seconds: float) -> None:
    compile_flags = [*recipe.cflags, *recipe.cuda_cflags]
    report = {
        "schema": "kernels-benchmark-build/1",
        "name": recipe.name,
        "ok": build.library is not None or not recipe.compilers,
        "cached": build.cached,
        "seconds": round(seconds, 1),
        "compilers": recipe.compilers,
        "flags": compile_flags + [flag for flag in recipe.ldflags if flag not in compile_flags],
        "sources": [relative(path, Path.cwd()) for path in recipe.files()],
        "log": build.log,
        "kernels": build.kernels,
    }
    Path(f"{recipe.name}.build.json").write_text(json.dumps(report, indent=2), encoding="utf-8")


def _load(name: str, library: Path) -> Any:
    contents = library.read_bytes()
    if f"PyInit_{name}\0".encode() in contents:
        # pybind11 remembers modules by their full name, which must differ between builds.
        package = library.parent.name.replace("-", "_")
        spec = importlib.util.spec_from_file_location(f"{package}.{name}", library)
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    torch.ops.load_library(str(library))  # type: ignore[no-untyped-call]
    if not any(op.startswith(f"{name}::") for op in torch._C._dispatch_get_all_op_names()):
        raise NativeBuildError(
            f"{name} built, but has no entry point of that name. Define "
            f"PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) or TORCH_LIBRARY({name}, m)."
        )
    return getattr(torch.ops, name)
