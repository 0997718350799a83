"""What the front page and the folders' pages list, and the JSON that lists the whole site."""

import heapq
import posixpath
import re
from collections.abc import Iterable, Iterator
from operator import attrgetter

import msgspec

from site_builder.analysis.entries import Entry
from site_builder.analysis.rankings import Ranking
from site_builder.model.page import Page
from site_builder.model.run import Run, RunSummary
from site_builder.render import paths
from site_builder.render.contents import Contents, folders_of
from site_builder.render.drafts import DATA_FORMAT, PageContent
from site_builder.render.views.match_pages import match_data
from site_builder.render.views.operation_pages import EntryLine, entry_line
from site_builder.render.views.run_pages import run_data
from site_builder.report import data, status
from site_builder.report.tables import Table
from site_builder.support.digests import digest_value, hex_of
from site_builder.support.grouping import grouped


class Headline(msgspec.Struct, frozen=True):
    """One table of an operation, in a line."""

    table: Table
    page: str
    """The operation's."""
    leaders: list[EntryLine]
    """Without a match, the entry that is listed first stands in for them."""
    titles: list[str]
    """Of its entries' pages."""

    @property
    def known_as(self) -> str:
        """The word with which all the titles begin, where the operation's name lacks it."""
        first = {title.split(" ")[0].strip(",:") for title in self.titles}
        if len(self.titles) < 2 or len(first) > 1:
            return ""
        word = first.pop()
        name = re.sub(r"[\W_]", "", self.table.ranking.cohort.op).casefold()
        return "" if re.sub(r"[\W_]", "", word).casefold() in name else word


Listing = list[tuple[str, list[data.Data]]]
"""Pages, under headings such as their folders."""


def listed(contents: Contents, page: Page) -> data.Data:
    state = status.page_status(page, contents.states(page))
    return {
        "page": page.slug,
        "title": page.title,
        "status": state,
        "raised": status.only_raised(entry for _, entry in contents.entries_of(page)),
    }


def folder_pages(contents: Contents, site_title: str) -> Iterator[tuple[str, PageContent]]:
    """What each folder's page lists."""
    operations = grouped(
        (folder, (operation, contents.operation_pages[operation]))
        for operation, tables in contents.operations.items()
        for folder in folders_of(tables)
    )
    about = {slug: _about(contents, page) for slug, page in contents.pages.items()}
    for folder, listing in sorted(_listings(contents).items()):
        found: data.Data = {"pages": [page for _, own in listing for page in own]}
        overview = None if folder else _overview(contents)
        if overview:
            found["operations"] = overview["operations"]
        context = {
            "trail": paths.trail(posixpath.join(folder, paths.FRONT)),
            "listing": _without(listing, overview["skipped"]) if overview else listing,
            "overview": overview,
            "operations": operations[folder],
            "about": {each: words for each, words in about.items() if each.startswith(folder)},
        }
        yield folder, PageContent("index", folder or site_title, context, found)


def _about(contents: Contents, page: Page) -> str:
    """Words for a filter: what it measured and where, and the devices that it asks for."""
    words = [device for cell in page.cells for device in cell.header.settings.devices]
    for table, entry in contents.entries_of(page):
        words += [entry.impl, entry.cohort.backend, *table.subject.replace("·", "").split()]
    return " ".join(dict.fromkeys(words))


def _listings(contents: Contents) -> dict[str, Listing]:
    """For each folder, every page below it but its own front page."""
    every = (listed(contents, contents.pages[slug]) for slug in sorted(contents.pages))
    by_folder = grouped((posixpath.dirname(each["page"]), each) for each in every)
    below: dict[str, Listing] = {folder: [] for folder in contents.folders}
    for folder, pages in sorted(by_folder.items()):
        if own := [page for page in pages if page["page"] != posixpath.join(folder, paths.FRONT)]:
            below[folder].append((folder, own))
        if not folder:
            continue
        for above in ["", *paths.folders_above(folder)]:
            below[above].append((folder, pages))
    return below


def _without(listing: Listing, others: Listing) -> Listing:
    apart = {page["page"] for _, pages in others for page in pages}
    kept = [(folder, [p for p in pages if p["page"] not in apart]) for folder, pages in listing]
    return [(folder, pages) for folder, pages in kept if pages]


def _skipped(contents: Contents) -> Listing:
    """The pages of which no machine has run any cell, by the reason."""
    found = []
    for _, page in sorted(contents.pages.items()):
        states = contents.states(page)
        if not page.broken and set(map(status.cell_status, states.values())) == {"skipped"}:
            found.append((status.page_notices(page, states)[0].reason, listed(contents, page)))
    return sorted(grouped(found).items())


def board_id(machine: str) -> str:
    return f"on-{hex_of(digest_value(machine))[:8]}"


def _overview(contents: Contents) -> data.Data:
    # A site's own measurements come before those that it imported.
    tables = sorted(contents.tables, key=lambda t: (bool(t.ranking.cohort.source), t.machine))
    leads = grouped((table.machine, _lead(contents, table)) for table in tables)
    entries = [entry for table in contents.tables for entry in table.ranking.entries]
    notices = [
        (listed(contents, page), notice)
        for page in contents.pages.values()
        for notice in status.page_notices(page, contents.states(page))
        if notice.status != "skipped"
    ]
    notices.sort(key=lambda pair: (status.WORST_FIRST.index(pair[1].status), pair[0]["page"]))
    return {
        "models": sorted(contents.models),
        "boards": [(board_id(machine), machine, found) for machine, found in leads.items()],
        "operations": operations_data(contents),
        "implementations": len({(entry.cohort.op, entry.cell, entry.impl) for entry in entries}),
        "latest": max((entry.run.started for entry in entries), default=""),
        "notices": notices,
        "skipped": _skipped(contents),
    }


def operations_data(contents: Contents) -> list[data.Data]:
    return [
        {
            "operation": operation,
            "data": paths.data_file(contents.operation_pages[operation]),
            "tables": [data.table_summary_data(table) for table in tables],
        }
        for operation, tables in contents.operations.items()
    ]


def _lead(contents: Contents, table: Table) -> Headline:
    ranking = table.ranking
    listed_first = [
        e for e in ranking.lines[:1] if e.time and e.unranked in ("unplayed", "disturbed")
    ]
    named = [e for e in ranking.leaders if not _trails_baseline(e, ranking)] or listed_first
    leaders = [entry_line(contents, entry) for entry in named]
    titles = [contents.pages[entry.cell.page].title for entry in ranking.entries]
    return Headline(table, contents.operation_pages[ranking.cohort.op], leaders, titles)


def _trails_baseline(entry: Entry, ranking: Ranking) -> bool:
    """It may tie with the baseline, but it is no leader if its figure is the worse one."""
    baseline_leads = any(leader.is_baseline for leader in ranking.leaders)
    return baseline_leads and entry.speedup is not None and entry.speedup.value < 1


def api_index(contents: Contents, title: str) -> data.Data:
    runs: Iterable[Run | RunSummary] = heapq.merge(
        contents.site.archived, contents.site.runs, key=attrgetter("started")
    )
    return {
        "format": DATA_FORMAT,
        "kind": "api",
        "root": paths.root_of(paths.API_INDEX),
        "title": title,
        "pages": [listed(contents, contents.pages[slug]) for slug in sorted(contents.pages)],
        "operations": operations_data(contents),
        "models": [
            {"model": name, "data": paths.data_file(paths.model_page(name))}
            for name in sorted(contents.models)
        ],
        "runs": [run_data(run, raw=run.id in contents.raw) for run in runs],
        "matches": [
            match_data(summary, archived=summary.match.id not in contents.matches_in_full)
            for summary in contents.matches
        ],
    }
