"""Keeping secrets and local paths out of everything that is stored or published."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

import msgspec

T = TypeVar("T")

MASK = "***masked***"
_MASK = MASK.encode()
_SHORTEST = 12
# A short word must stand alone, as in `GH_PAT`. A long one may end another, as in `PGPASSWORD`.
_SECRET_NAME = re.compile(
    r"(?:(?<![A-Z])(?:KEY|PAT|PASS)|(?:API|ACCESS|SECRET|PRIVATE|AUTH)KEY"
    r"|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)(?![A-Z])"
)
_COLOUR_CODE = re.compile(rb"\x1b\[[0-9;:]*[A-Za-z]")
# `{password}` and `$PASSWORD` in a URL are code, and masking them would change the script.
_URL_PASSWORD = re.compile(
    rb"(://[\w.%+@~-]{0,256}:)(?![{$]|\*\*\*masked)([\w.%+@~!$&()*,;=:#?^|-]{1,2048})(?=@[\w\[])"
)
_URL_TOKEN = re.compile(rb"(://)([\w-]{20,2048})(?=@|:(?:x-oauth-basic)?@)")
_LONGEST_URL = 4096


def find_secrets(environ: Mapping[str, str]) -> set[str]:
    values = [_hugging_face_token(environ)]
    for name, value in environ.items():
        if _SECRET_NAME.search(name.upper()):
            values += value.splitlines()
        for _, password in _URL_PASSWORD.findall(os.fsencode(value)):
            values += [os.fsdecode(password), unquote(os.fsdecode(password))]
    return {value.strip() for value in values if len(value.strip()) >= _SHORTEST}


def _hugging_face_token(environ: Mapping[str, str]) -> str:
    caches = environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = environ.get("HF_HOME") or f"{caches}/huggingface"
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        return Path(environ.get("HF_TOKEN_PATH") or f"{home}/token").expanduser().read_text()
    return ""


def _spellings(secret: str) -> set[bytes]:
    raw = os.fsencode(secret)
    in_json = msgspec.json.encode(raw.decode(errors="replace"))[1:-1]
    return {raw, in_json, quote(raw, safe="").encode()}


class Masker:
    """Masks the secrets of this process's environment, and renames `paths` where given."""

    def __init__(self, secrets: set[str] | None = None, paths: Mapping[str, str] = {}) -> None:
        self._found = find_secrets(os.environ) if secrets is None else secrets
        spellings = {form for secret in self._found for form in _spellings(secret)}
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._utf16 = [secret.encode("utf-16-le", "replace") for secret in self._found]
        self._paths = [
            (os.fsencode(path), os.fsencode(paths[path]))
            for path in sorted(paths, key=len, reverse=True)
            if path.strip("/")
        ]
        self.longest_secret = max([_LONGEST_URL, *map(len, self._secrets + self._utf16)])
        """In bytes: how far apart the two ends of something to mask can lie."""

    def renaming(self, paths: Mapping[str, str]) -> "Masker":
        return Masker(self._found, paths)

    def holds_secret(self, data: bytes) -> bool:
        return any(secret in data for secret in self._utf16) or self._without_secrets(data) != data

    def file_holds_secret(self, path: Path) -> bool:
        with path.open("rb") as file:
            window = b""
            while chunk := file.read(1 << 20):
                window = window[-self.longest_secret :] + chunk
                if self.holds_secret(window):
                    return True
        return False

    def mask_bytes(self, data: bytes) -> bytes:
        data = self._without_secrets(data)
        for path, name in self._paths:
            if path in data:
                data = _rename(data, path, name)
        return data

    def mask(self, text: str) -> str:
        return self.mask_bytes(text.encode(errors="replace")).decode(errors="replace")

    def mask_value(self, value: T, kind: type[T]) -> T:
        """Mask every string inside a record."""
        encoded = msgspec.json.encode(value)
        masked = self.mask_bytes(encoded)
        return value if masked == encoded else msgspec.json.decode(masked, type=kind)

    def _without_secrets(self, data: bytes) -> bytes:
        data = self._without_whole_secrets(data)
        if b"\x1b" not in data or not self._is_broken_by_colours(data):
            return data
        return b"".join(
            self._without_whole_secrets(_COLOUR_CODE.sub(b"", line))
            if self._is_broken_by_colours(line)
            else line
            for line in data.splitlines(keepends=True)
        )

    def _is_broken_by_colours(self, data: bytes) -> bool:
        """As when `grep --color` marks a part of a secret."""
        plain = _COLOUR_CODE.sub(b"", data)
        return self._without_whole_secrets(plain) != plain

    def _without_whole_secrets(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, _MASK)
        if b"://" in data and b"@" in data:
            for pattern in (_URL_TOKEN, _URL_PASSWORD):
                data = pattern.sub(rb"\1" + _MASK, data)
        return data


def _rename(data: bytes, path: bytes, name: bytes) -> bytes:
    """Replace whole folder names only: with home at `/root`, `/rootfs` and `a/root` stay."""
    # A path may also follow a compiler's `-I` or `-L`, or the end of a colour code.
    start = rb"(?:(?<![\w.>~-])|(?<=-[IL])|(?<=[0-9]m))" + re.escape(path)
    with_slash = name + b"/" if name else b""
    alone = name or b"."
    return re.sub(start + rb"(/|(?![\w.-]))", lambda m: with_slash if m[1] else alone, data)


class MaskedStream:
    """Masks text that arrives in pieces, holding back what may be the start of a secret."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - cut > 16 * self._masker.longest_secret:
            data = self._masker.mask_bytes(data)
            cut = len(data) - self._masker.longest_secret
        self._held = data[cut:]
        return self._masker.mask_bytes(data[:cut])

    def close(self) -> bytes:
        rest, self._held = self._held, b""
        return self._masker.mask_bytes(rest)
