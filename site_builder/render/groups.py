"""Pages that share operations. No run or match changes a page outside its own group."""

import msgspec

from site_builder.model.match import MatchSummary
from site_builder.model.page import CellKey
from site_builder.model.site import Site
from site_builder.render.contents import Contents
from site_builder.support.grouping import grouped


class PageGroup(msgspec.Struct, frozen=True):
    site: Site
    """Its `pages` are the imported ones too."""
    operations: list[str]
    """Those that have a page."""
    matches: list[MatchSummary]


def groups_of(contents: Contents) -> list[PageGroup]:
    members = {slug: {slug} for slug in contents.pages}
    first_page: dict[str, str] = {}
    for operation, cell, _ in contents.names(contents.site.runs):
        own, other = members[cell.page], members[first_page.setdefault(operation, cell.page)]
        if own is not other:
            other |= own
            members |= dict.fromkeys(own, other)
    leader = {slug: min(group) for slug, group in members.items()}
    operations = grouped((leader[first_page[name]], name) for name in contents.operations)
    newest = ((max(each.match.runs & contents.page_of.keys()), each) for each in contents.matches)
    matches = grouped((leader[contents.page_of[run]], each) for run, each in newest)
    return [
        PageGroup(_part(contents, sorted(members[slug])), operations[slug], matches[slug])
        for slug in sorted(set(leader.values()))
    ]


def _part(contents: Contents, slugs: list[str]) -> Site:
    pages = tuple(contents.pages[slug] for slug in slugs)
    keys = (CellKey(page.slug, cell.id) for page in pages for cell in page.cells)
    return Site(
        pages=pages,
        states={key: contents.site.states[key] for key in keys},
        runs=tuple(run for slug in slugs for run in reversed(contents.runs[slug])),
        archived=tuple(run for slug in slugs for run in contents.archived[slug]),
        repository=contents.site.repository,
    )


def group_inputs(contents: Contents, group: PageGroup) -> dict[str, object]:
    """All that its pages are drawn from."""
    runs = group.site.runs
    jobs = {id(run.job): run.job for run in runs if run.job}.values()
    files = dict.fromkeys(file for job in jobs for file in job.files().values())
    subjects = dict.fromkeys(each for run in runs for each in contents.subjects.get(run.id, ()))
    matches = [summary.match for summary in group.matches]
    return {
        "site": group.site.inputs,
        "raw": [run.id in contents.raw for run in runs],
        "originals": [run.reproduces in contents.page_of for run in runs if run.reproduces],
        "inputs": [(file, contents.has_input(file.digest)) for file in files],
        "matches": [(match.id, match.id in contents.matches_in_full) for match in matches],
        "contenders": [c.run in contents.page_of for match in matches for c in match.contenders],
        "definitions": [contents.analysis.definitions[subject] for subject in subjects],
        "colours": [contents.colours.of_name(*name) for name in contents.names(runs)],
        "operations": [contents.operation_pages[name] for name in group.operations],
        "match pages": [contents.operation_pages.get(match.op) for match in matches],
        "unmeasured": [contents.unmeasured(operation) for operation in group.operations],
        "threshold": contents.analysis.matches.threshold,
    }
