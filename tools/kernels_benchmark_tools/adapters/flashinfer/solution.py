"""A solution: its sources, which are built at their first use, and its way of being called."""

import hashlib
import importlib
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

import torch

from ...caller import PathName, callers_folder, locate, user_cache
from ...errors import Unsupported, UsageError
from ...native import load_native
from ...operation import Kernel, Workload, refusal_to_bind
from .definition import Definition
from .files import JsonValue, read_json

_FOR_CARDS = ("triton", "tilelang", "cuda")
_HOST_SUFFIXES = (".cpp", ".cc", ".cxx", ".c")


def flashinfer_solution(path: PathName) -> "Solution":
    """A FlashInfer-Bench solution, to pass as `impl_func` with its `flashinfer_operation`.

    It may return its outputs, or write them into its last arguments. Where it needs a card and
    the benchmark is on the CPU, its workloads are skipped.

    Args:
        path: The solution's JSON file, from the folder of the calling script.
    """
    return Solution(read_json(locate(callers_folder(), path)))


class Solution:
    def __init__(self, document: JsonValue) -> None:
        spec = document["spec"]
        self._name: str = document["name"].of(str)
        self._definition = document["definition"]
        self._language = spec["language"].one_of("python", "cpp", *_FOR_CARDS)
        self._hardware = [each.of(str) for each in spec["target_hardware"].items()]
        self._binding: str = spec.get("binding", str, "")
        self._fills_outputs: bool | None = spec.get("destination_passing_style", bool, None)
        self._sources = {
            _path_of(each["path"]): each["content"].of(str) for each in document["sources"].items()
        }
        self._file, self._symbol = _entry_point(spec["entry_point"], list(self._sources))
        self.code = repr([sorted(self._sources.items()), self._file, self._symbol])

    def __call__(self, *args: Any, **config: Any) -> Any:
        return self._function(*args, **config)

    def remark_on(self, definition: Definition) -> None:
        """Definitions get renamed, so another name is only remarked on. The check decides."""
        if self._definition.of(str) != definition.name:
            message = f"{self._name} was written for {self._definition.value}"
            print(f"Note: {message}, and is run on {definition.name}.", file=sys.stderr)

    def kernel(self, definition: Definition, wl: Workload, device: torch.device) -> Kernel:
        self._require_device(device)
        function, fills_outputs = self._function, self._fills_outputs
        if fills_outputs is None:
            # The format's default is to fill them, but files from before that choice return them.
            arguments = [*definition.inputs, *definition.outputs]
            takes_inputs_alone = not refusal_to_bind(function, list(definition.inputs), {})
            is_older = self._language in ("python", "triton") and takes_inputs_alone
            fills_outputs = not (is_older or refusal_to_bind(function, arguments, {}))
        if not fills_outputs:
            return definition.returning(function)
        forms = [(spec.shape(wl), spec.dtype) for spec in definition.outputs.values()]

        def call(*args: Any, **config: Any) -> Any:
            # In the timed call, since the baseline pays for its outputs too.
            outputs = [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in forms]
            function(*args, *outputs, **config)
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        return call

    def _require_device(self, device: torch.device) -> None:
        if device.type != "cpu":
            return
        if self._language in _FOR_CARDS:
            raise Unsupported(f"{self._name} is written in {self._language}, and needs a card.")
        if self._hardware and not any("cpu" in name.lower() for name in self._hardware):
            raise Unsupported(
                f"{self._name} needs a card: its target_hardware is {', '.join(self._hardware)}."
            )

    @cached_property
    def _function(self) -> Kernel:
        name = "solution_" + hashlib.sha256(self.code.encode()).hexdigest()[:16]
        folder = self._write_sources(name)
        if self._language in ("cpp", "cuda"):
            module = self._compile(name, folder)
        else:
            module = _import(name, folder, self._file)
        if not callable(function := getattr(module, self._symbol, None)):
            raise UsageError(
                f"{self._definition.file}: {self._file} does not define {self._symbol}. "
                "Correct `spec.entry_point`."
            )
        return function  # type: ignore[no-any-return]

    def _write_sources(self, name: str) -> Path:
        """Triton and compilers read files. A lasting folder lets their caches work."""
        folder = user_cache() / "solutions" / name
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            for path, content in self._sources.items():
                file = Path(scratch, name, path)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(content, encoding="utf-8")
            # It may be there already, with the same content.
            with suppress(OSError):
                Path(scratch, name).rename(folder)
        return folder

    def _compile(self, name: str, folder: Path) -> Any:
        host = [str(folder / path) for path in self._sources if path.endswith(_HOST_SUFFIXES)]
        device = [str(folder / path) for path in self._sources if path.endswith(".cu")]
        if self._binding == "torch" or "PYBIND11_MODULE" in self.code:
            return load_native(name, [*host, *device], include_dirs=folder)
        try:
            import tvm_ffi.cpp
        except ModuleNotFoundError:
            raise UsageError(
                f"{self._name} is bound by TVM-FFI. Add apache-tvm-ffi and ninja to the cell's "
                "dependencies."
            ) from None
        uses_cuda = bool(device) or "cuda" in map(str.lower, self._hardware)
        library = tvm_ffi.cpp.build(
            name,
            cpp_files=host,
            cuda_files=device,
            extra_include_paths=[str(folder)],
            extra_ldflags=_cuda_link_flags() if uses_cuda else [],
        )
        return tvm_ffi.load_module(library)


def _cuda_link_flags() -> list[str]:
    """FlashInfer-Bench links the driver and cuBLAS, whether or not a solution names them."""
    nvcc = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve()
    toolkit = Path(os.environ.get("CUDA_HOME") or nvcc.parent.parent)
    folders = [toolkit / name for name in ("lib64", "lib") if (toolkit / name).is_dir()]
    # A stub serves to link where the driver has no `libcuda.so`, but it must never be loaded.
    search = [f"-L{folder}" for folder in (*folders, *(each / "stubs" for each in folders))]
    return [*search, *(f"-Wl,-rpath,{folder}" for folder in folders), "-lcuda", "-lcublas"]


def _path_of(node: JsonValue) -> str:
    path = PurePosixPath(node.of(str))
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise node.error(f"is {node.value!r}, which is no file inside the solution")
    return str(path)


def _entry_point(node: JsonValue, files: list[str]) -> tuple[str, str]:
    """Older files name the function alone."""
    file, _, symbol = node.of(str).rpartition("::")
    if not file:
        file = files[0] if len(files) == 1 else "main.py"
    if str(PurePosixPath(file)) not in files:
        raise node.error(f"names {file}, which is not among `sources`")
    return str(PurePosixPath(file)), symbol


def _import(name: str, folder: Path, file: str) -> ModuleType:
    """Its files may import each other by either kind of name. Another solution's stay apart."""
    package = sys.modules.setdefault(name, ModuleType(name))
    package.__path__ = [str(folder)]
    known = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        return importlib.import_module(".".join([name, *file.removesuffix(".py").split("/")]))
    finally:
        sys.path.remove(str(folder))
        own = {entry.stem for entry in folder.iterdir()}
        for added in set(sys.modules) - known:
            if added.partition(".")[0] in own:
                del sys.modules[added]
