"""Giving a job its environment: a shared one for its dependencies, and a layer for local code."""

import contextlib
import heapq
import os
import platform
import shutil
import sys
import sysconfig
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import msgspec

from site_builder.execute import environments, installed
from site_builder.execute.conditions import BUILD_VARIABLES, Conditions, variable_conditions
from site_builder.execute.interface import ReportProgress
from site_builder.execute.machine.programs import ask, default_compilers, other_python_version
from site_builder.execute.reads import built_from, read_headers
from site_builder.execute.stage import stage_sources
from site_builder.execute.uv import HASHES, InstallError, Uv
from site_builder.model.job import HARNESS, HARNESS_MODULE, Bundle
from site_builder.support import locks
from site_builder.support.digests import short_digest
from site_builder.support.files import read_cached, write_cached
from site_builder.support.masking import Masker
from site_builder.support.uv import python_request, resolution_variables

_PRINT_VERSION = "import sys; print(sys.version.split()[0])"


class PythonEnvironment(msgspec.Struct, frozen=True):
    python: Path
    version: str
    packages: dict[str, str]
    """Local packages are left out: the job holds their files."""
    log: bytes
    conditions: dict[str, str] = {}
    """What its local packages were built from, beyond the job's files."""
    venv: Path | None = None
    layer: Path | None = None


class _Installed(msgspec.Struct, frozen=True, kw_only=True):
    """What a folder of packages keeps in its file `READY`, once it is whole."""

    log: bytes
    irregular: list[str]
    """Packages whose files differ from their own list even when they are fresh."""
    conditions: dict[str, str]
    """For native code, its compilers, variables and headers; for a `file:` URL, its content."""


class _Generation(_Installed, frozen=True, kw_only=True):
    name: str
    version: str
    packages: dict[str, str]
    local: dict[str, str]
    fingerprint: str
    upgrade: str


@dataclass
class Provisioner:
    _bundle: Bundle
    _conditions: Conditions
    _cache: Path
    _scratch: Path
    _report: ReportProgress
    _cancel: threading.Event

    def provide(self) -> contextlib.AbstractContextManager[PythonEnvironment]:
        self._job, self._environments = self._bundle.job, self._cache / environments.FOLDER
        return self._system() if self._job.options.system_env else self._isolated()

    @cached_property
    def _local_root(self) -> Path:
        # uv knows a path dependency by its path, so a new path is what stops it reusing a wheel.
        return stage_sources(self._bundle, self._scratch / "sources")

    def _uv(self, paths: dict[Path, str], pins: dict[str, str]) -> Uv:
        paths |= {self._local_root: "", self._scratch: "<scratch>", self._cache: "<cache>"}
        paths |= {Path(sys.prefix): "<builder>", Path.home(): "~"}
        names = {str(path): name for path, name in paths.items()}
        masker = Masker(paths=names | {f"file://{self._local_root}": ""})
        uv = Uv(self._scratch / "uv", masker, partial(self._report, "uv"), self._cancel)
        uv.write_project(self._bundle, self._local_root, pins)
        return uv

    @contextlib.contextmanager
    def _isolated(self) -> Iterator[PythonEnvironment]:
        request = python_request(self._job.requires_python)
        is_ours = request == sys.executable
        python = [sys.base_prefix, platform.python_version()] if is_ours else request
        resolution = short_digest([python, resolution_variables(), self._bundle.pins], 16)
        folder = self._environments / f"{environments.dependencies_name(self._job)}-{resolution}"
        with contextlib.ExitStack() as held:
            with locks.hold(folder, cancel=self._cancel):
                ready = self._generation(folder, request)
                generation = folder / ready.name
                held.enter_context(locks.hold(generation, shared=True))
                venv = generation / "venv"
                facts = ready.version, ready.packages, ready.log, ready.conditions
                base = PythonEnvironment(venv / "bin/python", *facts, venv)
                environment = self._with_layer(base, generation, ready.local)
            yield environment

    @contextlib.contextmanager
    def _system(self) -> Iterator[PythonEnvironment]:
        if (found := self._conditions.system) is None:
            raise InstallError("--system-env found no working `python` on PATH. Put one there.")
        # A local package is compiled against the system's packages, so they count too.
        folder = self._environments / f"system-{short_digest(found, 16)}"
        paths = {source.name: source.path for source in self._job.local_sources if source.name}
        note = b"--system-env: the cell ran in the Python on PATH. Nothing was resolved.\n"
        base = PythonEnvironment(Path(found.python), found.version, found.packages, note)
        with locks.hold(folder / "0", shared=True):
            with locks.hold(folder, cancel=self._cancel):
                environment = self._with_layer(base, folder / "0", paths)
            yield environment

    def _generation(self, folder: Path, request: str) -> _Generation:
        ready = read_cached(folder / environments.READY, _Generation)
        pins = self._bundle.pins
        if (
            ready
            and self._bundle.upgrade in ("", ready.upgrade)
            and (request == sys.executable or ready.version == other_python_version(request))
            # A package that was edited may ask for others.
            and self._hold(ready.conditions)
        ):
            if _is_intact(folder / ready.name / "venv", ready):
                return ready
            # A cell changed it, or it is damaged. The next one gets the same versions.
            pins = ready.packages
        ready = self._create(folder / os.urandom(4).hex(), request, pins)
        write_cached(folder / environments.READY, ready)
        for other in folder.iterdir():
            if other.is_dir() and other.name != ready.name and locks.is_free(other):
                shutil.rmtree(other, ignore_errors=True)
        return ready

    def _create(self, generation: Path, request: str, pins: dict[str, str]) -> _Generation:
        self._report("stage", "installing")
        venv = generation / "venv"
        python = ["--python", str(venv / "bin/python")]
        uv = self._uv({venv: "<env>"}, pins)
        with _removed_on_failure(generation):
            uv.run("venv", "--no-project", f"--python={request}", venv)
            folder = _site_packages(venv)
            if self._job.dependencies:
                backend = self._job.options.torch_backend
                choices = [f"--torch-backend={backend}"] if backend else []
                if self._job.hashes:
                    choices += ["--constraints", HASHES, "--verify-hashes"]
                if self._bundle.upgrade:
                    choices.append("--refresh")
                _install(uv, [*python, *choices, "-r", "pyproject.toml"], folder)
            packages, local = installed.list_packages(folder, self._local_root)
            places = {name: self._place(path) for name, path in local.items()}
            outside = {n: p for n, p in places.items() if not p.is_relative_to(self._scratch)}
            if outside:
                # uv keeps the wheel that it built until the package's metadata changes.
                again = (f"{name} @ {path.as_uri()}" for name, path in outside.items())
                uv.run("pip", "install", *python, "--no-deps", "--reinstall", *again)
            local = {name: path for name, path in local.items() if name not in outside}
            if local:
                uv.run("pip", "uninstall", "--quiet", *python, *local)
            version, fault = ask([python[1], "-ISc", _PRINT_VERSION])
            if fault:
                message = f"The environment's Python {fault.rstrip('.')}. Build again."
                raise InstallError(message, bytes(uv.log))
        with contextlib.suppress(OSError):
            installed.borrow_bytecode(folder, self._most_alike(folder))
        return _Generation(
            name=generation.name,
            log=bytes(uv.log),
            version=version.strip(),
            packages={name: version for name, version in packages.items() if name not in local},
            local=local,
            fingerprint=installed.fingerprint(folder),
            upgrade=self._bundle.upgrade,
            irregular=installed.damaged_packages(folder),
            conditions=self._conditions.observe(f"file:{path}" for path in outside.values()),
        )

    def _most_alike(self, ours: Path) -> list[Path]:
        """Of the cache's folders of packages and our own, those with most releases in common."""
        releases = {path.name for path in ours.glob("*.dist-info")}
        others = set(self._environments.glob("*/*/venv/lib/*/site-packages")) - {ours}
        others.add(Path(sysconfig.get_path("purelib")))
        alike = {other: sum((other / name).exists() for name in releases) for other in others}
        return heapq.nlargest(2, filter(alike.get, alike), key=alike.__getitem__)

    def _place(self, path: str) -> Path:
        return Path(os.path.normpath(self._local_root / path))

    def _hold(self, conditions: dict[str, str]) -> bool:
        return self._conditions.observe(conditions) == conditions

    def _with_layer(
        self, base: PythonEnvironment, generation: Path, paths: dict[str, str]
    ) -> PythonEnvironment:
        """Local packages are installed apart, so that an edit spares torch."""
        if not paths:
            return base
        layer = generation / "layers" / environments.layer_name(self._job)
        ready = read_cached(layer / environments.READY, _Installed)
        # It holds the code that is measured, and is small enough to read before every job.
        irregular = partial(installed.damaged_packages, layer, by_digest=True)
        if not (ready and self._hold(ready.conditions) and irregular() == ready.irregular):
            self._report("stage", "installing local packages")
            shutil.rmtree(layer, ignore_errors=True)
            uv = self._uv({layer: "<env>", generation / "venv": "<env>"}, {})
            with _removed_on_failure(layer):
                self._install_local(layer, uv, base.python, paths)
            built = self._toolchain(layer, uv)
            ready = _Installed(log=bytes(uv.log), irregular=irregular(), conditions=built)
            write_cached(layer / environments.READY, ready)
        log, conditions = base.log + ready.log, ready.conditions | base.conditions
        return msgspec.structs.replace(base, layer=layer, log=log, conditions=conditions)

    def _toolchain(self, layer: Path, uv: Uv) -> dict[str, str]:
        if not any(layer.rglob("*.so")):
            return {}
        compilers = (f"compiler:{command}" for command in default_compilers())
        headers = built_from(read_headers(uv.headers), self._cache)
        return self._conditions.observe(
            [*compilers, *variable_conditions(BUILD_VARIABLES), *headers]
        )

    def _install_local(self, layer: Path, uv: Uv, python: Path, paths: dict[str, str]) -> None:
        offline = self._job.options.system_env
        built = []
        for name, path in paths.items():
            folder = self._place(path)
            # The harness is plain Python, and a machine with no network has no build back end.
            if offline and name == HARNESS and (folder / HARNESS_MODULE).is_dir():
                shutil.copytree(folder / HARNESS_MODULE, layer / HARNESS_MODULE)
            else:
                # By name, or uv would not apply the build settings that a header gives for it.
                built.append(f"{name} @ {folder.as_uri()}")
        if built:
            choices = ["--python", str(python), "--no-deps", "--target", str(layer)]
            if offline:
                choices.append("--no-build-isolation")
            _install(uv, [*choices, *built], layer, by_digest=True)


def _install(uv: Uv, arguments: list[str], folder: Path, *, by_digest: bool = False) -> None:
    """uv links equal files to one copy in its cache, so even a fresh build can arrive damaged."""
    install = ["pip", "install", *arguments]
    uv.run(*install)
    if damaged := installed.damaged_packages(folder, by_digest=by_digest):
        uv.run(*install, "--no-cache", *(f"--reinstall-package={name}" for name in damaged))


@contextlib.contextmanager
def _removed_on_failure(folder: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _is_intact(venv: Path, ready: _Generation) -> bool:
    folder = _site_packages(venv)
    with contextlib.suppress(OSError):
        if (venv / "bin/python").exists() and installed.fingerprint(folder) == ready.fingerprint:
            return installed.damaged_packages(folder) == ready.irregular
    return False


def _site_packages(venv: Path) -> Path:
    return next(venv.glob("lib/*/site-packages"), venv / "lib/site-packages")
