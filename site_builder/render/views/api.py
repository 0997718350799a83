"""The JSON that lists a site's pages, operations, runs and matches."""

import heapq
from collections.abc import Iterable
from operator import attrgetter

from site_builder.model.run import Run, RunSummary
from site_builder.render import paths
from site_builder.render.contents import Contents
from site_builder.render.page_writer import DATA_FORMAT
from site_builder.render.views.match_pages import match_data
from site_builder.render.views.overview import listed, operations_data
from site_builder.render.views.run_pages import run_data
from site_builder.report.data import Data


def api_index(contents: Contents, title: str) -> Data:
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
        "runs": [run_data(run, raw=run.id in contents.raw) for run in runs],
        "matches": [
            match_data(summary, archived=summary.match.id not in contents.matches_in_full)
            for summary in contents.matches
        ],
    }
