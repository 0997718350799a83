"""Keeping secrets and local paths out of everything that is stored or published."""

import html
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import msgspec

from site_builder.support.card_processes import without_processes
from site_builder.support.secrets import URL_PASSWORD, Secret, find_secrets

T = TypeVar("T")

MASK = "***masked***"
_MASK = MASK.encode()
_COLOUR_CODE = re.compile(rb"\x1b\[[0-9;:]*[A-Za-z]")
_URL_TOKEN = re.compile(rb"(://)([\w-]{20,2048})(?=@|:(?:x-oauth-basic)?@)")
_LONGEST_URL = 4096
# Another word could hold it by chance.
_WORD = re.compile(r"[A-Za-z]{1,11}|[0-9]+|\w{1,7}")


def _spellings(secret: str) -> set[bytes]:
    raw = os.fsencode(secret)
    text = raw.decode(errors="replace")
    in_json = (json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (False, True))
    escaped = (*in_json, repr(text)[1:-1], html.escape(text), quote(raw, safe=""))
    return {raw, *map(str.encode, escaped)}


def _whole_word(secret: Secret) -> re.Pattern[bytes]:
    """Its first group is kept. A word may follow an escaped line end, but is no part of a float."""
    value = re.escape(os.fsencode(secret.value))
    start = rb"(?<![A-Za-z0-9])(?<![0-9]\.)|(?<=\\[nrt])"
    if secret.after:
        start = re.escape(os.fsencode(secret.after)) + rb"""[\\"']*[ \t]*[=:, ][ \t]*[\\"']*"""
    return re.compile(rb"(%s)%s(?![A-Za-z0-9]|\.[0-9])" % (start, value))


class Masker:
    """Masks the secrets of this process's environment, and renames `paths` where given."""

    def __init__(
        self, secrets: Iterable[Secret] | None = None, paths: Mapping[str, str] = {}
    ) -> None:
        self.secrets = find_secrets(os.environ) if secrets is None else set(secrets)
        words = {each for each in self.secrets if each.after or _WORD.fullmatch(each.value)}
        self._words = [(os.fsencode(each.value), _whole_word(each)) for each in sorted(words)]
        values = {each.value for each in self.secrets - words}
        spellings = {form for value in values for form in _spellings(value)}
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._utf16 = [value.encode("utf-16-le", "replace") for value in values]
        self._paths = [
            (os.fsencode(path), os.fsencode(paths[path]))
            for path in sorted(paths, key=len, reverse=True)
            if path.strip("/")
        ]
        self.longest_secret = max([_LONGEST_URL, *map(len, self._secrets + self._utf16)])
        """In bytes: how far apart the two ends of something to mask can lie."""

    def renaming(self, paths: Mapping[str, str]) -> "Masker":
        return Masker(self.secrets, paths)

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
        data = without_processes(self._without_secrets(data))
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
        for word, pattern in self._words:
            if word in data:
                data = pattern.sub(rb"\1" + _MASK, data)
        if b"://" in data and b"@" in data:
            for pattern in (_URL_TOKEN, URL_PASSWORD):
                data = pattern.sub(rb"\1" + _MASK, data)
        return data


def home_masker(root: Path | str = "") -> Masker:
    """It also writes paths from the project's root, if that is given."""
    return Masker(paths={str(Path.home()): "~", str(root): ""})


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
