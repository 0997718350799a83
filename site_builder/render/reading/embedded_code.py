"""The code inside FlashInfer-Bench's JSON files, which a page shows as it does any source."""

import re

import msgspec

from site_builder.support.text import json_as_utf8

_SPDX = re.compile(r"SPDX-License-Identifier:[ \t]*([\w.+()][\w.+() -]*)")


class _Source(msgspec.Struct):
    path: str
    content: str


class _Document(msgspec.Struct):
    """A solution or a definition."""

    name: str
    author: str = ""
    license: str | None = None
    definition: str = ""
    sources: list[_Source] = []
    reference: str = ""
    axes: dict[str, object] | None = None


def embedded_files(content: bytes) -> list[tuple[str, str, str]]:
    """The path and the text of each, and a note on where it is from. Empty for any other JSON."""
    try:
        found = msgspec.json.decode(json_as_utf8(content), type=_Document)
    except (ValueError, RecursionError):
        return []
    if found.reference and found.axes is not None:
        note = f"The reference of the FlashInfer-Bench definition {found.name}."
        return [("reference.py", found.reference, note)]
    if not found.definition:
        return []
    author = f", by {found.author}" if found.author else ""
    about = f"From the FlashInfer-Bench solution {found.name}{author}."
    return [
        (each.path, each.content, f"{about} Licence: {_licence(found, each)}.")
        for each in found.sources
    ]


def _licence(solution: _Document, source: _Source) -> str:
    marked = _SPDX.search(source.content)
    return marked[1].strip() if marked else solution.license or "its file states none"
