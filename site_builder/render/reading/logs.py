"""A run's logs: an excerpt in its cell, and pages of their own for those that are long."""

from collections.abc import Iterator
from urllib.parse import quote

import msgspec

from site_builder.model.run import STDERR, STDOUT, UV_LOG, Run
from site_builder.render import paths
from site_builder.render.drafts import PageContent, PageDraft
from site_builder.render.listings.lines import line_id, numbered
from site_builder.render.listings.logs import PAGE_LINES, Log, page_of, read_log
from site_builder.render.reading.raw import is_public
from site_builder.store import Store

LOG_TITLES = {STDOUT: "Output", STDERR: "Standard error", UV_LOG: "uv install log"}
_PREFIXES = {STDOUT: "output", STDERR: "stderr", UV_LOG: "uv-logs"}


class LogView(msgspec.Struct, frozen=True):
    id: str
    title: str
    passages: list[tuple[str, str, str]]
    """Each as HTML, with words for the lines that are missing after it, and where those are."""
    lines: int
    url: str
    size: int
    pages_url: str
    """With `{}` for a page's number. It is empty unless the log has pages."""
    page_lines: int = PAGE_LINES


def log_id(run: Run, name: str) -> str:
    return f"{_PREFIXES[name]}-{run.cell}"


def public_log(store: Store, run: Run, name: str) -> Log | None:
    return read_log(store.path(run, name), run.files[name].digest) if is_public(run, name) else None


def log_view(
    draft: PageDraft, store: Store, run: Run, name: str, line: int | None = None
) -> LogView | None:
    """`line` is shown wherever it lies."""
    log = public_log(store, run, name)
    if log is None:
        return None
    listing, url = log_id(run, name), draft.link(paths.run_file(run.id, name))
    pages_url = draft.link(paths.log_page(run.id, name, 0)).replace("-0.html", "-{}.html")
    runs, passages = log.excerpt(line), []
    for lines, following in zip(runs, [*runs[1:], None], strict=False):
        first, last = lines[-1][0] + 1, following[0][0] - 1 if following else 0
        anchor = quote(line_id(listing, first), safe="")
        rest = f"{pages_url.format(page_of(first))}#{anchor}" if log.pages else url
        left_out = f"Lines {first:,} to {last:,} are left out" if following else ""
        passages.append((numbered(lines, listing), left_out, rest))
    if log.is_cut and len(passages) == 1:
        passages = [(passages[0][0], "Its middle is left out", url)]
    return LogView(
        listing,
        LOG_TITLES[name],
        passages,
        max(log.lines, default=0),
        url,
        run.files[name].size,
        pages_url if log.pages else "",
    )


def log_pages(store: Store, run: Run) -> Iterator[tuple[str, PageContent]]:
    for name in LOG_TITLES:
        if log := public_log(store, run, name):
            for number in range(1, log.pages + 1):
                yield paths.log_page(run.id, name, number), _page(run, name, log, number)


def _page(run: Run, name: str, log: Log, number: int) -> PageContent:
    lines = log.page(number)
    first, last = lines[0][0], lines[-1][0]
    others = [(n, paths.log_page(run.id, name, n)) for n in range(1, log.pages + 1)]
    context = {
        "run": run,
        "name": name,
        "id": log_id(run, name),
        "html": numbered(lines, log_id(run, name)),
        "number": number,
        "pages": [(n, (n - 1) * PAGE_LINES + 1, page) for n, page in others],
    }
    data = {"runs": [run.id], "file": paths.run_file(run.id, name), "lines": [first, last]}
    title = f"{LOG_TITLES[name]} of {run.key}, lines {first:,} to {last:,}"
    return PageContent("log", title, context, data)
