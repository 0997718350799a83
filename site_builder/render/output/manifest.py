"""The list of files that the builder wrote, kept in the output folder with one entry a line.

An entry is appended before its file is written, so a build that is killed leaves no file
unlisted. It holds the file's digest, so a damaged entry matches no file and can delete none.
"""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from site_builder.support.files import is_safe_name

MANIFEST = ".site-builder.jsonl"
PARTIAL = ".site-builder.partial"


class ManifestEntry(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    name: str
    digest: str
    key: str = ""
    """A digest of what the file was drawn from."""
    parts: tuple[str, ...] = ()
    """Other files that were written while it was drawn, such as its charts."""
    note: str = ""
    """What its drawer wants back when it is not drawn again."""


_decode = msgspec.json.Decoder(ManifestEntry).decode
_encode = msgspec.json.Encoder().encode


def is_publishable(name: str) -> bool:
    """Whether a name stays inside the output folder, and out of git's files and our own."""
    folded = name.casefold()
    reserved = folded in (MANIFEST, PARTIAL) or ".git" in folded.split("/")
    return is_safe_name(name) and not reserved


def read_entries(path: Path) -> dict[str, list[ManifestEntry]]:
    """Every sound entry. After a killed build a file has several, and matches at most one."""
    entries: dict[str, list[ManifestEntry]] = {}
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        try:
            entry = _decode(line.decode("utf-8-sig"))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            continue
        if is_publishable(entry.name):
            entries.setdefault(entry.name, []).append(entry)
    return entries


def encode_entries(entries: Iterable[ManifestEntry]) -> bytes:
    """Each line starts with its line break, so that it can follow a line that was cut short."""
    return b"".join(b"\n" + _encode(entry) for entry in entries)
