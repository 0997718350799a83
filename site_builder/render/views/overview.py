"""What the front page and the folders' pages list."""

import posixpath
import re
from typing import Any

import msgspec

from site_builder.analysis.entries import Entry
from site_builder.analysis.rankings import Ranking
from site_builder.model.page import Page
from site_builder.render import paths
from site_builder.render.views.contents import Contents, folders_of
from site_builder.render.views.operation_pages import EntryLine, entry_line
from site_builder.report import data, status
from site_builder.report.tables import Table
from site_builder.support.digests import digest_value, hex_of


class ListedPage(msgspec.Struct, frozen=True):
    slug: str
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


class Board(msgspec.Struct, frozen=True):
    id: str
    machine: str
    leads: list[Headline]


class Overview(msgspec.Struct, frozen=True):
    boards: list[Board]
    operations: list[dict[str, Any]]
    implementations: int
    latest: str
    """When the newest result on the boards was measured."""
    notices: list[tuple[ListedPage, status.Notice]]


Listing = list[tuple[str, list[ListedPage]]]
"""Pages, by folder."""


def listed(contents: Contents, page: Page) -> ListedPage:
    return ListedPage(page.slug, page.title, status.page_status(page, contents.states(page)))


def listings(contents: Contents) -> dict[str, Listing]:
    """For each folder, every page below it but its own front page."""
    by_folder: dict[str, list[ListedPage]] = {}
    for slug in sorted(contents.pages):
        found = listed(contents, contents.pages[slug])
        by_folder.setdefault(posixpath.dirname(slug), []).append(found)
    below: dict[str, Listing] = {folder: [] for folder in contents.folders}
    for folder, pages in sorted(by_folder.items()):
        if own := [page for page in pages if page.slug != posixpath.join(folder, paths.FRONT)]:
            below[folder].append((folder, own))
        if not folder:
            continue
        for above in ["", *paths.folders_above(folder)]:
            below[above].append((folder, pages))
    return below


def operations_by_folder(contents: Contents) -> dict[str, list[tuple[str, str]]]:
    found: dict[str, list[tuple[str, str]]] = {}
    for operation, tables in contents.operations.items():
        for folder in folders_of(tables):
            link = (operation, contents.operation_pages[operation])
            found.setdefault(folder, []).append(link)
    return found


def listing_data(listing: Listing) -> list[dict[str, Any]]:
    pages = (page for _, found in listing for page in found)
    return [{"page": page.slug, "title": page.title, "status": page.status} for page in pages]


def board_id(machine: str) -> str:
    return f"on-{hex_of(digest_value(machine))[:8]}"


def overview(contents: Contents) -> Overview:
    leads: dict[str, list[Headline]] = {}
    # A site's own measurements come before those that it imported.
    for table in sorted(contents.tables, key=lambda t: (bool(t.ranking.cohort.source), t.machine)):
        leads.setdefault(table.machine, []).append(_lead(contents, table))
    entries = [entry for table in contents.tables for entry in table.ranking.entries]
    notices = [
        (listed(contents, page), notice)
        for page in contents.pages.values()
        for notice in status.page_notices(page, contents.states(page))
    ]
    return Overview(
        [Board(board_id(machine), machine, found) for machine, found in leads.items()],
        operations_data(contents),
        len({(entry.cohort.op, entry.cell, entry.impl) for entry in entries}),
        max((entry.run.started for entry in entries), default=""),
        sorted(notices, key=lambda pair: (status.WORST_FIRST.index(pair[1].status), pair[0].slug)),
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
        e for e in ranking.lines[:1] if e.time and e.handicap in ("unplayed", "disturbed")
    ]
    named = [e for e in ranking.leaders if not _trails_baseline(e, ranking)] or listed_first
    leaders = [entry_line(contents, entry) for entry in named]
    titles = [contents.pages[entry.cell.page].title for entry in ranking.entries]
    return Headline(table, contents.operation_pages[ranking.cohort.op], leaders, titles)


def _trails_baseline(entry: Entry, ranking: Ranking) -> bool:
    """It may tie with the baseline, but it is no leader if its figure is the worse one."""
    baseline_leads = any(leader.is_baseline for leader in ranking.leaders)
    return baseline_leads and entry.speedup is not None and entry.speedup.value < 1
