"""The list of files that the builder wrote, kept in the output folder with one entry a line.

It says which files are ours to delete, and has no part in deciding what to draw. An entry is
appended before its file is written, so a build that is killed leaves no file unlisted. It holds
the file's digest, so a damaged entry matches no file and can delete none.
"""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from site_builder.model.site import MANIFEST
from site_builder.support.files import is_safe_name

PARTIAL = ".site-builder.partial"


class _ManifestEntry(msgspec.Struct, array_like=True, gc=False):
    """Further items on a line are ignored."""

    name: str
    digest: str


_decoder = msgspec.json.Decoder(_ManifestEntry)


def is_publishable(name: str) -> bool:
    """Whether a name stays inside the output folder, and out of git's files and our own."""
    folded = name.casefold()
    reserved = folded in (MANIFEST, PARTIAL) or ".git" in folded.split("/")
    return is_safe_name(name) and not reserved


def read_manifest(folder: Path) -> dict[str, set[str]]:
    """The digests listed for each name. A killed build leaves a name with several."""
    path = folder / MANIFEST
    if not path.is_file():
        return {}
    listed: dict[str, set[str]] = {}
    for line in path.read_text("utf-8-sig", "replace").split("\n"):
        try:
            entry = _decoder.decode(line)
        except (msgspec.DecodeError, RecursionError):
            continue
        if is_publishable(entry.name):
            listed.setdefault(entry.name, set()).add(entry.digest)
    return listed


def append_to_manifest(folder: Path, name: str, digest: str) -> None:
    # The line break comes first, because the line before may have been cut short.
    with (folder / MANIFEST).open("ab") as manifest:
        manifest.write(b"\n" + msgspec.json.encode(_ManifestEntry(name, digest)))


def encode_manifest(digests: Mapping[str, str]) -> bytes:
    entries = [_ManifestEntry(name, digests[name]) for name in sorted(digests)]
    return msgspec.json.Encoder().encode_lines(entries)
