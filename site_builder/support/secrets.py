"""Which values are secrets: those of some variables, and those that private files hold."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from site_builder.support.files import harness_package

# `{password}` and `$PASSWORD` in a URL are code, and masking them would change the script.
URL_PASSWORD = re.compile(
    rb"(://[\w.%+@~-]{0,256}:)(?![{$]|\*\*\*masked)([\w.%+@~!$&()*,;=:#?^|-]{1,2048})(?=@[\w\[])"
)
_LONG = 12
_SHORTEST = 6
_SHORTEST_SETTING = 8
# A short word must stand alone, as in `GH_PAT`. A long one may end another, as in `PGPASSWORD`.
_SUGGESTS_SECRET = re.compile(
    r"(?:(?<![A-Z])(?:KEY|PAT|PASS)|(?:API|ACCESS|SECRET|PRIVATE|AUTH)KEY"
    r"|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)(?![A-Z])"
)
_PASSWORD = r"PASS(?:WORD|WD|PHRASE)(?!\w*(?:FILE|PATH|DIR|LEN))"
_NAMES_SECRET = re.compile(
    rf"{_PASSWORD}|(?:TOKEN|SECRET|CREDENTIALS?|_PASS|_PWD|_PAT"
    r"|(?:API|ACCESS|SECRET|PRIVATE|AUTH|LICENSE)[_.-]?KEY)$"
)
_RANDOM = re.compile(r"\d[A-Za-z]+\d")
# A number, a path, or a tokenizer's special token.
_NO_SECRET = re.compile(r"\d{1,9}|[-+]?\d*\.\d+(?:e[-+]?\d+)?|/[\w./-]*|<\S*>|\[\w*\]")
# Benchmarks have tokens, keys and passes of their own: `KEY_DIMS=64,128`, `BENCH_PASS=fwd_bwd`.
_SIZES_OR_PASSES = re.compile(
    r"(?i)(?:(?:\d{1,7}|fwd|bwd|forward|backward|only)(?:[,_+x ]+|$)){2,}"
)
_STOCK_WORDS = {"password", "secret", "postgres", "example", "testing", "changeme", "disabled"}
# A word, a dtype, or numbers and versions, but not an IP address.
_PLAIN_SETTING = re.compile(
    r"[A-Z]?[a-z]{1,11}|[A-Z]{1,11}|torch\.\w+|(?!(?:\d+\.){3}\d)(?:[^A-Za-z]*|\d+\.\d+[\w.+-]*)"
)
_QUOTED = re.compile(
    r"""(?s)(?<![\w.-])([\w.-]+)["']?[ \t]*[=:]\s*(["'])((?:\\.|(?!\2)[^\\]){0,8192})\2"""
)
_BARE = re.compile(r"""(?m)^[ \t]*(?:export +)?([\w.-]+)[ \t]*[=:][ \t]*([^\s"'].*)""")


class Secret(NamedTuple):
    value: str
    after: str = ""
    """A name. Honest output could hold the value too, so it is a secret only after that name."""


def find_secrets(environ: Mapping[str, str]) -> set[Secret]:
    """Of the variables, of the `.env` files here, and of Hugging Face's token file."""
    variables = [*environ.items(), ("HF_TOKEN", _hugging_face_token(environ))]
    variables += (pair for text in env_files(Path()) for pair in _assignments(text))
    return {secret for name, value in variables for secret in _secrets_of(name, value)}


def env_files(folder: Path) -> Iterator[str]:
    """The text of each."""
    for path in folder.glob(".env*"):
        if path.suffix not in (".example", ".sample", ".template") and os.path.isfile(path):  # noqa: PTH113
            with contextlib.suppress(OSError):
                yield path.read_text("utf-8-sig", "replace")


def is_env_file(name: str) -> bool:
    return name.startswith(".env") or name.endswith(".env")


def secrets_in_file(name: str, text: str) -> set[Secret]:
    """Of a private file. In a `.env` every value counts, whatever its name, if it is not plain."""
    is_env = is_env_file(name)
    pairs = list(_assignments(text, bare=not name.endswith(".py")))
    if len(text.split()) == 1 and not name.endswith((".py", ".json")):
        pairs.append(("TOKEN", text))
    found: set[Secret] = set()
    for key, value in pairs:
        if is_env or _NAMES_SECRET.search(key.upper()) or "://" in value:
            found.update(_secrets_of(key, value))
        for line in map(str.strip, value.splitlines() if is_env else ()):
            is_plain = len(line) < _SHORTEST_SETTING or _PLAIN_SETTING.fullmatch(line)
            if not is_plain and not _is_common(line):
                found.add(Secret(line))
    return found


def _assignments(text: str, *, bare: bool = True) -> Iterator[tuple[str, str]]:
    """As `.env`, JSON, YAML, TOML, INI and Python write them."""
    for name, _, value in _QUOTED.findall(text):
        yield name, value
        yield name, re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], value)
    for name, value in _BARE.findall(text) if bare else ():
        yield name, re.sub(r"\s#.*", "", value)


def _secrets_of(name: str, value: str) -> Iterator[Secret]:
    for _, password in URL_PASSWORD.findall(os.fsencode(value)):
        for spelling in (os.fsdecode(password), unquote(os.fsdecode(password))):
            yield from _secrets_of("SECRET", spelling)
    is_named = _NAMES_SECRET.search(name.upper())
    is_suggested = _SUGGESTS_SECRET.search(name.upper())
    is_password = re.search(_PASSWORD, name.upper())
    if not (is_named or is_suggested) or (_SIZES_OR_PASSES.fullmatch(value) and not is_password):
        return
    for line in filter(None, map(str.strip, value.splitlines())):
        is_long = is_suggested and len(line) >= _LONG and not re.fullmatch(r"<\S*>", line)
        if is_long or ((is_named or _RANDOM.search(line)) and _is_distinctive(line)):
            yield Secret(line)
        elif is_password:
            yield Secret(line, after=name)


def _is_distinctive(value: str) -> bool:
    return len(value) >= _SHORTEST and not _NO_SECRET.fullmatch(value) and not _is_common(value)


def _is_common(value: str) -> bool:
    """The harness's source is the dictionary, so no word that it prints or records is masked."""
    word, text = value.lower(), _harness_source()
    return word in _STOCK_WORDS or bool(word in text and re.search(rf"\b{re.escape(word)}\b", text))


@functools.cache
def _harness_source() -> str:
    return " ".join(path.read_text("utf-8") for path in harness_package().rglob("*.py")).lower()


def _hugging_face_token(environ: Mapping[str, str]) -> str:
    caches = environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = environ.get("HF_HOME") or f"{caches}/huggingface"
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        return Path(environ.get("HF_TOKEN_PATH") or f"{home}/token").expanduser().read_text()
    return ""
