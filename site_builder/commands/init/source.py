"""Where this installation came from. A site never asks an index for the name `site-builder`,
which a stranger could own."""

import importlib.metadata
from urllib.parse import quote, urlsplit

import msgspec


class _Vcs(msgspec.Struct):
    vcs: str
    commit_id: str


class _DirectUrl(msgspec.Struct):
    """PEP 610's record."""

    url: str
    vcs_info: _Vcs | None = None
    subdirectory: str = ""


def installed_from() -> str:
    """A URL that uv can install, or "" if the installer kept none."""
    try:
        record = importlib.metadata.distribution("site-builder").read_text("direct_url.json")
    except importlib.metadata.PackageNotFoundError:
        return ""
    return source_of(record or "")


def source_of(record: str) -> str:
    try:
        direct = msgspec.json.decode(record, type=_DirectUrl)
        parts = urlsplit(direct.url)
    except ValueError:
        return ""
    # A user's name or a query may be a token. ssh needs its `git@`.
    host = parts.netloc if parts.scheme == "ssh" else parts.netloc.rpartition("@")[2]
    url = f"{parts.scheme}://{host}{parts.path}"
    if direct.vcs_info:
        url = f"{direct.vcs_info.vcs}+{url}@{direct.vcs_info.commit_id}"
    folder = f"#subdirectory={quote(direct.subdirectory)}" if direct.subdirectory else ""
    return quote(url, safe="/:@+%") + folder


def is_public(source: str) -> bool:
    """Whether a CI runner, which has neither this machine's files nor its keys, can fetch it."""
    return source.startswith(("https://", "git+https://"))
