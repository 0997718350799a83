"""A cell as a page shows it: the code that ran, what it printed, and the files that it made."""

import functools
from collections.abc import Collection

import msgspec

from site_builder.model.job import File
from site_builder.model.page import Cell
from site_builder.model.run import ARTIFACTS, MACHINE_REPORT, SCRIPT, STDERR, STDOUT, UV_LOG, Run
from site_builder.render import paths
from site_builder.render.listings import terminal
from site_builder.render.listings.artifacts import artifact_html
from site_builder.render.listings.highlight import highlight
from site_builder.render.listings.lines import numbered_code
from site_builder.render.page_writer import PageDraft
from site_builder.render.views.failures import (
    FailureCause,
    FailureView,
    failure_cause,
    failure_view,
)
from site_builder.render.views.logs import LogView, log_view
from site_builder.render.views.sources import LISTED_FILES, SourceFile, code_text, line_count
from site_builder.store import Store
from site_builder.store.native_builds import NativeBuild, read_native_build

_LOG_CHARACTERS = 100_000


class CodeListing(msgspec.Struct, frozen=True):
    text: str
    html: str
    lines: int
    url: str


class RunOutputs(msgspec.Struct, frozen=True):
    stdout: LogView | None
    stderr: LogView | None
    uv: LogView | None
    builds: list[tuple[NativeBuild, str]]
    """Each with its log as HTML."""
    artifacts: list[str]
    """Each as HTML."""
    withheld: list[str]
    unlisted: int
    """How many more artifacts there are than are shown."""
    cause: FailureCause | None


def source_code(draft: PageDraft, cell: Cell) -> CodeListing | None:
    """The code of a cell that has never run."""
    if not cell.code:
        return None
    url = draft.attach_source(f"{cell.id}.py", cell.code.encode(errors="replace"))
    return _listing(cell.code, cell.id, cell.first_line, url)


def run_code(draft: PageDraft, store: Store, run: Run) -> CodeListing | None:
    if not _public_file(run, SCRIPT):
        return None
    text = code_text(store.path(run, SCRIPT).read_bytes())
    url = draft.link(paths.run_file(run.id, SCRIPT))
    return _listing(text, run.cell, run.job.first_line if run.job else 1, url)


def _listing(text: str, cell: str, first_line: int, url: str) -> CodeListing:
    """A notebook's cell keeps the numbers of its page's lines, as its tracebacks do."""
    html = numbered_code(_highlighted(text), f"code-{cell}", first_line)
    return CodeListing(text, html, line_count(text), url)


def failure(
    run: Run | None, code: CodeListing | None, outputs: RunOutputs | None, files: list[SourceFile]
) -> FailureView | None:
    if not run or not outputs or not outputs.cause:
        return None
    return failure_view(run, outputs.cause, code.text if code else "", files)


def run_outputs(
    draft: PageDraft, store: Store, run: Run, shown: Collection[str] = ()
) -> RunOutputs:
    """`shown` holds the artifacts that the page already shows elsewhere."""
    files = run.artifacts
    public = sorted(name for name in files if not files[name].private)
    rest = [name for name in public if name not in shown]
    builds = (read_native_build(store.path(run, ARTIFACTS + name)) for name in public)
    cause = failure_cause(store, run)

    def log(name: str) -> LogView | None:
        line = cause.line if cause and cause.log == name else None
        return log_view(draft, store, run, name, line)

    return RunOutputs(
        stdout=log(STDOUT),
        stderr=log(STDERR),
        uv=log(UV_LOG),
        builds=[
            (build, numbered_code(_log_html(build.log), f"build-{run.cell}-{number}"))
            for number, build in enumerate(filter(None, builds), 1)
        ],
        artifacts=[_artifact(draft, store, run, name) for name in rest[:LISTED_FILES]],
        withheld=sorted(name for name in files if files[name].private)[:LISTED_FILES],
        unlisted=len(rest[LISTED_FILES:]),
        cause=cause,
    )


def machine_report(store: Store, run: Run) -> str | None:
    """As HTML."""
    if not _public_file(run, MACHINE_REPORT):
        return None
    with store.path(run, MACHINE_REPORT).open("rb") as file:
        return terminal.text_to_html(file.read(_LOG_CHARACTERS))


def _public_file(run: Run, name: str) -> File | None:
    file = run.files.get(name)
    return file if file and not file.private else None


def _artifact(draft: PageDraft, store: Store, run: Run, name: str) -> str:
    stored = ARTIFACTS + name
    url = draft.link(paths.run_file(run.id, stored))
    return artifact_html(name, store.path(run, stored), url, run.files[stored].size)


def _log_html(log: str) -> str:
    if len(log) > _LOG_CHARACTERS:
        half = _LOG_CHARACTERS // 2
        log = f"{log[:half]}\n… the rest is in the build's .json artifact …\n{log[-half:]}"
    return terminal.text_to_html(log.rstrip())


# A run's page is drawn just after the page that shows the run, so a few entries are enough.
@functools.lru_cache(maxsize=8)
def _highlighted(text: str) -> str:
    return highlight(text, "python")
