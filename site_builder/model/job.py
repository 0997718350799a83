"""A job: all that is needed to run one cell on any machine, with no checkout."""

import fnmatch
import posixpath
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from site_builder.model.machine import DEVICE_VARIABLE, Machine
from site_builder.model.page import CellKey, CellSettings
from site_builder.support.digests import digest_value

Digest = Annotated[str, msgspec.Meta(pattern=r"\Asha256:[0-9a-f]{64}\Z")]
if TYPE_CHECKING:
    Content = bytes | Path
else:
    Content = Any  # msgspec refuses that union. On the way to another machine, bundles hold none.
HARNESS = "kernels-benchmark-tools"
HARNESS_MODULE = "kernels_benchmark_tools"
ELSEWHERE = "_project/"
"""Starts the name of an artifact that lies outside the script's folder."""
_DOCS_AND_TESTS = re.compile(
    r"""(?ix)
      (?:docs?|tests?)/.* | [^/]+\.(?:md|rst) | mkdocs\.yml
    | (?:readme|changelog|licen[cs]e(?:-\w+)?)(?:\.txt)?
    | .*/readme\.(?:md|rst) | .*/tests?/test_\w+\.py
    """
)


class File(msgspec.Struct, frozen=True, omit_defaults=True):
    digest: Digest
    size: int
    private: bool = False
    """Hashed, but never stored or published."""
    executable: bool = False


class LocalSource(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A path dependency, or a folder of wheels that the header names as an index."""

    name: str
    """The distribution's name; empty for an index."""
    path: str
    """From the project's root. It may start with `..`."""
    files: dict[str, File]
    """By path below `path`. A source that is a single file has one entry, named `.`."""
    protocol: int | None = None
    """Set on the harness that the builder supplied, which counts by this and not by content."""
    check: int = 0
    """The version of that harness's check. A pass under an older one is not current."""
    published: bool = False
    """The cell's `publish` names it."""

    @property
    def code(self) -> dict[str, str]:
        """Digests by path, without a package's docs and tests, which change no result."""
        found = contents(self.files)
        if not self.name:
            return found
        return {name: found[name] for name in found if not is_doc_or_test(name)}

    def place(self, name: str) -> str:
        """The path of one of its files, from the project's root."""
        return posixpath.normpath(f"{self.path}/{name}")


class Need(msgspec.Struct, frozen=True):
    """A cell whose artifacts a job reads."""

    page: str
    cell: str
    artifacts: dict[str, File]


class RunOptions(msgspec.Struct, frozen=True, omit_defaults=True):
    """The command-line choices that can change a result."""

    overrides: tuple[str, ...] = ()
    device: str = ""
    torch_backend: str = ""
    system_env: bool = False
    workloads: tuple[str, ...] = ()


class Job(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """Paths are POSIX, from the project's root. Contents travel apart, by digest."""

    page: str
    cell: str
    script: str
    first_line: int = 1
    code_digest: Digest
    """Of the code alone: the header and the docstring do not count."""
    inputs: dict[str, File] = {}
    requires_python: str = ""
    dependencies: tuple[str, ...] = ()
    uv: dict[str, Any] = {}
    """uv's settings. `{local}/` stands before each path that is one of `local_sources`."""
    hashes: dict[str, tuple[str, ...]] = {}
    """For each requirement of its lock, those that the package's file may have."""
    local_sources: tuple[LocalSource, ...] = ()
    needs: tuple[Need, ...] = ()
    settings: CellSettings = CellSettings()
    options: RunOptions = RunOptions()

    @property
    def key(self) -> CellKey:
        return CellKey(self.page, self.cell)

    @cached_property
    def digest(self) -> str:
        """Of all that can change the result, the machine aside."""
        needs = [(need.page, need.cell, contents(need.artifacts)) for need in self.needs]
        return digest_value([self.source_digest, needs, self.options])

    @cached_property
    def source_digest(self) -> str:
        """Of what the project's own files decide."""
        sources = [(s.name, s.protocol or s.code) for s in self.local_sources]
        # Only a new run can store files that the last one withheld.
        published = sorted(source.name for source in self.published_sources)
        return digest_value(
            [
                self.code_digest,
                contents(self.inputs),
                self.requires_python,
                sorted(self.dependencies),
                self.uv,
                sources,
                sorted(self.settings.outputs),
                sorted(self.settings.env),
                self.pins_cpu,
                *published,
                *sorted(self.hashes.items()),
            ]
        )

    @property
    def check_version(self) -> int:
        return max((source.check for source in self.local_sources), default=0)

    @property
    def published_sources(self) -> list[LocalSource]:
        return [source for source in self.local_sources if source.published]

    @property
    def pins_cpu(self) -> bool:
        """The one way in which `devices` changes what a cell that runs will measure."""
        return set(self.settings.devices) == {"cpu"}

    def device_on(self, machine: Machine) -> str:
        """The device to ask the harness for. Empty leaves the choice to it."""
        usable = [device for device in self.settings.devices if device in machine.devices]
        chosen = min(usable, key=lambda device: device == "cpu", default="")
        if not chosen and self.options.torch_backend == "cpu" and "cuda" in machine.devices:
            chosen = "cpu"
        return self.options.device or machine.variables.get(DEVICE_VARIABLE) or chosen

    def artifact_name(self, path: str) -> str:
        inside = posixpath.join(posixpath.dirname(self.script), "")
        return path.removeprefix(inside) if path.startswith(inside) else ELSEWHERE + path

    def artifact_path(self, name: str) -> str:
        if name.startswith(ELSEWHERE):
            return name.removeprefix(ELSEWHERE)
        return posixpath.join(posixpath.dirname(self.script), name)

    def outputs_naming(self, artifact: str) -> list[str]:
        """The entries of `outputs` that name it, or its folder, or match it."""
        folder = posixpath.dirname(self.script) or "."
        name = posixpath.relpath(self.artifact_path(artifact), folder)
        return [
            entry
            for entry in map(posixpath.normpath, self.settings.outputs)
            if f"{name}/".startswith(f"{entry}/") or fnmatch.fnmatchcase(name, entry)
        ]

    def files(self) -> dict[str, File]:
        """Every file that the job reads besides its script, by a name to show."""
        found = dict(self.inputs)
        for source in self.local_sources:
            for name, file in source.files.items():
                found[source.path if name == "." else f"{source.path}/{name}"] = file
        for need in self.needs:
            for name, file in need.artifacts.items():
                found[f"{need.page}:{need.cell}/{name}"] = file
        return found

    def own_files(self) -> dict[str, File]:
        """The project's files that can change its result, besides its script, by path."""
        found = dict(self.inputs)
        for source in self.local_sources:
            if not source.protocol:
                for name in source.code:
                    found[source.place(name)] = source.files[name]
        return found

    def is_in_harness(self, path: str) -> bool:
        """A package at the project's root holds the harness's files too."""
        return any(
            path.startswith(f"{source.path}/") and path[len(source.path) + 1 :] in source.files
            for source in self.local_sources
            if source.name == HARNESS
        )

    def shown_files(self) -> dict[str, File]:
        """Its inputs and its published packages' code, by path. The harness would bury them."""
        found = {s.place(name): s.files[name] for s in self.published_sources for name in s.code}
        found |= self.inputs
        return {path: file for path, file in found.items() if not self.is_in_harness(path)}

    def private_files(self) -> dict[str, File]:
        groups = [self.inputs, *(source.files for source in self.local_sources)]
        groups += [need.artifacts for need in self.needs]
        if not any(file.private for files in groups for file in files.values()):
            return {}
        return {name: file for name, file in self.files().items() if file.private}


class Bundle(msgspec.Struct, frozen=True, kw_only=True):
    """A job with its contents, and with whatever is too secret to store."""

    job: Job
    code: str
    contents: dict[str, Content]
    """By digest, for each of `job.files()`. Small files are bytes; large ones are paths."""
    secrets: dict[str, str] = {}
    """The true text of each value in `job` that was masked, by its masked form."""
    timeout: float
    pins: dict[str, str] = {}
    """Exact versions to install, in the form of `Run.packages`."""
    upgrade: str = ""
    """Names the `--upgrade` build, which resolves each environment anew, once."""
    unless_packages: dict[str, str] | None = None
    """Do not run if these turn out to be the installed versions."""
    commits: dict[str, str] = {}
    """What its last run took from the Hub. Only running it shows whether a branch has moved."""
    conditions: dict[str, str] = {}
    """For a match: those of its run, which must hold where it plays."""
    root: str = ""
    """The project's folder, in which the cell may open files by their absolute paths."""

    def read(self, file: File) -> bytes:
        content = self.contents[file.digest]
        return content if isinstance(content, bytes) else content.read_bytes()


def is_doc_or_test(path: str) -> bool:
    """`path` is from the top of a package."""
    return bool(_DOCS_AND_TESTS.fullmatch(path))


def contents(files: dict[str, File]) -> dict[str, str]:
    return {name: file.digest for name, file in files.items()}


def withhold_files(job: Job, digests: set[str]) -> Job:
    replace = msgspec.structs.replace

    def hide(files: dict[str, File]) -> dict[str, File]:
        return {n: replace(f, private=True) if f.digest in digests else f for n, f in files.items()}

    sources = tuple(
        source if source.name == HARNESS else replace(source, files=hide(source.files))
        for source in job.local_sources
    )
    needs = tuple(replace(need, artifacts=hide(need.artifacts)) for need in job.needs)
    return replace(job, inputs=hide(job.inputs), local_sources=sources, needs=needs)
