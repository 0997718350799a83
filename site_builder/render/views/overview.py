"""What the front page and the folders' pages list."""

import posixpath
from typing import Any

import msgspec

from site_builder.analysis.results import Estimate, Level, Table
from site_builder.model.page import Page
from site_builder.render import paths
from site_builder.render.views.contents import Contents, folders_of
from site_builder.render.views.operation_pages import contender
from site_builder.report import data, status
from site_builder.support.digests import digest_value, hex_of


class Listed(msgspec.Struct, frozen=True):
    slug: str
    title: str
    status: status.Status


class Leader(msgspec.Struct, frozen=True):
    label: str
    page: str
    colour: int
    time: Estimate | None
    speedup: Estimate | None
    level: Level | None


class Lead(msgspec.Struct, frozen=True):
    """One table of an operation, in a line."""

    operation: str
    page: str
    table: str
    qualifier: str
    statistic: str
    entries: int
    leaders: list[Leader]
    baseline_wins: bool
    summary: str


class Board(msgspec.Struct, frozen=True):
    id: str
    machine: str
    leads: list[Lead]


class Overview(msgspec.Struct, frozen=True):
    boards: list[Board]
    operations: list[dict[str, Any]]
    implementations: int
    latest: str
    """When the newest result on the boards was measured."""
    notices: list[tuple[Listed, status.Notice]]


Listing = list[tuple[str, list[Listed]]]
"""Pages, by folder."""


def listed(contents: Contents, page: Page) -> Listed:
    return Listed(page.slug, page.title, status.page_status(page, contents.states(page)))


def listings(contents: Contents) -> dict[str, Listing]:
    """For each folder, every page below it but its own front page."""
    by_folder: dict[str, list[Listed]] = {}
    for slug in sorted(contents.pages):
        found = listed(contents, contents.pages[slug])
        by_folder.setdefault(posixpath.dirname(slug), []).append(found)
    below: dict[str, Listing] = {folder: [] for folder in contents.folders}
    for folder, pages in sorted(by_folder.items()):
        if own := [page for page in pages if page.slug != posixpath.join(folder, paths.FRONT)]:
            below[folder].append((folder, own))
        for above in ["", *paths.folders_above(folder)] if folder else []:
            below[above].append((folder, pages))
    return below


def operations_by_folder(contents: Contents) -> dict[str, list[tuple[str, str]]]:
    found: dict[str, list[tuple[str, str]]] = {}
    for operation in contents.analysis.operations:
        for folder in folders_of(operation):
            link = (operation.name, contents.operation_pages[operation.name])
            found.setdefault(folder, []).append(link)
    return found


def listing_data(listing: Listing) -> list[dict[str, Any]]:
    pages = (page for _, found in listing for page in found)
    return [{"page": page.slug, "title": page.title, "status": page.status} for page in pages]


def board_id(machine: str) -> str:
    return f"on-{hex_of(digest_value(machine))[:8]}"


def overview(contents: Contents) -> Overview:
    tables = [table for op in contents.analysis.operations for table in op.tables]
    leads: dict[str, list[Lead]] = {}
    # A site's own measurements come before those that it imported.
    for table in sorted(tables, key=lambda table: (bool(table.setting.source), table.machine)):
        leads.setdefault(table.machine, []).append(_lead(contents, table))
    entries = [(table, entry) for table in tables for entry in table.entries]
    notices = [
        (listed(contents, page), notice)
        for page in contents.pages.values()
        for notice in status.page_notices(page, contents.states(page))
    ]
    return Overview(
        [Board(board_id(machine), machine, found) for machine, found in leads.items()],
        operations_data(contents),
        len({(table.setting.op, entry.cell, entry.impl) for table, entry in entries}),
        max((entry.runs[0].started for _, entry in entries), default=""),
        sorted(notices, key=lambda pair: (status.WORST_FIRST.index(pair[1].status), pair[0].slug)),
    )


def operations_data(contents: Contents) -> list[dict[str, Any]]:
    return [
        {
            "operation": operation.name,
            "data": paths.data_file(contents.operation_pages[operation.name]),
            "tables": [data.table_summary_data(table) for table in operation.tables],
        }
        for operation in contents.analysis.operations
    ]


def _lead(contents: Contents, table: Table) -> Lead:
    leaders = [
        Leader(e.label, e.cell.page, e.colour, e.time, e.speedup, contender(contents, e).level)
        for e in table.leaders
    ]
    return Lead(
        table.setting.op,
        contents.operation_pages[table.setting.op],
        table.id,
        table.label.removeprefix(table.machine).strip(" ·,"),
        table.setting.statistic,
        len(table.entries),
        leaders,
        table.baseline_wins,
        table.summary,
    )
