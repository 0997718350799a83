"""Which environment variables count for a cell, beyond those of the machine's identity."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from site_builder.execute.machine.host import MACHINE_VARIABLES
from site_builder.support.masking import Masker

BUILD_VARIABLES = (
    *("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS", "NVCC_*", "CMAKE_*"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"),
)
# Native code reads these, where no hook sees it.
_FOR_EVERY_CELL = (
    *("LD_*", "DYLD_*", "GLIBC_TUNABLES", "MALLOC_*", "OMP_*", "GOMP_*", "KMP_*", "CUDA_*"),
    *("PYTHONOPTIMIZE", "PYTHONMALLOC", "PYTHONDEVMODE", "PYTHONTRACEMALLOC", "PYTHON_GIL"),
    *("PYTHON_JIT", *BUILD_VARIABLES),
)
_BLAS = ("MKL_*", "OPENBLAS_*", "BLIS_*", "VECLIB_*", "ONEDNN_*", "DNNL_*", "MKLDNN_*")
_CARDS = (
    *("CUBLAS*", "CUDNN_*", "NCCL_*", "NVIDIA_TF32_*", "HIP*", "HSA_*", "ROCBLAS_*", "MIOPEN_*"),
    *("SYCL_*", "ZE_*"),
)
_BY_MODULE = {
    "torch": ("TORCH*", "PYTORCH_*", "ATEN_*", "AOTI_*", "FBGEMM_*", "TRITON_*", *_BLAS, *_CARDS),
    "triton": ("TRITON_*", "MLIR_*", "LLVM_*", "PTXAS_*", "DISABLE_LLVM_OPT", "DISABLE_MMA_*"),
    "jax": ("JAX_*", "XLA_*", "TF_*", "LIBTPU_*", *_BLAS, *_CARDS),
    "numba": ("NUMBA_*", "TBB_*"),
    "numpy": ("NPY_*", "NUMPY_*", *_BLAS),
    "onnxruntime": ("ORT_*", *_BLAS, *_CARDS),
}
# These say who runs a cell, from which shell or job, and where its caches are.
_INCIDENTAL = r"""(?x)
      _ | (?:OLD)?PWD | SHELL | SHLVL | TERM | PATH | HOME | USER(?:NAME)? | LOGNAME | HOSTNAME
    | TMPDIR | VIRTUAL_ENV | PYTHONPATH | MPLBACKEND | (?:SITE_BUILDER|UVNOTE|SSH|XDG)_\w+
    | GITHUB_(?:RUN_\w+|SHA|JOB|REF\w*|WORKSPACE|OUTPUT|ENV|PATH|STEP_SUMMARY)
    | CI_(?:JOB|PIPELINE|COMMIT|PROJECT)_\w+ | (?:\w+_)?(?:BUILD|JOB)_?(?:ID|NUM|NUMBER|URL)
    | \w+_CACHE_DIR | CUDA_CACHE_PATH | CUDA_MPS_\w+_DIRECTORY | TORCHELASTIC_\w+
    | HF_\w*CACHE | (?:HF|TORCH|TRITON)_HOME | TORCH_EXTENSIONS_DIR | RUNNER_(?:NAME|TEMP)
"""
# So do these, to a library. A cell's own source may mean something else by such a name.
_INCIDENTAL_TO_LIBRARIES = r"""(?x)
      CI | PS[1-4] | LNAME | TE?MP | LANG(?:UAGE)? | LC_\w+ | TZ | EDITOR | VISUAL | \w*PAGER
    | \w*TERM(?:_\w+|INFO\w*|CAP)? | COLUMNS | LINES | \w*COLORS? | TTY_\w+ | TMUX\w* | STY
    | (?:WAYLAND_)?DISPLAY | WINDOWID | BROWSER | MPLCONFIGDIR | SSL_CERT_\w+ | \w+_CA_BUNDLE
    | (?i:(?:https?|all|no)_proxy) | (?:DBUS|VSCODE|CONDA|UV|PIP|RAY|PYTEST|HF_HUB|HF_XET|TQDM)_\w+
    | (?:GITHUB|RUNNER|ACTIONS|CI|BUILDKITE|CIRCLE|JENKINS|SLURM_JOB|SLURM_STEP)_\w+
"""


def steering(modules: Iterable[str]) -> set[str]:
    """The variables of a cell that imported these. A name that ends in `*` is a prefix."""
    return {*_FOR_EVERY_CELL, *(name for module in modules for name in _BY_MODULE.get(module, ()))}


def set_variables(names: Collection[str]) -> list[str]:
    """Those that have one of these names, or count under one of these prefixes."""
    prefixes = tuple(name[:-1] for name in names if name.endswith("*"))
    return sorted(n for n in os.environ if n in names or (n.startswith(prefixes) and _counts(n)))


def variable_conditions(names: Collection[str], own: Collection[str] = ()) -> Iterator[str]:
    """`own` has those that the cell's source names."""
    names = {*own, *(name for name in names if not re.fullmatch(_INCIDENTAL_TO_LIBRARIES, name))}
    wide = {name for name in names if name.endswith("*")}
    yield from (f"env:{name}" for name in wide)
    prefixes = tuple(name[:-1] for name in wide)
    alone = (name for name in names if not name.startswith(prefixes) and _counts(name))
    masker = Masker()
    for name in {*alone, *set_variables(wide)}:
        # Any hash lets a reader test guesses. And a token that is renewed changes no result.
        is_secret = name in os.environ and masker.holds_secret(
            os.fsencode(f"{name}={os.environ[name]}")
        )
        yield f"secret:{name}" if is_secret else f"env:{name}"


@contextlib.contextmanager
def with_variables(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _counts(name: str) -> bool:
    is_plain = name.isascii() and name.isprintable()
    return is_plain and not (re.fullmatch(_INCIDENTAL, name) or MACHINE_VARIABLES.fullmatch(name))
