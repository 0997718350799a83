"""Writes a site: reads and analyses the store, chooses what each page shows, and draws it.

The view of a run or a match is cheap to make, and says whether its page has changed. Only then are
its files read.
"""

import posixpath
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from site_builder.analysis.entries import Entry
from site_builder.model.job import File
from site_builder.model.run import Run, RunSummary
from site_builder.model.site import Site, Written
from site_builder.render import paths
from site_builder.render.contents import Contents
from site_builder.render.drafts import Draw, PageContent, PageDraft, encode_data
from site_builder.render.groups import PageGroup, group_inputs, groups_of
from site_builder.render.markdown import render_prose
from site_builder.render.markdown.links import LinkResolver
from site_builder.render.output.cache import RenderCache
from site_builder.render.output.folder import OutputFolder, size_warnings
from site_builder.render.page_writer import PageWriter
from site_builder.render.reading import diffs, jupyter, logs, raw, transcripts
from site_builder.render.reading.figures import read_archived, read_contents
from site_builder.render.theme import Theme
from site_builder.render.views import overview, side_by_side
from site_builder.render.views.cell_pages import PageView, cell_page, page_view
from site_builder.render.views.match_pages import MatchView, match_page, match_view
from site_builder.render.views.model_pages import model_page
from site_builder.render.views.operation_pages import operation_page
from site_builder.render.views.results import traces_of
from site_builder.render.views.run_pages import RunView, archived_page, run_page, run_view
from site_builder.render.views.search import search_index
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.support.digests import digest_value


def write_site(project: Project, site: Site, store: Store, cache: RenderCache) -> Written:
    """Bring the output folder up to date."""
    output, theme = OutputFolder(project.output, cache), Theme(project)
    title, raw_ids = project.settings.title, raw.raw_runs(site, project.settings.published_runs)
    contents, unread = read_contents(site, store, project.threshold, raw_ids)
    resolver = LinkResolver(project, site, store, _generated(contents))
    # Without this file, GitHub Pages leaves out every folder whose name starts with `_`.
    output.write(".nojekyll", b"")
    for name, asset in theme.assets().items():
        output.write(f"_assets/{name}", asset)
    problems = [*raw.publish_inputs((r for r in site.runs if r.id in raw_ids), store, output)]
    with PageWriter(project, output, theme, resolver) as writer:
        digests = []
        for group in groups_of(contents):
            digests.append(digest_value(group_inputs(contents, group)))
            write = partial(_write_group, writer, store, contents, group)
            # The cache forgets an output when the file that it is named after leaves the site.
            writer.group(f"{group.site.pages[0].slug}.json", digests[-1], write)
        for model in contents.models:
            writer.show(paths.model_page(model), model_page(contents, model))
        for folder, content in overview.folder_pages(contents, title):
            own = contents.pages.get(posixpath.join(folder, paths.FRONT))
            view = page_view(contents, own) if own else None
            draw = partial(_draw_folder, store, resolver, content, view)
            # The front page shows every group, and its content is too large to hash.
            writer.page(paths.folder_page(folder), [content, view] if folder else digests, draw)
        method = PageContent("methodology", "Methodology", {"threshold": project.threshold}, {})
        writer.page(paths.METHODOLOGY, method, lambda _: method)
    output.write(paths.SEARCH_INDEX, search_index(contents))
    output.write(paths.API_INDEX, encode_data(overview.api_index(contents, title)))
    sources = writer.copy_linked_files()
    raw.publish_artifact_aliases(site, store, output)
    files = output.finish()
    problems += [*unread, *theme.problems, *writer.problems, *output.problems]
    problems += size_warnings(project.output, {name: cache.file_size(name) for name in files})
    return Written(files, tuple(sorted(sources)), tuple(dict.fromkeys(problems)))


def _generated(contents: Contents) -> set[str]:
    """The files, other than pages and raw files, that prose may link to."""
    cohorts = (table.ranking.cohort for table in contents.tables)
    measured_here = {cohort.op for cohort in cohorts if not cohort.source}
    pages = {
        paths.METHODOLOGY,
        *map(paths.folder_page, contents.folders),
        *contents.operation_pages.values(),
        *(paths.side_by_side_page(contents.operation_pages[name]) for name in measured_here),
        *map(paths.model_page, contents.models),
        *map(paths.run_page, contents.page_of),
        *(paths.match_page(summary.match.id) for summary in contents.matches),
    }
    badges = (paths.badge_file(f"{slug}.html") for slug in contents.pages)
    return {paths.API_INDEX, *pages, *badges, *map(paths.data_file, pages)}


def _write_group(writer: PageWriter, store: Store, contents: Contents, group: PageGroup) -> None:
    # Without its index, a store is quick to send to another process.
    with writer.meanwhile(_apart(Store(store.root), contents, group)):
        for run in group.site.runs:
            shown, entries = run_view(contents, run), contents.analysis.entries.get(run.id, [])
            write = partial(_write_run, writer, store, shown, entries)
            writer.group(paths.run_page(run.id), shown, write)
    for page in group.site.pages:
        if posixpath.basename(page.slug) != paths.FRONT:
            view = page_view(contents, page)
            writer.write(f"{page.slug}.html", partial(_draw_page, store, writer.resolver, view))

    def text_of(run: Run, file: File) -> str | None:
        return diffs.comparable_text(store, run, file) if run.id in contents.raw else None

    for operation in group.operations:
        home = contents.operation_pages[operation]
        if sides := side_by_side.sides_of(contents, operation):
            draw = partial(side_by_side.sides_page, contents, operation, sides, text_of)
            writer.write(paths.side_by_side_page(home), draw)
        writer.show(home, operation_page(contents, operation))


def _apart(
    store: Store, contents: Contents, group: PageGroup
) -> Iterator[tuple[str, object, Draw]]:
    """The pages that can be drawn apart from the site's analysis."""
    for match in (match_view(contents, summary.match) for summary in group.matches):
        yield paths.match_page(match.id), match, partial(_draw_match, store, match)
    for old in group.site.archived:
        title = contents.pages[old.page].title
        yield paths.run_page(old.id), [old, title], partial(_draw_archived, store, old, title)


def _write_run(writer: PageWriter, store: Store, view: RunView, entries: list[Entry]) -> None:
    if view.raw:
        for name, content in logs.log_pages(store, view.run):
            writer.show(name, content)
    writer.write(paths.run_page(view.run.id), partial(_draw_run, store, view, entries))


def _draw_match(store: Store, view: MatchView, draft: PageDraft) -> PageContent:
    if not view.archived:
        draft.write(paths.match_file(view.id), store.match_path(view.id).read_bytes())
    return match_page(view, store.read_match(view.id))


def _draw_archived(store: Store, summary: RunSummary, title: str, draft: PageDraft) -> PageContent:
    run, entries = read_archived(store, summary)
    raw.publish_run(run, store, draft, raw=False)
    return archived_page(run, entries, title)


def _draw_run(store: Store, view: RunView, entries: list[Entry], draft: PageDraft) -> PageContent:
    run = view.run
    changes = diffs.code_diff(store, view.previous, run, raw=view.raw) if view.previous else []
    raw.publish_run(run, store, draft, raw=view.raw)
    if not view.raw:
        return run_page(view, entries, transcripts.Transcript(), None, changes)
    transcript = transcripts.read_transcript(draft, store, run, traces_of(entries))
    return run_page(view, entries, transcript, transcripts.machine_report(store, run), changes)


def _draw_page(
    store: Store, resolver: LinkResolver, view: PageView, draft: PageDraft
) -> PageContent:
    page, read, code_cells = view.page, {}, {}
    prose = render_prose(page, resolver, reserved=("main", *view.anchors.values()))
    draft.prose_links += prose.links
    draft.problems += prose.problems
    for each in view.cells:
        if shown := each.shown:
            traces = traces_of(found.entry for found in shown.entries)
            elsewhere = {*prose.embedded, *traces, *jupyter.shown_artifacts(page, shown.run)}
            transcript = transcripts.read_transcript(draft, store, shown.run, elsewhere)
        else:
            transcript = transcripts.before_any_run(draft, each.cell, each.state.sources)
        read[each.cell.id] = transcript
        # A Jupyter notebook runs as one cell.
        if page.blocks and transcript.code_url:
            code_cells = jupyter.code_cells(draft, store, page, transcript.code, each.run)
    reports = [(run, transcripts.machine_report(store, run)) for run in view.reporters]
    return cell_page(draft, view, prose, read, code_cells, reports)


def _draw_folder(
    store: Store,
    resolver: LinkResolver,
    derived: PageContent,
    own: PageView | None,
    draft: PageDraft,
) -> PageContent:
    """The author's `index` page, if there is one, stands above what is derived."""
    if own is None:
        return derived
    page = _draw_page(store, resolver, own, draft)
    return replace(page, context=page.context | derived.context, data=page.data | derived.data)
