"""Finding the manifests in files, and following the digests between them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from site_builder.errors import SourceError
from site_builder.formats.importers.documents import Document, Entry, Name, Object
from site_builder.formats.kernelindex.identity import API_VERSION, digest

RUN, PROJECT, OPERATION = "BenchmarkRun", "SoftwareProject", "OperationSpec"
PROTOCOL, ENVIRONMENT = "BenchmarkProtocol", "ExecutionEnvironment"
WORKLOAD, IMPLEMENTATION = "WorkloadCase", "ImplementationRevision"

# A run's record, a submission's bundle and a page of the API hold manifests under these keys.
_HOLDERS = (
    *("projects", "operations", "workloads", "implementations", "runs"),
    *("manifest", "run", "protocol", "environment", "operation", "workload", "implementation"),
)
_CHANGED = "One of the two was changed. Fetch the file again."


class Author(msgspec.Struct):
    name: str = ""
    github: str = ""


class Metadata(msgspec.Struct, rename="camel"):
    name: Name
    title: str = ""
    labels: dict[str, str] = {}
    authors: list[Author] = []
    source_refs: list[dict[str, str]] = []


class _Envelope(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: Metadata
    spec: Object


class Manifest(msgspec.Struct, frozen=True):
    entry: Entry
    holder: Entry | None
    """The object that holds it, such as a run's record."""
    kind: str
    metadata: Metadata
    digest: str

    @property
    def spec(self) -> Entry:
        return self.entry.child("spec")


def recognises(entry: Entry) -> bool:
    return any(
        str(found.value["apiVersion"]).startswith("kernelindex.") for found, _ in _find(entry)
    )


def _find(entry: Entry, holder: Entry | None = None) -> Iterator[tuple[Entry, Entry | None]]:
    if entry.has("apiVersion"):
        yield entry, holder
    elif isinstance(entry.value, list):
        for index in range(len(entry.value)):
            yield from _find(entry.child(index))
    elif isinstance(entry.value, dict):
        for key in _HOLDERS:
            if key in entry.value:
                yield from _find(entry.child(key), entry)


def read_manifest(entry: Entry, holder: Entry | None = None) -> Manifest:
    envelope = entry.parse(_Envelope)
    if envelope.api_version != API_VERSION:
        cause = f"its apiVersion is `{envelope.api_version}`; this version reads `{API_VERSION}`"
        raise entry.error(cause, "Upgrade site-builder.")
    try:
        return Manifest(entry, holder, envelope.kind, envelope.metadata, digest(entry.value))
    except ValueError as error:
        raise entry.error(str(error)) from None


def _read_all(document: Document) -> list[Manifest]:
    for entry in document.entries:
        if not recognises(entry):
            raise entry.error("it holds no KernelIndex manifest")
        for index in range(len(entry.child("runs").parse(list[Any])) if entry.has("runs") else 0):
            item = entry.child("runs").child(index)
            read_manifest(item.child("run") if item.has("run") else item)
    return [read_manifest(*found) for entry in document.entries for found in _find(entry)]


class Catalogue:
    """The manifests of the files that are imported together."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self._files: dict[Document, list[Manifest] | SourceError] = {}
        self._by_digest: dict[str, dict[str, Manifest]] = defaultdict(dict)
        for document in documents:
            try:
                self._files[document] = _read_all(document)
            except SourceError as error:
                self._files[document] = error
        manifests = [m for found in self._files.values() if isinstance(found, list) for m in found]
        for manifest in manifests:
            self._by_digest[manifest.digest].setdefault(manifest.entry.shown, manifest)
        used = {found for manifest in manifests for found in _digests(manifest.spec.value)}
        self._unused = [manifest for manifest in manifests if manifest.digest not in used]
        self.projects = {m.metadata.name: m for m in manifests if m.kind == PROJECT}

    def runs(self, document: Document) -> list[Manifest]:
        found = self._files[document]
        if isinstance(found, SourceError):
            raise found
        return [manifest for manifest in found if manifest.kind == RUN]

    def require(self, run: Manifest, key: str, kind: str) -> Manifest:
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

    def follow(self, user: Manifest, wanted: str, *kinds: str) -> Manifest | None:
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
