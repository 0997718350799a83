"""Pages that share operations. No run or match changes a page outside its own group."""

import msgspec

from site_builder.model.match import MatchSummary
from site_builder.render.contents import Contents
from site_builder.support.grouping import grouped


class PageGroup(msgspec.Struct, frozen=True):
    slugs: list[str]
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
        PageGroup(sorted(members[slug]), operations[slug], matches[slug])
        for slug in sorted(set(leader.values()))
    ]


def group_inputs(contents: Contents, group: PageGroup) -> dict[str, object]:
    """All that its pages are drawn from. But for its credit, a run's id stands for it."""
    pages = [contents.pages[slug] for slug in group.slugs]
    runs = [run for slug in group.slugs for run in contents.runs[slug]]
    archived = [run for slug in group.slugs for run in contents.archived[slug]]
    jobs = {id(run.job): run.job for run in runs if run.job}.values()
    files = dict.fromkeys(file for job in jobs for file in job.files().values())
    subjects = dict.fromkeys(each for run in runs for each in contents.subjects.get(run.id, ()))
    matches = [summary.match for summary in group.matches]
    return {
        "pages": pages,
        "cells": [s.inputs for page in pages for s in contents.states(page).values()],
        "runs": [(run.id, run.key, run.origin, run.id in contents.raw) for run in runs],
        "archived": [(run.id, run.page, run.cell, run.origin) for run in archived],
        "originals": [run.reproduces in contents.page_of for run in runs if run.reproduces],
        "inputs": [(file, contents.has_input(file.digest)) for file in files],
        "withheld": [(r.id, name) for r in runs for name, file in r.files.items() if file.private],
        "matches": [(match.id, match.id in contents.matches_in_full) for match in matches],
        "contenders": [c.run in contents.page_of for match in matches for c in match.contenders],
        "definitions": [contents.analysis.definitions[subject] for subject in subjects],
        "colours": [contents.colours.of_name(*name) for name in contents.names(runs)],
        "operations": [contents.operation_pages[name] for name in group.operations],
        "match pages": [contents.operation_pages.get(match.op) for match in matches],
        "unmeasured": [contents.unmeasured(operation) for operation in group.operations],
        "threshold": contents.analysis.matches.threshold,
        "repository": contents.site.repository,
    }
