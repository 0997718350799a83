"""The files that a cell reads, and the code inside those that are FlashInfer-Bench's JSON."""

import re
from collections.abc import Callable, Iterator

import msgspec

from site_builder.model.run import Run
from site_builder.render import paths
from site_builder.render.drafts import PageDraft
from site_builder.render.listings.highlight import LANGUAGES, highlight
from site_builder.render.listings.lines import numbered_code
from site_builder.render.reading.raw import read_input
from site_builder.store import Store
from site_builder.support.digests import digest_bytes
from site_builder.support.text import as_text

LISTED_FILES = 200
_SHOWN_FILE_BYTES = 256_000
_SHOWN_BYTES = 1_000_000
_SPDX = re.compile(r"SPDX-License-Identifier:[ \t]*([\w.+()][\w.+() -]*)")


class SourceFile(msgspec.Struct, frozen=True):
    path: str
    digest: str
    size: int
    url: str = ""
    """Empty if the file is private, or is not in the store."""
    private: bool = False
    code: str = ""
    lines: int = 0
    note: str = ""

    @property
    def id(self) -> str:
        return paths.listing_id(self.path)

    @property
    def html(self) -> str:
        return numbered_code(self.code, self.id)


def run_sources(draft: PageDraft, store: Store, run: Run) -> list[SourceFile]:
    """The inputs of a run whose raw files are published."""
    inputs, sources = run.job.shown_files() if run.job else {}, []

    def read(path: str) -> bytes | None:
        return None if inputs[path].private else read_input(store, inputs[path].digest)

    for path, code in _code_in(draft, {path: file.size for path, file in inputs.items()}, read):
        sources += code
        if not code or not _is_code(path):
            file = inputs[path]
            held = not file.private and store.has_input(file.digest)
            url = draft.link(paths.input_file(file.digest)) if held else ""
            sources.append(SourceFile(path, file.digest, file.size, url, file.private))
    return sources


def current_sources(draft: PageDraft, contents: dict[str, bytes]) -> list[SourceFile]:
    """The code beside a cell that has never run."""
    sizes = {path: len(content) for path, content in contents.items()}
    return [each for _, code in _code_in(draft, sizes, contents.get) for each in code]


def _code_in(
    draft: PageDraft, sizes: dict[str, int], read: Callable[[str], bytes | None]
) -> Iterator[tuple[str, list[SourceFile]]]:
    """Each path, code first, with as much of its code as the page has room for."""
    room = _SHOWN_BYTES
    for path in sorted(sizes, key=lambda path: (not _is_code(path), path))[:LISTED_FILES]:
        fits = sizes[path] <= min(room, _SHOWN_FILE_BYTES)
        code = []
        if fits and _is_code(path) and (content := read(path)) is not None:
            code = [_highlighted_file(draft, path, content)]
        elif fits and path.endswith(".json"):
            for name, text, note in _embedded_files(read(path) or b"")[:LISTED_FILES]:
                safe = re.sub(r"[^\w.-]|^\.|^$", "_", name.rpartition("/")[2][-100:])
                shown = _highlighted_file(draft, safe, text.encode())
                code.append(msgspec.structs.replace(shown, path=f"{path}: {name}", note=note))
        room -= sum(each.size for each in code)
        yield path, code


def _is_code(path: str) -> bool:
    return path.rpartition(".")[2].lower() in LANGUAGES


def _highlighted_file(draft: PageDraft, path: str, content: bytes) -> SourceFile:
    text = code_text(content)
    return SourceFile(
        path,
        digest_bytes(content),
        len(content),
        draft.attach_source(path, content),
        code=highlight(text, path),
        lines=line_count(text),
    )


def code_text(content: bytes) -> str:
    return as_text(content, "replace").replace("\r\n", "\n").replace("\r", "\n")


def line_count(text: str) -> int:
    if not text:
        return 0
    return text.removesuffix("\n").count("\n") + 1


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


def _embedded_files(content: bytes) -> list[tuple[str, str, str]]:
    """The path and the text of each, and a note on where it is from. Empty for any other JSON."""
    try:
        found = msgspec.json.decode(as_text(content), type=_Document)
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
