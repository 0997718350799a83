"""A cell's transcript: the code that ran, what it printed, and the files that it made."""

import functools
from collections.abc import Container

import msgspec

from site_builder.analysis.workloads import alphabetical
from site_builder.model.page import Cell
from site_builder.model.run import ARTIFACTS, MACHINE_REPORT, SCRIPT, STDERR, STDOUT, UV_LOG, Run
from site_builder.render import paths
from site_builder.render.drafts import PageDraft
from site_builder.render.listings import terminal
from site_builder.render.listings.artifacts import artifact_html
from site_builder.render.listings.highlight import highlight
from site_builder.render.listings.lines import numbered_code
from site_builder.render.reading.failures import Failure, read_failure
from site_builder.render.reading.logs import LogView, log_view
from site_builder.render.reading.raw import is_public
from site_builder.render.reading.sources import (
    LISTED_FILES,
    SourceFile,
    code_text,
    current_sources,
    line_count,
    run_sources,
)
from site_builder.store import Store
from site_builder.store.native_builds import NativeBuild, read_native_build
from site_builder.support.card_processes import without_processes

_LOG_CHARACTERS = 100_000


class Transcript(msgspec.Struct, frozen=True, kw_only=True):
    code: str = ""
    code_url: str = ""
    """Empty if there is no code to show."""
    first_line: int = 1
    """A notebook's cell keeps the numbers of its page's lines, as its tracebacks do."""
    sources: list[SourceFile] = []
    stdout: LogView | None = None
    stderr: LogView | None = None
    uv: LogView | None = None
    builds: list[tuple[NativeBuild, str]] = []
    """Each with its log as HTML."""
    artifacts: list[str] = []
    """Each as HTML."""
    withheld: list[str] = []
    unlisted: int = 0
    """How many more artifacts there are than are shown."""
    failure: Failure | None = None

    @property
    def lines(self) -> int:
        return line_count(self.code)

    def code_html(self, cell: str) -> str:
        return numbered_code(_highlighted(self.code), f"code-{cell}", self.first_line)


def before_any_run(draft: PageDraft, cell: Cell, inputs: dict[str, bytes]) -> Transcript:
    script = cell.code.encode(errors="replace")
    url = draft.attach_source(f"{cell.id}.py", script) if script else ""
    sources = current_sources(draft, inputs)
    return Transcript(code=cell.code, code_url=url, first_line=cell.first_line, sources=sources)


def read_transcript(draft: PageDraft, store: Store, run: Run, shown: Container[str]) -> Transcript:
    """`shown` holds the artifacts that the page already shows elsewhere."""
    has_code, files = is_public(run, SCRIPT), run.artifacts
    code = code_text(store.path(run, SCRIPT).read_bytes()) if has_code else ""
    sources = run_sources(draft, store, run)
    public = sorted((name for name in files if not files[name].private), key=alphabetical)
    rest = [name for name in public if name not in shown]
    builds = (read_native_build(store.path(run, ARTIFACTS + name)) for name in public)
    failure = read_failure(store, run, code, sources)

    def log(name: str) -> LogView | None:
        line = failure.line if failure and failure.log == name else None
        return log_view(draft, store, run, name, line)

    return Transcript(
        code=code,
        code_url=draft.link(paths.run_file(run.id, SCRIPT)) if has_code else "",
        first_line=run.job.first_line if run.job else 1,
        sources=sources,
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
        failure=failure,
    )


def machine_report(store: Store, run: Run) -> str | None:
    """As HTML."""
    if not is_public(run, MACHINE_REPORT):
        return None
    with store.path(run, MACHINE_REPORT).open("rb") as file:
        return terminal.text_to_html(without_processes(file.read(_LOG_CHARACTERS)))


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
