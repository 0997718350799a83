"""Finding KernelIndex's manifests in files, and following the digests between them."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from site_builder.errors import SourceError
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile, Name
from site_builder.formats.kernelindex_identity import API_VERSION, digest
from site_builder.model.job import Digest
from site_builder.store.record_fields import Object

_ROLES = {
    "SoftwareProject": "project",
    "OperationSpec": "operation",
    "WorkloadCase": "workload",
    "WorkloadSuite": "workload",
    "ImplementationRevision": "implementation",
    "BenchmarkProtocol": "protocol",
    "ExecutionEnvironment": "environment",
    "BenchmarkRun": "run",
}
# A run's record, a submission's bundle and a page of the API hold manifests under these keys.
_HOLDERS = (
    *("projects", "operations", "workloads", "implementations", "runs"),
    *("manifest", "run", "protocol", "environment", "operation", "workload", "implementation"),
)
_CHANGED = "One of the two was changed. Fetch the file again."


class Manifest:
    def __init__(self, entry: FileEntry, holder: FileEntry | None = None) -> None:
        """`holder` is the object that holds it, such as a run's record."""
        self.entry, self.holder = entry, holder
        if (version := entry.get("apiVersion", str)) != API_VERSION:
            cause = f"its apiVersion is `{version}`; this version reads `{API_VERSION}`"
            raise entry.error(cause, "Upgrade site-builder.")
        self.kind: str = entry.get("kind", str)
        self.role = _ROLES.get(self.kind, "")
        self.name: str = entry.get("metadata.name", Name)
        self.title = entry.text("metadata.title").strip() or self.name
        self.labels: dict[str, str] = entry.get("metadata.labels", dict[str, str], {})
        self.references = set(_digests(entry.get("spec", Object)))
        self.spec = entry.child("spec")
        try:
            self.digest = digest(entry.value)
        except ValueError as error:
            raise entry.error(str(error)) from None


def _digests(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for child in value.values():
            yield from _digests(child)
    elif isinstance(value, str) and value.startswith("sha256:"):
        yield value


def recognises(entry: FileEntry) -> bool:
    return any(str(each.value["apiVersion"]).startswith("kernelindex.") for each, _ in _find(entry))


def _find(
    entry: FileEntry, holder: FileEntry | None = None
) -> Iterator[tuple[FileEntry, FileEntry | None]]:
    if entry.has("apiVersion"):
        yield entry, holder
    elif isinstance(entry.value, list):
        for item in entry.items():
            yield from _find(item)
    else:
        for key in filter(entry.has, _HOLDERS):
            yield from _find(entry.child(key), entry)


def _read_all(file: ForeignFile) -> Iterator[Manifest]:
    for entry in file.entries:
        if not recognises(entry):
            raise entry.error("it holds no KernelIndex manifest")
        # A run with a mistyped key or kind would otherwise be passed over in silence.
        for item in entry.each("runs"):
            run = Manifest(item.child("run") if item.has("run") else item)
            if run.role != "run":
                raise run.entry.error(f"its kind is `{run.kind}`, and not `BenchmarkRun`")
        yield from (Manifest(*found) for found in _find(entry))


class Catalogue:
    """The manifests of the files that are imported together."""

    def __init__(self, files: Iterable[ForeignFile]) -> None:
        manifests: list[Manifest] = []
        for file in files:
            # `runs` raises the error again, when that file's turn comes.
            with contextlib.suppress(SourceError):
                manifests += list(_read_all(file))
        self._by_digest: dict[str, dict[str, Manifest]] = defaultdict(dict)
        for manifest in manifests:
            self._by_digest[manifest.digest].setdefault(manifest.entry.shown, manifest)
        used = {target for manifest in manifests for target in manifest.references}
        self._unused = [manifest for manifest in manifests if manifest.digest not in used]
        self._projects = {each.name: each for each in manifests if each.role == "project"}

    def runs(self, file: ForeignFile) -> list[dict[str, Manifest]]:
        """Each with all that it refers to, by role."""
        return [self._linked(each) for each in _read_all(file) if each.role == "run"]

    def _linked(self, run: Manifest) -> dict[str, Manifest]:
        """A published record may have only its protocol and its environment."""
        linked = {"run": run}
        for role in ("protocol", "environment"):
            linked[role] = self._require(run, role)
        for role in ("workload", "implementation"):
            linked |= self._follow(run, f"{role}Digest", role)
        implementation = linked.get("implementation")
        if "workload" in linked:
            linked |= self._follow(linked["workload"], "operationSpecDigest", "operation")
        elif implementation:
            linked |= self._follow(implementation, "operation.specDigest", "operation")
        holder = implementation.holder if implementation else None
        if holder and (project := self._projects.get(str(holder.value.get("projectSlug")))):
            linked["project"] = project
        return linked

    def _require(self, run: Manifest, role: str) -> Manifest:
        """The one beside the run, or else any with that digest."""
        wanted = run.spec.get(f"{role}Digest", Digest)
        if run.holder and run.holder.has(role):
            beside = Manifest(run.holder.child(role))
            if (beside.digest, beside.role) != (wanted, role):
                cause = f"its digest is {beside.digest}, but the run's {role}Digest is {wanted}"
                raise beside.entry.error(cause, _CHANGED)
            return beside
        if found := self._follow(run, f"{role}Digest", role):
            return found[role]
        remedy = f"Give the file that holds the {role} in the same command."
        raise run.entry.error(f"no manifest has its {role}Digest, {wanted}", remedy)

    def _follow(self, user: Manifest, path: str, role: str) -> dict[str, Manifest]:
        """Empty if it was not given. One that nothing refers to is taken for a changed copy."""
        wanted = user.spec.get(path, Digest)
        copies = self._by_digest.get(wanted, {})
        found = copies.get(user.entry.shown) or next(iter(copies.values()), None)
        if found and found.role == role:
            return {role: found}
        for other in self._unused:
            together = other.entry.shown == user.entry.shown or not user.entry.place
            if other.role in (role, "") and other.kind != "WorkloadSuite" and together:
                cause = (
                    f"it refers to the {role} {wanted}, "
                    f"but the {other.kind} `{other.name}` has the digest {other.digest}"
                )
                raise user.entry.error(cause, _CHANGED)
        return {}
