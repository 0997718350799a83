"""Writes a site: the list of steps."""

import functools
import heapq
import posixpath
from collections.abc import Iterable
from operator import attrgetter

import msgspec

from site_builder.model.page import Page
from site_builder.model.run import Run, RunSummary
from site_builder.model.site import Site, Written
from site_builder.render import paths, raw
from site_builder.render.output.cache import RenderCache
from site_builder.render.output.folder import OutputFolder
from site_builder.render.output.host_limits import size_warnings
from site_builder.render.page_writer import (
    DATA_FORMAT,
    PageContent,
    PageDraft,
    PageWriter,
    encode_data,
)
from site_builder.render.theme import Theme
from site_builder.render.views.archive import ArchivedInputs, draw_archived_run
from site_builder.render.views.cell_pages import PageInputs, draw_page, page_inputs
from site_builder.render.views.contents import Contents
from site_builder.render.views.groups import Group, group_inputs, groups_of
from site_builder.render.views.match_pages import draw_match, match_data, match_inputs
from site_builder.render.views.operation_pages import draw_operation, operation_inputs
from site_builder.render.views.overview import (
    Listing,
    Overview,
    listed,
    listing_data,
    listings,
    operations_by_folder,
    operations_data,
    overview,
)
from site_builder.render.views.run_pages import draw_run, run_data, run_inputs
from site_builder.render.views.search import search_index
from site_builder.render.views.side_by_side import draw_sides, sides_inputs, sides_of
from site_builder.report import data
from site_builder.settings import Project
from site_builder.store import Store


def write_site(project: Project, site: Site, store: Store, cache: RenderCache) -> Written:
    """Bring the output folder up to date. What a page links to is written before the page."""
    output = OutputFolder(project.output, cache)
    theme = Theme(project, cache)
    contents = Contents(project, site, store, published=output)
    writer = PageWriter(project, output, theme, contents.resolver)
    _write_assets(output, theme)
    problems = raw.publish_runs(site, store, output, contents.raw)
    for group in groups_of(contents):
        write = functools.partial(_write_group, contents, writer, group)
        # The cache forgets an output when the file that it is named after leaves the site.
        writer.group(f"{group.slugs[0]}.json", group_inputs(contents, group), write)
    _write_folders(contents, writer)
    writer.page(paths.METHODOLOGY, project.threshold, lambda _: _methodology(project.threshold))
    output.write(paths.SEARCH_INDEX, search_index(contents))
    output.write(paths.API_INDEX, encode_data(_api_index(contents)))
    writer.copy_linked_files()
    raw.publish_artifact_aliases(site, store, output)
    files = output.finish()
    problems += [*contents.problems, *theme.problems, *writer.problems, *output.problems]
    problems += size_warnings(project.output, {name: cache.file_size(name) for name in files})
    return Written(files, tuple(sorted(writer.sources)), tuple(dict.fromkeys(problems)))


def _write_assets(output: OutputFolder, theme: Theme) -> None:
    # Without this file, GitHub Pages leaves out every folder whose name starts with `_`.
    output.write(".nojekyll", b"")
    for name, content in theme.assets().items():
        output.write(f"_assets/{name}", content)


def _write_group(contents: Contents, writer: PageWriter, group: Group) -> None:
    for summary in group.matches:
        inputs = match_inputs(contents, summary.match)
        draw = functools.partial(draw_match, store=contents.store, inputs=inputs)
        writer.page(paths.match_page(inputs.id), inputs, draw)
    for slug in group.slugs:
        _write_runs(contents, writer, contents.pages[slug])
        if posixpath.basename(slug) != paths.FRONT:
            _write_page(contents, writer, contents.pages[slug])
    for operation in group.operations:
        _write_operation(contents, writer, operation)


def _write_runs(contents: Contents, writer: PageWriter, page: Page) -> None:
    trail = contents.trail(page.slug)
    for summary in contents.archived[page.slug]:
        archived = ArchivedInputs(summary, page.title, trail)
        draw = functools.partial(draw_archived_run, store=contents.store, inputs=archived)
        writer.page(paths.run_page(summary.id), archived, draw)
    for run in reversed(contents.runs[page.slug]):
        inputs = run_inputs(contents, run)
        draw = functools.partial(draw_run, contents=contents, inputs=inputs)
        writer.page(paths.run_page(run.id), inputs, draw)


def _write_page(contents: Contents, writer: PageWriter, page: Page) -> None:
    inputs = page_inputs(contents, page)
    writer.page(f"{page.slug}.html", inputs, lambda draft: draw_page(draft, contents, inputs))


def _write_operation(contents: Contents, writer: PageWriter, operation: str) -> None:
    if sides := sides_of(contents, operation):
        name = paths.side_by_side_page(contents.operation_pages[operation])
        draw = functools.partial(draw_sides, contents=contents, operation=operation, sides=sides)
        writer.page(name, sides_inputs(contents, sides), draw)
    inputs = operation_inputs(contents, operation)
    draw = functools.partial(draw_operation, inputs=inputs)
    writer.page(contents.operation_pages[operation], inputs, draw)


class _FolderInputs(msgspec.Struct, frozen=True):
    folder: str
    trail: list[tuple[str, str]]
    listing: Listing
    overview: Overview | None
    operations: list[tuple[str, str]]
    """The name and page of each operation that the folder's pages measure."""
    own: PageInputs | None
    """The author's `index` page, which stands above what is derived."""


def _write_folders(contents: Contents, writer: PageWriter) -> None:
    operations = operations_by_folder(contents)
    for folder, listing in sorted(listings(contents).items()):
        slug = posixpath.join(folder, paths.FRONT)
        own = page_inputs(contents, contents.pages[slug]) if slug in contents.pages else None
        summary = None if folder else overview(contents)
        inputs = _FolderInputs(
            folder, contents.trail(slug), listing, summary, operations.get(folder, []), own
        )
        draw = functools.partial(_draw_folder, contents=contents, inputs=inputs)
        writer.page(paths.folder_page(folder), inputs, draw)


def _draw_folder(draft: PageDraft, contents: Contents, inputs: _FolderInputs) -> PageContent:
    context = msgspec.structs.asdict(inputs)
    found = {"pages": listing_data(inputs.listing)}
    if inputs.overview:
        found["operations"] = inputs.overview.operations
    if inputs.own:
        page = draw_page(draft, contents, inputs.own)
        return PageContent("page", page.title, page.context | context, page.data | found)
    return PageContent("index", inputs.folder or contents.title, context, found)


def _methodology(threshold: float) -> PageContent:
    return PageContent("methodology", "Methodology", {"threshold": threshold}, {})


def _api_index(contents: Contents) -> data.Data:
    pages = [listed(contents, contents.pages[slug]) for slug in sorted(contents.pages)]
    runs: Iterable[Run | RunSummary] = heapq.merge(
        contents.site.archived, contents.site.runs, key=attrgetter("started")
    )
    return {
        "format": DATA_FORMAT,
        "kind": "api",
        "root": paths.root_of(paths.API_INDEX),
        "title": contents.title,
        "pages": listing_data([("", pages)]),
        "operations": operations_data(contents),
        "runs": [run_data(run, raw=run.id in contents.raw) for run in runs],
        "matches": [
            match_data(summary, archived=summary.match.id not in contents.matches_in_full)
            for summary in contents.matches
        ],
    }
