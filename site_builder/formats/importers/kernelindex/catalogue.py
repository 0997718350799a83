"""Finding the manifests in files, and following the digests between them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from site_builder.errors import SourceError
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile, Name
from site_builder.formats.kernelindex_identity import API_VERSION, digest
from site_builder.store.record_fields import Object

RUN, PROJECT, OPERATION = "BenchmarkRun", "SoftwareProject", "OperationSpec"
PROTOCOL, ENVIRONMENT = "BenchmarkProtocol", "ExecutionEnvironment"
WORKLOAD, IMPLEMENTATION = "WorkloadCase", "ImplementationRevision"

# A run's record, a submission's bundle and a page of the API hold manifests under these keys.
_HOLDERS = (
    *("projects", "operations", "workloads", "implementations", "runs"),
    *("manifest", "run", "protocol", "environment", "operation", "workload", "implementation"),
)
_CHANGED = "One of the two was changed. Fetch the file again."


class KernelIndexAuthor(msgspec.Struct):
    name: str = ""
    github: str = ""


class KernelIndexMetadata(msgspec.Struct, rename="camel"):
    name: Name
    title: str = ""
    labels: dict[str, str] = {}
    authors: list[KernelIndexAuthor] = []
    source_refs: list[dict[str, str]] = []


class _KernelIndexEnvelope(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: KernelIndexMetadata
    spec: Object


class KernelIndexManifest(msgspec.Struct, frozen=True):
    entry: FileEntry
    holder: FileEntry | None
    """The object that holds it, such as a run's record."""
    kind: str
    metadata: KernelIndexMetadata
    digest: str

    @property
    def spec(self) -> FileEntry:
        return self.entry.child("spec")


def recognises(entry: FileEntry) -> bool:
    return any(
        str(found.value["apiVersion"]).startswith("kernelindex.") for found, _ in _find(entry)
    )


def _find(
    entry: FileEntry, holder: FileEntry | None = None
) -> Iterator[tuple[FileEntry, FileEntry | None]]:
    if entry.has("apiVersion"):
        yield entry, holder
    elif isinstance(entry.value, list):
        for item in entry.items():
            yield from _find(item)
    elif isinstance(entry.value, dict):
        for key in _HOLDERS:
            if key in entry.value:
                yield from _find(entry.child(key), entry)


def read_manifest(entry: FileEntry, holder: FileEntry | None = None) -> KernelIndexManifest:
    envelope = entry.parse(_KernelIndexEnvelope)
    if envelope.api_version != API_VERSION:
        cause = f"its apiVersion is `{envelope.api_version}`; this version reads `{API_VERSION}`"
        raise entry.error(cause, "Upgrade site-builder.")
    try:
        return KernelIndexManifest(
            entry, holder, envelope.kind, envelope.metadata, digest(entry.value)
        )
    except ValueError as error:
        raise entry.error(str(error)) from None


def _read_all(file: ForeignFile) -> list[KernelIndexManifest]:
    for entry in file.entries:
        if not recognises(entry):
            raise entry.error("it holds no KernelIndex manifest")
        if entry.has("runs"):
            # A run with a mistyped key would otherwise be passed over in silence.
            for item in entry.child("runs").items():
                read_manifest(item.child("run") if item.has("run") else item)
    return [read_manifest(*found) for entry in file.entries for found in _find(entry)]


class ManifestCatalogue:
    """The manifests of the files that are imported together."""

    def __init__(self, files: Iterable[ForeignFile]) -> None:
        self._files: dict[ForeignFile, list[KernelIndexManifest] | SourceError] = {}
        self._by_digest: dict[str, dict[str, KernelIndexManifest]] = defaultdict(dict)
        manifests: list[KernelIndexManifest] = []
        for file in files:
            try:
                found = _read_all(file)
            except SourceError as error:
                self._files[file] = error
            else:
                self._files[file] = found
                manifests += found
        for manifest in manifests:
            self._by_digest[manifest.digest].setdefault(manifest.entry.shown, manifest)
        used = {target for manifest in manifests for target in _digests(manifest.spec.value)}
        self._unused = [manifest for manifest in manifests if manifest.digest not in used]
        self.projects = {m.metadata.name: m for m in manifests if m.kind == PROJECT}

    def runs(self, file: ForeignFile) -> list[KernelIndexManifest]:
        found = self._files[file]
        if isinstance(found, SourceError):
            raise found
        return [manifest for manifest in found if manifest.kind == RUN]

    def require(self, run: KernelIndexManifest, key: str, kind: str) -> KernelIndexManifest:
        """A run's protocol or environment: the one beside it, or else any with that digest."""
        wanted = run.spec.value[f"{key}Digest"]
        if run.holder and run.holder.has(key):
            beside = read_manifest(run.holder.child(key))
            if (beside.digest, beside.kind) != (wanted, kind):
                cause = f"its digest is {beside.digest}, but the run's {key}Digest is {wanted}"
                raise beside.entry.error(cause, _CHANGED)
            return beside
        if found := self.follow(run, wanted, kind):
            return found
        remedy = f"Give the file that holds the {key} in the same command."
        raise run.entry.error(f"no {kind} has its {key}Digest, {wanted}", remedy)

    def follow(
        self, user: KernelIndexManifest, wanted: str, *kinds: str
    ) -> KernelIndexManifest | None:
        """None if it was not given. One that nothing refers to is taken for a changed copy."""
        copies = self._by_digest.get(wanted, {})
        found = copies.get(user.entry.shown) or next(iter(copies.values()), None)
        if found and found.kind in kinds:
            return found
        for other in self._unused:
            together = other.entry.shown == user.entry.shown or not user.entry.place
            if other.kind == kinds[0] and together:
                cause = (
                    f"it refers to the {other.kind} {wanted}, "
                    f"but `{other.metadata.name}` has the digest {other.digest}"
                )
                raise user.entry.error(cause, _CHANGED)
        return None


def _digests(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for child in value.values():
            yield from _digests(child)
    elif isinstance(value, str) and value.startswith("sha256:"):
        yield value
