"""SHA-256 digests, written `sha256:<hex>` wherever they are stored."""

import hashlib
from pathlib import Path

import msgspec

_PREFIX = "sha256:"


def digest_bytes(data: bytes) -> str:
    return _PREFIX + hashlib.sha256(data).hexdigest()


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return _PREFIX + hashlib.file_digest(file, "sha256").hexdigest()


def digest_value(value: object) -> str:
    """Digest anything that has a JSON form. The order of a mapping's keys does not count."""
    return digest_bytes(msgspec.json.encode(value, order="sorted"))


def hex_of(digest: str) -> str:
    return digest.removeprefix(_PREFIX)


def short_digest(value: object, length: int = 6) -> str:
    return hex_of(digest_value(value))[:length]
