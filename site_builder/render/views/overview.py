"""What the front page and the folders' pages list."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from site_builder.analysis.entries import Entry
from site_builder.analysis.rankings import Ranking
from site_builder.model.page import Page
from site_builder.render import paths
from site_builder.render.contents import Contents, folders_of, grouped
from site_builder.render.page_writer import PageContent
from site_builder.render.views.operation_pages import EntryLine, entry_line
from site_builder.report import data, status
from site_builder.report.tables import Table
from site_builder.support.digests import digest_value, hex_of


class ListedPage(msgspec.Struct, frozen=True):
    """As the JSON has it."""

    page: str
    title: str
    status: status.PageStatus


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


class Overview(msgspec.Struct, frozen=True):
    boards: list[tuple[str, str, list[Headline]]]
    """Each machine's anchor, name and headlines."""
    operations: list[dict[str, Any]]
    implementations: int
    latest: str
    """When the newest result on the boards was measured."""
    notices: list[tuple[ListedPage, status.Notice]]


Listing = list[tuple[str, list[ListedPage]]]
"""Pages, by folder."""


def listed(contents: Contents, page: Page) -> ListedPage:
    return ListedPage(page.slug, page.title, status.page_status(page, contents.states(page)))


def folder_pages(contents: Contents, site_title: str) -> Iterator[tuple[str, PageContent]]:
    """What each folder's page lists."""
    operations = grouped(
        (folder, (operation, contents.operation_pages[operation]))
        for operation, tables in contents.operations.items()
        for folder in folders_of(tables)
    )
    for folder, listing in sorted(_listings(contents).items()):
        overview = None if folder else _overview(contents)
        context = {
            "trail": paths.trail(posixpath.join(folder, paths.FRONT)),
            "listing": listing,
            "overview": overview,
            "operations": operations[folder],
        }
        found: data.Data = {"pages": msgspec.to_builtins([p for _, own in listing for p in own])}
        if overview:
            found["operations"] = overview.operations
        yield folder, PageContent("index", folder or site_title, context, found)


def _listings(contents: Contents) -> dict[str, Listing]:
    """For each folder, every page below it but its own front page."""
    every = (listed(contents, contents.pages[slug]) for slug in sorted(contents.pages))
    by_folder = grouped((posixpath.dirname(each.page), each) for each in every)
    below: dict[str, Listing] = {folder: [] for folder in contents.folders}
    for folder, pages in sorted(by_folder.items()):
        if own := [page for page in pages if page.page != posixpath.join(folder, paths.FRONT)]:
            below[folder].append((folder, own))
        if not folder:
            continue
        for above in ["", *paths.folders_above(folder)]:
            below[above].append((folder, pages))
    return below


def board_id(machine: str) -> str:
    return f"on-{hex_of(digest_value(machine))[:8]}"


def _overview(contents: Contents) -> Overview:
    # A site's own measurements come before those that it imported.
    tables = sorted(contents.tables, key=lambda t: (bool(t.ranking.cohort.source), t.machine))
    leads = grouped((table.machine, _lead(contents, table)) for table in tables)
    entries = [entry for table in contents.tables for entry in table.ranking.entries]
    notices = [
        (listed(contents, page), notice)
        for page in contents.pages.values()
        for notice in status.page_notices(page, contents.states(page))
    ]
    return Overview(
        [(board_id(machine), machine, found) for machine, found in leads.items()],
        operations_data(contents),
        len({(entry.cohort.op, entry.cell, entry.impl) for entry in entries}),
        max((entry.run.started for entry in entries), default=""),
        sorted(notices, key=lambda pair: (status.WORST_FIRST.index(pair[1].status), pair[0].page)),
    )


def operations_data(contents: Contents) -> list[dict[str, Any]]:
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
