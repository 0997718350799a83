"""Looking up the present value of a run's conditions, and saying which variables are among them.

`model/conditions.py` lists their kinds.
"""

import contextlib
import hashlib
import os
import re
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from site_builder import limits
from site_builder.errors import SourceError
from site_builder.execute.machine import programs
from site_builder.execute.machine.host import MACHINE_VARIABLES
from site_builder.model.conditions import SET, UNSET
from site_builder.model.job import Bundle, Job
from site_builder.support.digests import digest_file, digest_value, hex_of, short_digest
from site_builder.support.files import is_recent, read_cached, write_cached
from site_builder.support.masking import MASK, Masker, home_masker
from site_builder.support.uv import python_request

_LENGTH = 16
_GUESSABLE_BYTES = 256
_QUICK_BYTES = 1 << 17
_NOT_OF_A_PACKAGE = ("build", "results", "output")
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


def condition_names(job: Job, compilers: Iterable[str]) -> list[str]:
    """Those that a run of this job has, whatever it read, if those compilers were used."""
    names = [f"env:{name}" for name in job.settings.env]
    names += [f"compiler:{command}" for command in compilers]
    if job.options.system_env:
        names += ["system", "env:PYTHONPATH"]
    elif python_request(job.requires_python) != sys.executable:
        names.append(f"python:{job.requires_python}")
    return names


class Conditions:
    """Files are looked at each time, and the rest once, so make one for each build."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._known: dict[object, str] = {}

    @cached_property
    def system(self) -> programs.SystemPython | None:
        return programs.system_python()

    def observe(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self._known.get(name) or self._look_up(name) for name in names}

    def require(self, bundle: Bundle) -> None:
        """That a contender finds what its run did."""
        now = self.observe(bundle.conditions)
        if name := next((name for name in now if now[name] != bundle.conditions[name]), None):
            subject = now[name] if name.startswith("absent:") else name.split(":", 1)[-1]
            shown = home_masker(bundle.root).mask(subject)
            remedy = "Build again. On a cluster, first make it the same on every node."
            raise SourceError(bundle.job.script, f"{shown} is not as it was in its run.", remedy)

    def alias(self, name: str, ending: str = "") -> str:
        """For a condition whose path must not be published. Only this machine can look it up."""
        kind, _, path = name.partition(":")
        alias = f"/{MASK}/{self._slow_hash(os.fsencode(path), kind)}{ending}"
        write_cached(self._alias_file(alias), path)
        return f"{kind}:{alias}"

    def _alias_file(self, alias: str) -> Path:
        return self._cache / "hashes" / short_digest(alias, 32)

    def _look_up(self, name: str) -> str:
        kind, _, subject = name.partition(":")
        if subject.startswith(f"/{MASK}/"):
            subject = read_cached(self._alias_file(subject), str) or subject
        try:
            if kind in ("file", "library"):
                return self._content(os.path.expanduser(subject))
            if kind == "listing":
                names = set(os.listdir(os.path.expanduser(subject))) - {"__pycache__"}
                return short_digest(ascii(sorted(n for n in names if n[0] != ".")), _LENGTH)
        except (OSError, ValueError):
            return UNSET
        self._known[name] = self._setting(kind, subject)
        return self._known[name]

    def _setting(self, kind: str, subject: str) -> str:
        if kind == "absent" or (kind == "env" and subject.endswith("*")):
            return " ".join(set_variables(set(subject.split()))) or UNSET
        if kind in ("env", "secret") and subject not in os.environ:
            return UNSET
        if kind == "env":
            return self._slow_hash(os.fsencode(os.environ[subject]), subject)
        if kind == "secret":
            return SET
        if kind == "installed":
            return SET if self.system and self.system.holds(subject) else UNSET
        if kind == "leads":
            name, _, folder = subject.partition("=")
            return SET if os.environ.get(name, "").startswith(folder) else UNSET
        if kind == "compiler":
            return programs.compiler_version(subject)
        if kind == "python":
            return programs.other_python_version(subject)
        if kind == "system" and self.system:
            return digest_value([self.system.version, self.system.packages, *self.system.local])
        return ""

    def _content(self, path: str) -> str:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            files = [(name, self._content(f"{path}/{name}")) for name in _package_files(path)]
            return short_digest(ascii(files), _LENGTH)
        size = status.st_size
        # The run may be a stranger's, and name a pipe or one of the kernel's endless files.
        if not stat.S_ISREG(status.st_mode) or not size:
            return "empty"
        if size > limits.INPUT_BYTES:
            return short_digest([size, status.st_mtime_ns], _LENGTH)
        if is_recent(status):
            return self._hash_file(path, size)
        version = status.st_dev, status.st_ino, size, status.st_ctime_ns
        if version not in self._known and size <= _QUICK_BYTES:
            self._known[version] = self._hash_file(path, size)
        elif version not in self._known:
            self._known[version] = self._recall(version, lambda: self._hash_file(path, size))
        return self._known[version]

    def _hash_file(self, path: str, size: int) -> str:
        if size <= _GUESSABLE_BYTES:
            return self._slow_hash(Path(path).read_bytes(), os.path.basename(path))
        return hex_of(digest_file(Path(path)))[:_LENGTH]

    def _slow_hash(self, value: bytes, name: str) -> str:
        """It is published, so each guess at the value is made costly."""

        def compute() -> str:
            return hashlib.pbkdf2_hmac("sha256", value, os.fsencode(name), 20_000).hex()[:_LENGTH]

        return self._recall([ascii(name), value], compute)

    def _recall(self, question: object, compute: Callable[[], str]) -> str:
        path = self._cache / "hashes" / short_digest(question, 32)
        if (answer := read_cached(path, str)) is None:
            answer = compute()
            write_cached(path, answer)
        return answer


def _package_files(top: str) -> Iterator[str]:
    """Without what a build leaves. Any other folder has none."""
    if not any(os.path.isfile(f"{top}/{name}") for name in ("pyproject.toml", "setup.py")):
        return
    for parent, folders, files in os.walk(top):
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith((".", "__pycache__"))
            and not name.endswith(".egg-info")
            and not (parent == top and name in _NOT_OF_A_PACKAGE)
            and not os.path.exists(f"{parent}/{name}/pyvenv.cfg")
        ]
        paths = (f"{parent}/{name}" for name in sorted(files) if not name.startswith("."))
        yield from (os.path.relpath(path, top) for path in paths if os.path.isfile(path))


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
        value = os.environ.get(name)
        is_secret = value is not None and masker.holds_secret(os.fsencode(f"{name}={value}"))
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
