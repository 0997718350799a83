"""The files that a cell reads, and where its source can be browsed."""

import re
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import msgspec

from site_builder.model.page import Page
from site_builder.model.run import Commit, Run
from site_builder.render import paths
from site_builder.render.listings.highlight import LANGUAGES, highlight
from site_builder.render.listings.lines import numbered_code
from site_builder.render.page_writer import PageDraft
from site_builder.render.raw import read_input
from site_builder.render.views.embedded_code import embedded_files
from site_builder.store import Store
from site_builder.support.digests import digest_bytes, digest_value, hex_of

LISTED_FILES = 200
_SHOWN_FILE_BYTES = 256_000
_SHOWN_BYTES = 1_000_000


class ExternalLink(NamedTuple):
    label: str
    url: str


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
        """The same on every page that shows it, so that a link to its lines serves on each."""
        return f"file-{hex_of(digest_value(self.path))[:6]}"

    @property
    def html(self) -> str:
        return numbered_code(self.code, self.id)


def run_sources(draft: PageDraft, store: Store, run: Run) -> list[SourceFile]:
    """The inputs of a run whose raw files are published, code first."""
    inputs = run.job.shown_files() if run.job else {}
    sources = []
    room = _SHOWN_BYTES
    for path in sorted(inputs, key=lambda path: (not _is_code(path), path))[:LISTED_FILES]:
        file = inputs[path]
        wanted = not file.private and _is_code(path) and file.size <= min(room, _SHOWN_FILE_BYTES)
        content = read_input(store, file.digest) if wanted else None
        if content is not None:
            room -= file.size
            sources.append(_highlighted_file(draft, path, content))
            continue
        if (
            path.endswith(".json")
            and not file.private
            and file.size <= min(room, _SHOWN_FILE_BYTES)
        ):
            embedded = _embedded(draft, path, read_input(store, file.digest) or b"")
            room -= sum(each.size for each in embedded)
            sources += embedded
        held = not file.private and draft.has(paths.input_file(file.digest))
        url = draft.link(paths.input_file(file.digest)) if held else ""
        sources.append(SourceFile(path, file.digest, file.size, url, file.private))
    return sources


def current_sources(draft: PageDraft, contents: dict[str, bytes]) -> list[SourceFile]:
    """The code beside a cell that has never run."""
    sources = []
    room = _SHOWN_BYTES
    for path in sorted(filter(_is_code, contents))[:LISTED_FILES]:
        room -= len(contents[path])
        if room >= 0:
            sources.append(_highlighted_file(draft, path, contents[path]))
    for path in sorted(path for path in contents if path.endswith(".json"))[:LISTED_FILES]:
        room -= len(contents[path])
        if room >= 0:
            sources += _embedded(draft, path, contents[path])
    return sources


def _embedded(draft: PageDraft, path: str, content: bytes) -> list[SourceFile]:
    return [
        msgspec.structs.replace(
            _highlighted_file(draft, _file_name(each.path), each.content.encode()),
            path=f"{path}: {each.path}",
            note=each.note,
        )
        for each in embedded_files(content)[:LISTED_FILES]
    ]


def _file_name(path: str) -> str:
    return re.sub(r"[^\w.-]|^\.|^$", "_", path.rpartition("/")[2][-100:])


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
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def line_count(text: str) -> int:
    if not text:
        return 0
    return text.removesuffix("\n").count("\n") + 1


def source_link(
    path: str, line: int, commit: Commit | None, repository: Commit | None
) -> ExternalLink | None:
    """The file at the commit that ran, if that is what ran; else as it is now."""
    revision = "HEAD"
    home = repository or commit
    if commit and commit.sha and not commit.dirty:
        revision = quote(commit.sha)
        if commit.url:
            home = commit
    if not home or not paths.web_url(home.url):
        return None
    url = f"{home.url.rstrip('/')}/blob/{revision}/{quote(home.prefix + path)}"
    if line > 1:
        # Rendered Markdown has no line numbers.
        query = "?plain=1" if path.endswith(".md") else ""
        url += f"{query}#L{line}"
    label = "GitHub" if urlsplit(url).hostname == "github.com" else "Repository"
    if commit and commit.dirty:
        label += ", without its uncommitted changes"
    return ExternalLink(label, url)


def ran_link(run: Run) -> ExternalLink | None:
    return source_link(run.job.script, run.job.first_line, run.commit, None) if run.job else None


def repository_of(page: Page, repository: Commit | None) -> Commit | None:
    """Front matter may name the repository, as `owner/name`."""
    if not page.look.on_github:
        return repository
    url = _hosted("https://github.com", page.look.on_github)
    return Commit(url=url, prefix=repository.prefix if repository else "")


def hub_link(page: Page) -> ExternalLink | None:
    name = page.look.on_huggingface
    return ExternalLink("Hugging Face", _hosted("https://huggingface.co", name)) if name else None


def _hosted(host: str, name: str) -> str:
    return paths.web_url(name) or f"{host}/{quote(name.strip('/'))}"
