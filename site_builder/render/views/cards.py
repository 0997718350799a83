"""A cell as a page shows it: the code that ran, what it printed, and the files that it made."""

import functools
from collections.abc import Collection
from pathlib import Path

import msgspec

from site_builder.model.job import File
from site_builder.model.run import ARTIFACTS, MACHINE_REPORT, SCRIPT, STDERR, STDOUT, UV_LOG, Run
from site_builder.render import paths
from site_builder.render.listings import terminal
from site_builder.render.listings.artifacts import artifact_html
from site_builder.render.listings.highlight import highlight
from site_builder.render.page_writer import PageDraft
from site_builder.render.views.sources import LISTED_FILES, code_text, line_count
from site_builder.store import Store
from site_builder.store.native_builds import NativeBuild, read_native_build

_LOG_CHARACTERS = 100_000


class LogExcerpt(msgspec.Struct, frozen=True):
    excerpt: terminal.Excerpt
    url: str
    size: int


class CodeListing(msgspec.Struct, frozen=True):
    text: str
    html: str
    lines: int
    url: str


class RunOutputs(msgspec.Struct, frozen=True):
    stdout: LogExcerpt | None
    stderr: LogExcerpt | None
    uv: LogExcerpt | None
    builds: list[tuple[NativeBuild, str]]
    """Each with its log as HTML."""
    artifacts: list[str]
    """Each as HTML."""
    withheld: list[str]
    unlisted: int
    """How many more artifacts there are than are shown."""


def source_code(draft: PageDraft, name: str, text: str, *, numbered: bool) -> CodeListing | None:
    """The code of a cell that has never run."""
    if not text:
        return None
    url = draft.attach_source(f"{name}.py", text.encode(errors="replace"))
    return CodeListing(text, _highlighted(text, numbered), line_count(text), url)


def run_code(
    draft: PageDraft, store: Store, run: Run, *, numbered: bool = False
) -> CodeListing | None:
    if not _public_file(run, SCRIPT):
        return None
    text = code_text(store.path(run, SCRIPT).read_bytes())
    url = draft.link(paths.run_file(run.id, SCRIPT))
    return CodeListing(text, _highlighted(text, numbered), line_count(text), url)


def run_outputs(
    draft: PageDraft, store: Store, run: Run, shown: Collection[str] = ()
) -> RunOutputs:
    """`shown` holds the artifacts that the page already shows elsewhere."""
    files = run.artifacts
    public = sorted(name for name in files if not files[name].private)
    rest = [name for name in public if name not in shown]
    builds = (read_native_build(store.path(run, ARTIFACTS + name)) for name in public)
    return RunOutputs(
        stdout=_log_excerpt(draft, store, run, STDOUT),
        stderr=_log_excerpt(draft, store, run, STDERR),
        uv=_log_excerpt(draft, store, run, UV_LOG),
        builds=[(build, _log_html(build.log)) for build in builds if build],
        artifacts=[_artifact(draft, store, run, name) for name in rest[:LISTED_FILES]],
        withheld=sorted(name for name in files if files[name].private)[:LISTED_FILES],
        unlisted=len(rest[LISTED_FILES:]),
    )


def machine_report(draft: PageDraft, store: Store, run: Run) -> LogExcerpt | None:
    return _log_excerpt(draft, store, run, MACHINE_REPORT)


def _public_file(run: Run, name: str) -> File | None:
    file = run.files.get(name)
    return file if file and not file.private else None


def _log_excerpt(draft: PageDraft, store: Store, run: Run, name: str) -> LogExcerpt | None:
    file = _public_file(run, name)
    if not file:
        return None
    excerpt = _terminal(store.path(run, name), file.digest)
    return LogExcerpt(excerpt, draft.link(paths.run_file(run.id, name)), file.size)


def _artifact(draft: PageDraft, store: Store, run: Run, name: str) -> str:
    stored = ARTIFACTS + name
    url = draft.link(paths.run_file(run.id, stored))
    return artifact_html(name, store.path(run, stored), url, run.files[stored].size)


def _log_html(log: str) -> str:
    if len(log) > _LOG_CHARACTERS:
        half = _LOG_CHARACTERS // 2
        log = f"{log[:half]}\n… the rest is in the build's .json artifact …\n{log[-half:]}"
    return terminal.text_to_html(log)


# A run's page is drawn just after the page that shows the run, so a few entries are enough.
@functools.lru_cache(maxsize=8)
def _highlighted(text: str, numbered: bool) -> str:
    return highlight(text, "python", numbered=numbered)


@functools.lru_cache(maxsize=8)
def _terminal(path: Path, _digest: str) -> terminal.Excerpt:
    return terminal.file_to_html(path)
